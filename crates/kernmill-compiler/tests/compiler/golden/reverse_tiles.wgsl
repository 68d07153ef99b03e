// reverse_tiles
struct Arguments { v0: vec4<u32>, v1: vec4<u32>, v2: vec4<u32>, v3: vec4<u32>, v4: vec4<u32>, v5: vec4<u32>, v6: vec4<u32> }
@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<storage, read> m0: array<f32>;
@group(0) @binding(2) var<storage, read_write> m1: array<f32>;
var<workgroup> m2: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  let zero = arguments.v4.x;
  let offset0 = arguments.v4.z;
  let offset1 = arguments.v5.z;
  let v2 = group.x * 256u;
  let v4 = v2 + local;
  let v6 = local < 64u;
  let v8 = local * 4u;
  if (v6) { m2[v8] = f32(0.0); m2[(v8 + 1u)] = f32(0.0); m2[(v8 + 2u)] = f32(0.0); m2[(v8 + 3u)] = f32(0.0); }
  let v12 = m0[(offset0 / 4u + v4)];
  workgroupBarrier();
  m2[local] = v12;
  workgroupBarrier();
  let v14 = 255u - local;
  let v15 = m2[v14];
  m1[(offset1 / 4u + v4)] = v15;
}
