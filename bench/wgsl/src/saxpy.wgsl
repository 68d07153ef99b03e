// Each thread takes four elements, since a GPU needs wide loads to reach its bandwidth.

@group(0) @binding(0) var<storage> x: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> y: array<vec4f>;

// One axis may have only 65,535 workgroups, so the grid has rows.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) grid: vec3u) {
    let i = thread.y * grid.x * 256 + thread.x;
    y[i] += 0.5 * x[i];
}
