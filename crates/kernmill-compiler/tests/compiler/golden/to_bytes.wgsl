// to_bytes
struct Arguments { v0: vec4<u32>, v1: vec4<u32>, v2: vec4<u32>, v3: vec4<u32>, v4: vec4<u32>, v5: vec4<u32>, v6: vec4<u32> }
@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<storage, read> m0: array<f32>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  let zero = arguments.v4.x;
  let offset0 = arguments.v4.z;
  let offset1 = arguments.v5.z;
  let v2 = group.x * 256u;
  let v4 = v2 + local;
  let v6 = v4 < arguments.v1.z;
  if (v6) {
    let v9 = m0[(offset0 / 4u + v4)];
    let v11 = select(max(v9, f32(0.0)), f32(0.0), is_nan(f32(v9)));
    let v12 = u32(v11);
    let v14 = (f32(256.0) <= v9) & !is_nan(f32(v9));
    let v16 = select(v12, 255u, v14);
    let v18 = v16 + 200u;
    let v19 = v18 & 255u;
    let v20 = bitcast<f32>(bitcast<u32>(select(f32(v19), 2.0 * f32((v19 >> 1u) | (v19 & 1u)), v19 >= 0x80000000u)) ^ u32(zero));
    m1[(offset1 / 4u + v4)] = v20;
  }
}

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
