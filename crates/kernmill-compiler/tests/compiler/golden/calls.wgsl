// calls
struct Arguments { v0: vec4<u32>, v1: vec4<u32>, v2: vec4<u32>, v3: vec4<u32>, v4: vec4<u32>, v5: vec4<u32>, v6: vec4<u32> }
@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<storage, read> m0: array<f32>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;

struct accumulate_fn0_results { r0: bool, r1: f32 }

fn accumulate_fn0(v8: f32, value_9: f32, group: vec3<u32>, local: u32) -> accumulate_fn0_results {
  let zero = arguments.v4.x;
  let v10 = bitcast<f32>(bitcast<u32>(value_9 * value_9) ^ u32(zero));
  let v11 = bitcast<f32>(bitcast<u32>(v8 + v10) ^ u32(zero));
  let v13 = (f32(1.0) < v11) & !is_nan(f32(v11));
  return accumulate_fn0_results(v13, v11);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  let zero = arguments.v4.x;
  let offset0 = arguments.v4.z;
  let offset1 = arguments.v5.z;
  var total_x0: f32;
  let v3 = group.x * 256u;
  let v5 = v3 + local;
  let v7 = v5 < arguments.v1.z;
  if (v7) {
    let v15 = m0[(offset0 / 4u + v5)];
    let results16 = accumulate_fn0(f32(0.0), v15, group, local);
    let v16 = results16.r0;
    let v17 = results16.r1;
    total_x0 = v17;
    if (v16) {
      let v18 = m1[(offset1 / 4u + v5)];
      let results19 = accumulate_fn0(v17, v18, group, local);
      let v19 = results19.r0;
      let v20 = results19.r1;
      total_x0 = v20;
    }
    let v21 = total_x0;
    m1[(offset1 / 4u + v5)] = v21;
  }
}

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
