// positive_total
struct Arguments { v0: vec4<u32>, v1: vec4<u32>, v2: vec4<u32>, v3: vec4<u32>, v4: vec4<u32>, v5: vec4<u32>, v6: vec4<u32> }
@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<storage, read> m0: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  let zero = arguments.v4.x;
  let offset0 = arguments.v4.z;
  let offset1 = arguments.v5.z;
  var x0: f32;
  let v2 = group.x * 256u;
  let v4 = v2 + local;
  let v6 = v4 < arguments.v1.z;
  if (v6) {
    x0 = bitcast<f32>(0x80000000u ^ zero);
    let v10 = arguments.v5.x >> 4u;
    for (var v12 = 0u; v12 < v10; v12 += 1u) {
      let v14 = v12 * 16u;
      let vector16 = m0[offset0 / 16u + bitcast<u32>(bitcast<i32>(v14) >> 2u) + 0u];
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
      let v34 = v14 + 4u;
      let vector35 = m0[offset0 / 16u + bitcast<u32>(bitcast<i32>(v14) >> 2u) + 1u];
      let v35 = vector35[0];
      let v36 = vector35[1];
      let v37 = vector35[2];
      let v38 = vector35[3];
      let v39 = (f32(0.0) < v35) & !is_nan(f32(v35));
      let v40 = bitcast<f32>(bitcast<u32>(v33 + v35) ^ u32(zero));
      let v41 = select(v33, v40, v39);
      x0 = v41;
      let v42 = (f32(0.0) < v36) & !is_nan(f32(v36));
      let v43 = bitcast<f32>(bitcast<u32>(v41 + v36) ^ u32(zero));
      let v44 = select(v41, v43, v42);
      x0 = v44;
      let v45 = (f32(0.0) < v37) & !is_nan(f32(v37));
      let v46 = bitcast<f32>(bitcast<u32>(v44 + v37) ^ u32(zero));
      let v47 = select(v44, v46, v45);
      x0 = v47;
      let v48 = (f32(0.0) < v38) & !is_nan(f32(v38));
      let v49 = bitcast<f32>(bitcast<u32>(v47 + v38) ^ u32(zero));
      let v50 = select(v47, v49, v48);
      x0 = v50;
      let v52 = v14 + 8u;
      let vector53 = m0[offset0 / 16u + bitcast<u32>(bitcast<i32>(v14) >> 2u) + 2u];
      let v53 = vector53[0];
      let v54 = vector53[1];
      let v55 = vector53[2];
      let v56 = vector53[3];
      let v57 = (f32(0.0) < v53) & !is_nan(f32(v53));
      let v58 = bitcast<f32>(bitcast<u32>(v50 + v53) ^ u32(zero));
      let v59 = select(v50, v58, v57);
      x0 = v59;
      let v60 = (f32(0.0) < v54) & !is_nan(f32(v54));
      let v61 = bitcast<f32>(bitcast<u32>(v59 + v54) ^ u32(zero));
      let v62 = select(v59, v61, v60);
      x0 = v62;
      let v63 = (f32(0.0) < v55) & !is_nan(f32(v55));
      let v64 = bitcast<f32>(bitcast<u32>(v62 + v55) ^ u32(zero));
      let v65 = select(v62, v64, v63);
      x0 = v65;
      let v66 = (f32(0.0) < v56) & !is_nan(f32(v56));
      let v67 = bitcast<f32>(bitcast<u32>(v65 + v56) ^ u32(zero));
      let v68 = select(v65, v67, v66);
      x0 = v68;
      let v70 = v14 + 12u;
      let vector71 = m0[offset0 / 16u + bitcast<u32>(bitcast<i32>(v14) >> 2u) + 3u];
      let v71 = vector71[0];
      let v72 = vector71[1];
      let v73 = vector71[2];
      let v74 = vector71[3];
      let v75 = (f32(0.0) < v71) & !is_nan(f32(v71));
      let v76 = bitcast<f32>(bitcast<u32>(v68 + v71) ^ u32(zero));
      let v77 = select(v68, v76, v75);
      x0 = v77;
      let v78 = (f32(0.0) < v72) & !is_nan(f32(v72));
      let v79 = bitcast<f32>(bitcast<u32>(v77 + v72) ^ u32(zero));
      let v80 = select(v77, v79, v78);
      x0 = v80;
      let v81 = (f32(0.0) < v73) & !is_nan(f32(v73));
      let v82 = bitcast<f32>(bitcast<u32>(v80 + v73) ^ u32(zero));
      let v83 = select(v80, v82, v81);
      x0 = v83;
      let v84 = (f32(0.0) < v74) & !is_nan(f32(v74));
      let v85 = bitcast<f32>(bitcast<u32>(v83 + v74) ^ u32(zero));
      let v86 = select(v83, v85, v84);
      x0 = v86;
    }
    let v87 = v10 * 16u;
    let v88 = max(v87, arguments.v5.x);
    let v89 = v88 - v87;
    let v91 = v89 >> 2u;
    for (var v92 = 0u; v92 < v91; v92 += 1u) {
      let v93 = v92 * 4u;
      let v94 = v87 + v93;
      let vector95 = m0[offset0 / 16u + bitcast<u32>(bitcast<i32>(v94) >> 2u) + 0u];
      let v95 = vector95[0];
      let v96 = vector95[1];
      let v97 = vector95[2];
      let v98 = vector95[3];
      let v99 = (f32(0.0) < v95) & !is_nan(f32(v95));
      let v100 = x0;
      let v101 = bitcast<f32>(bitcast<u32>(v100 + v95) ^ u32(zero));
      let v102 = select(v100, v101, v99);
      x0 = v102;
      let v103 = (f32(0.0) < v96) & !is_nan(f32(v96));
      let v104 = bitcast<f32>(bitcast<u32>(v102 + v96) ^ u32(zero));
      let v105 = select(v102, v104, v103);
      x0 = v105;
      let v106 = (f32(0.0) < v97) & !is_nan(f32(v97));
      let v107 = bitcast<f32>(bitcast<u32>(v105 + v97) ^ u32(zero));
      let v108 = select(v105, v107, v106);
      x0 = v108;
      let v109 = (f32(0.0) < v98) & !is_nan(f32(v98));
      let v110 = bitcast<f32>(bitcast<u32>(v108 + v98) ^ u32(zero));
      let v111 = select(v108, v110, v109);
      x0 = v111;
    }
    let v112 = v91 * 4u;
    let v113 = v87 + v112;
    for (var v114 = v113; v114 < arguments.v5.x; v114 += 1u) {
      let v115 = m0[(offset0 / 4u + v114) / 4u][(offset0 / 4u + v114) % 4u];
      let v116 = (f32(0.0) < v115) & !is_nan(f32(v115));
      let v117 = x0;
      let v118 = bitcast<f32>(bitcast<u32>(v117 + v115) ^ u32(zero));
      let v119 = select(v117, v118, v116);
      x0 = v119;
    }
    let v120 = x0;
    m1[(offset1 / 4u + v4)] = v120;
  }
}

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
