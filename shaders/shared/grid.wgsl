// A row of workgroups that is too long for one dimension of a dispatch is folded into two.
fn get_flat_group(group: vec3u, groups: vec3u) -> u32 {
    return group.y * groups.x + group.x;
}

// The same for an invocation, in workgroups of 64.
fn get_flat_invocation(id: vec3u, groups: vec3u) -> u32 {
    return id.y * groups.x * 64u + id.x;
}
