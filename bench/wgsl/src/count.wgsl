// Counts its launches, so that a lost one shows.

@group(0) @binding(0) var<storage, read_write> counts: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) thread: vec3u) {
    counts[thread.x] += 1;
}
