// Reduction by halving in workgroup memory, for adapters without subgroups. THREADS is a power
// of two. See reduce.wgsl.

struct Thread {
    @builtin(local_invocation_index) index: u32,
}

var<workgroup> reduction: array<vec4f, THREADS>;

fn workgroup_reduce(thread: Thread, value: vec4f, take_max: bool) -> vec4f {
    reduction[thread.index] = value;
    for (var stride = THREADS / 2u; stride > 0u; stride /= 2u) {
        workgroupBarrier();
        if thread.index < stride {
            reduction[thread.index] = combine(reduction[thread.index], reduction[thread.index + stride], take_max);
        }
    }
    workgroupBarrier();
    let result = reduction[0];
    workgroupBarrier();
    return result;
}
