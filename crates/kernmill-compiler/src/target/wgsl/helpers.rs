//! Functions that a shader gets at its end, if it uses them, for what WGSL lacks or drivers get wrong.

/// A driver may assume that `x != x` is false.
pub const IS_NAN: &str =
    "fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }";

pub const MUL_HIGH_U32: &str = "fn mul_high_u32(a: u32, b: u32) -> u32 {
  let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}";

pub const MUL_HIGH_U64: &str = "fn mul_high_u64(a: u64, b: u64) -> u64 {
  let low = 0xfffffffflu;
  let first = (a >> 32u) * (b & low) + (((a & low) * (b & low)) >> 32u);
  let second = (a & low) * (b >> 32u) + (first & low);
  return (a >> 32u) * (b >> 32u) + (first >> 32u) + (second >> 32u);
}";

/// Without AVX-512, lavapipe leaves a large `f64` as it is, and loses a zero's sign.
pub const ROUND_F64: &str = "fn trunc_f64(x: f64) -> f64 {
  let exponent = u32(bitcast<u64>(x) >> 52u) & 0x7ffu;
  let fraction = 0xffffffffffffflu >> (clamp(exponent, 1023u, 1075u) - 1023u);
  return bitcast<f64>(bitcast<u64>(x) & ~select(fraction, 0x7ffffffffffffffflu, exponent < 1023u));
}
fn floor_f64(x: f64) -> f64 { let whole = trunc_f64(x); return select(whole, whole - 1.0, whole > x); }
fn ceil_f64(x: f64) -> f64 { let whole = trunc_f64(x); return select(whole, whole + 1.0, whole < x); }
fn round_f64(x: f64) -> f64 {
  let whole = trunc_f64(x);
  let rest = abs(x - whole);
  let away = (rest > 0.5) | ((rest == 0.5) & (trunc_f64(0.5 * whole) != 0.5 * whole));
  return select(whole, whole + sign(x), away);
}";
