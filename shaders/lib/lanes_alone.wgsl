// Takes the place of lanes_shuffled.wgsl where every lane loads all that it needs.

fn from_lane(value: vec4f, lane: u32) -> vec4f {
    return value;
}
