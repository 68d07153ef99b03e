// c = a b, through 16x16 shared tiles. The host defines SIDE, the matrices' side, as a multiple of 16.

@group(0) @binding(0) var<storage> a: array<f32>;
@group(0) @binding(1) var<storage> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;

var<workgroup> a_tile: array<array<f32, 16>, 16>;
var<workgroup> b_tile: array<array<f32, 16>, 16>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) position: vec3u, @builtin(local_invocation_id) in_tile: vec3u) {
    let row = position.y;
    let column = position.x;
    var sum = 0.0;
    for (var start = 0u; start < SIDE; start += 16) {
        a_tile[in_tile.y][in_tile.x] = a[row * SIDE + start + in_tile.x];
        b_tile[in_tile.y][in_tile.x] = b[(start + in_tile.y) * SIDE + column];
        workgroupBarrier();
        for (var k = 0u; k < 16; k++) {
            sum += a_tile[in_tile.y][k] * b_tile[k][in_tile.x];
        }
        workgroupBarrier();
    }
    c[row * SIDE + column] = sum;
}
