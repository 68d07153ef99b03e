// halvings
struct Arguments { v0: vec4<u32>, v1: vec4<u32>, v2: vec4<u32>, v3: vec4<u32>, v4: vec4<u32>, v5: vec4<u32>, v6: vec4<u32> }
@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<storage, read> m0: array<f32>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  let zero = arguments.v4.x;
  let offset0 = arguments.v4.z;
  let offset1 = arguments.v5.z;
  var value_x0: f32;
  var steps_x1: f32;
  let v2 = group.x * 256u;
  let v4 = v2 + local;
  let v6 = v4 < arguments.v1.z;
  if (v6) {
    let v9 = m0[(offset0 / 4u + v4)];
    value_x0 = v9;
    loop {
      let v10 = value_x0;
      let v12 = (f32(1.0) < v10) & !is_nan(f32(v10));
      if (v12) {
      } else {
        break;
      }
      let v14 = bitcast<f32>(bitcast<u32>(v10 * f32(0.5)) ^ u32(zero));
      value_x0 = v14;
      let v15 = steps_x1;
      let v16 = bitcast<f32>(bitcast<u32>(v15 + f32(1.0)) ^ u32(zero));
      steps_x1 = v16;
    }
    let v17 = steps_x1;
    m1[(offset1 / 4u + v4)] = v17;
  }
}

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
