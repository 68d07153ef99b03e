// stencil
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
    let v8 = 0u < v4;
    let v11 = arguments.v5.x - 1u;
    let v12 = v4 < v11;
    let v13 = v8 & v12;
    if (v13) {
      let v16 = v4 + 4294967295u;
      let v18 = m0[(offset0 / 4u + v16)];
      let v19 = v4 + 1u;
      let v20 = m0[(offset0 / 4u + v19)];
      let v21 = bitcast<f32>(bitcast<u32>(v18 + v20) ^ u32(zero));
      m1[(offset1 / 4u + v4)] = v21;
    }
  }
}
