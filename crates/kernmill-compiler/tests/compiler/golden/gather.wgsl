// gather
struct Arguments { v0: vec4<u32>, v1: vec4<u32>, v2: vec4<u32>, v3: vec4<u32>, v4: vec4<u32>, v5: vec4<u32>, v6: vec4<u32> }
@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<storage, read> m0: array<f32>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;
@group(0) @binding(3) var<storage, read_write> m2: array<atomic<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  let zero = arguments.v4.x;
  let offset0 = arguments.v4.z;
  let offset1 = arguments.v5.z;
  var first_fault_x0: u32;
  var first_fault_x1: u32;
  var first_fault_x2: u32;
  let v2 = group.x * 256u;
  let v4 = v2 + local;
  let v6 = v4 < arguments.v1.z;
  if (v6) {
    let v9 = m0[(offset0 / 4u + v4)];
    let v10 = bitcast<u32>(v9);
    let v12 = v10 < arguments.v5.x;
    let at13 = select(0u, (offset0 / 4u + v10), v12);
    let v13 = select(f32(0.0), m0[at13], v12);
    m1[(offset1 / 4u + v4)] = v13;
    if (v12) {
    } else {
      first_fault_x0 = 2u;
      first_fault_x1 = arguments.v5.x;
      first_fault_x2 = v10;
    }
    let v15 = first_fault_x0;
    let v16 = v15 == 0u;
    if (v16) {
    } else {
      let v19 = arguments.v3.z * 32u;
      var v21: u32;
      v21 = atomicExchange(&m2[v19], arguments.v3.w);
      let v22 = v21 == arguments.v3.w;
      if (v22) {
      } else {
        let v24 = v15 - 1u;
        let v25 = v19 + 1u;
        atomicStore(&m2[v25], v24);
        let v27 = v19 + 2u;
        atomicStore(&m2[v27], v4);
        let v30 = v19 + 3u;
        atomicStore(&m2[v30], 0u);
        let v32 = first_fault_x1;
        let v33 = first_fault_x2;
        let v35 = v19 + 8u;
        atomicStore(&m2[v35], v32);
        let v38 = v19 + 9u;
        atomicStore(&m2[v38], 0u);
        let v41 = v19 + 10u;
        atomicStore(&m2[v41], v33);
        let v44 = v19 + 11u;
        atomicStore(&m2[v44], 0u);
      }
    }
  }
}
