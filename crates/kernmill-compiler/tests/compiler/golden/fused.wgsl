// fused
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
    let v10 = m1[(offset1 / 4u + v4)];
    let v11 = -(v10);
    let v12 = fma(v9, v9, v11);
    let v13 = v12;
    m1[(offset1 / 4u + v4)] = v13;
  }
}
