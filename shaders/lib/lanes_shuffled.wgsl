// Passing a value between the lanes of a workgroup that lies within one subgroup.

fn from_lane(value: vec4f, lane: u32) -> vec4f {
    return subgroupShuffle(value, lane);
}
