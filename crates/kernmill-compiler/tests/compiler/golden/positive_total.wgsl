// positive_total
@group(0) @binding(0) var<uniform> arguments: array<vec4<u32>, 7>;
@group(0) @binding(1) var<storage, read> m0: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  let zero = arguments[4].x;
  let offset0 = arguments[4].z;
  let offset1 = arguments[5].z;
  var x0: f32;
  let v2 = group.x * 256u;
  let v4 = v2 + local;
  let v6 = v4 < arguments[1].z;
  if (v6) {
    x0 = bitcast<f32>(0x80000000u ^ zero);
    let v10 = arguments[5].x >> 2u;
    for (var v12 = 0u; v12 < v10; v12 += 1u) {
      let v14 = v12 * 4u;
      let vector16 = m0[(offset0 / 4u + v14) / 4u];
      let v16 = vector16[0];
      let v17 = vector16[1];
      let v18 = vector16[2];
      let v19 = vector16[3];
      let v21 = (f32(0.0) < v16) & !is_nan(f32(v16));
      let v22 = x0;
      let v23 = bitcast<f32>(bitcast<u32>(v22 + v16) ^ u32(zero));
      let v24 = select(v22, v23, v21);
      x0 = v24;
      let v25 = (f32(0.0) < v17) & !is_nan(f32(v17));
      let v26 = bitcast<f32>(bitcast<u32>(v24 + v17) ^ u32(zero));
      let v27 = select(v24, v26, v25);
      x0 = v27;
      let v28 = (f32(0.0) < v18) & !is_nan(f32(v18));
      let v29 = bitcast<f32>(bitcast<u32>(v27 + v18) ^ u32(zero));
      let v30 = select(v27, v29, v28);
      x0 = v30;
      let v31 = (f32(0.0) < v19) & !is_nan(f32(v19));
      let v32 = bitcast<f32>(bitcast<u32>(v30 + v19) ^ u32(zero));
      let v33 = select(v30, v32, v31);
      x0 = v33;
    }
    let v34 = v10 * 4u;
    for (var v35 = v34; v35 < arguments[5].x; v35 += 1u) {
      let v36 = m0[(offset0 / 4u + v35) / 4u][(offset0 / 4u + v35) % 4u];
      let v37 = (f32(0.0) < v36) & !is_nan(f32(v36));
      let v38 = x0;
      let v39 = bitcast<f32>(bitcast<u32>(v38 + v36) ^ u32(zero));
      let v40 = select(v38, v39, v37);
      x0 = v40;
    }
    let v41 = x0;
    m1[(offset1 / 4u + v4)] = v41;
  }
}

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
