// votes
enable subgroups;
struct Arguments { v0: vec4<u32>, v1: vec4<u32>, v2: vec4<u32>, v3: vec4<u32>, v4: vec4<u32>, v5: vec4<u32>, v6: vec4<u32> }
@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<storage, read> m0: array<f32>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;
@group(0) @binding(3) var<storage, read_write> m2: array<atomic<u32>>;
var<workgroup> m3: array<atomic<u32>, 1>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32, @builtin(subgroup_size) lanes: u32, @builtin(subgroup_invocation_id) lane: u32) {
  let zero = arguments.v4.x;
  let offset0 = arguments.v4.z;
  let offset1 = arguments.v5.z;
  let v5 = local == 0u;
  if (v5) { atomicStore(&m3[0u], 0u); }
  workgroupBarrier();
  let votes7 = subgroupBallot(true);
  let v7 = votes7[0];
  let v8 = votes7[1];
  let v9 = votes7[2];
  let v10 = votes7[3];
  let v11 = countOneBits(v7);
  let v12 = countOneBits(v8);
  let v13 = v11 + v12;
  let v14 = countOneBits(v9);
  let v15 = v13 + v14;
  let v16 = countOneBits(v10);
  let v17 = v15 + v16;
  let v18 = v17 == lanes;
  let v20 = v17 * 65536u;
  let v21 = select(v20, v17, v18);
  let v22 = lane == 0u;
  var v23: u32;
  if (v22) { v23 = atomicAdd(&m3[0u], v21); }
  let v24 = subgroupShuffle(v23, 0u);
  let v26 = v24 & 65535u;
  let v28 = v24 >> (16u ^ zero);
  let v29 = v28 + v17;
  let v31 = 256u - v29;
  let v32 = select(v31, v26, v18);
  let v33 = v32 + lane;
  let v35 = min(v33, 255u);
  let v37 = group.x * 256u;
  let v38 = v37 + v35;
  let v39 = m0[(offset0 / 4u + v38)];
  let v41 = (f32(0.0) < v39) & !is_nan(f32(v39));
  let v43 = lanes - 1u;
  let v44 = v35 & v43;
  let v45 = lane == v44;
  let votes46 = subgroupBallot(v41);
  let v46 = votes46[0];
  let v47 = votes46[1];
  let v48 = votes46[2];
  let v49 = votes46[3];
  let v50 = bitcast<f32>(bitcast<u32>(select(f32(v46), 2.0 * f32((v46 >> 1u) | (v46 & 1u)), v46 >= 0x80000000u)) ^ u32(zero));
  m1[(offset1 / 4u + v38)] = v50;
  if (v45) {
  } else {
    let v53 = arguments.v3.z * 32u;
    var v55: u32;
    v55 = atomicExchange(&m2[v53], arguments.v3.w);
    let v56 = v55 == arguments.v3.w;
    if (v56) {
    } else {
      let v57 = v53 + 1u;
      atomicStore(&m2[v57], 2u);
      let v60 = v53 + 2u;
      atomicStore(&m2[v60], v38);
      let v63 = v53 + 3u;
      atomicStore(&m2[v63], 0u);
    }
  }
}

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
