//! The names of the methods that the library has twins for. A call of one is checked against the
//! [decoys](crate::decoys), and `#[twins]` refuses a name that is missing here.

use syn::Ident;
use syn::ext::IdentExt;

/// The methods that `f32` has of its own, and `f16` only from `Float`.
const FROM_FLOAT: &str = "abs acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh div_euclid exp \
    exp2 exp_m1 floor fract hypot ln ln_1p log log10 log2 mul_add powf powi recip rem_euclid round \
    round_ties_even sin sinh sqrt tan tanh to_degrees to_radians trunc";

/// The methods of `Iterator`, `Ord`, `PartialOrd` and `Clone`, which users' types may have.
const OF_TRAITS: &str = "all any by_ref chain clamp clone cloned cmp collect copied count enumerate filter \
    filter_map find find_map flat_map flatten fold for_each inspect last map map_while max max_by max_by_key min \
    min_by min_by_key next nth partial_cmp position product reduce rev scan skip skip_while step_by sum take \
    take_while zip";

const OTHERS: [&str; 8] = [
    // Numbers and `bool`
    "cast copysign erf is_finite is_infinite is_nan is_normal is_sign_negative is_sign_positive \
     is_subnormal signum sin_cos then then_some to_bits to_f32 to_f64 total_cmp",
    // Integers
    "abs_diff cast_signed cast_unsigned checked_abs checked_add checked_add_signed checked_div \
     checked_mul checked_neg checked_pow checked_rem checked_shl checked_shr checked_sub count_ones \
     count_zeros div_ceil ilog ilog10 ilog2 is_multiple_of is_negative is_positive is_power_of_two isqrt \
     leading_ones leading_zeros midpoint next_multiple_of next_power_of_two overflowing_add \
     overflowing_mul overflowing_neg overflowing_pow overflowing_sub pow reverse_bits rotate_left \
     rotate_right saturating_abs saturating_add saturating_add_signed saturating_mul saturating_neg \
     saturating_pow saturating_sub swap_bytes to_be_bytes to_le_bytes trailing_ones trailing_zeros \
     unsigned_abs wrapping_abs wrapping_add wrapping_add_signed wrapping_div wrapping_mul wrapping_neg \
     wrapping_pow wrapping_rem wrapping_shl wrapping_shr wrapping_sub",
    // `Complex`
    "arg conj inv norm norm_sqr scale to_polar unscale",
    // Slices and arrays
    "binary_search binary_search_by binary_search_by_key contains ends_with is_empty is_sorted len \
     sort_by_key sort_unstable_by_key starts_with as_mut_slice as_slice chunks chunks_exact chunks_exact_mut chunks_mut copy_from_slice fill first \
     first_mut get get_mut get_unchecked get_unchecked_mut into_iter iter iter_mut last_mut \
     partition_point reverse sort sort_by sort_unstable sort_unstable_by split_at split_at_mut swap \
     to_vec windows",
    // `Option`
    "and and_then as_mut as_ref expect is_none is_none_or is_some is_some_and map_or map_or_else or \
     or_else replace unwrap unwrap_or unwrap_or_default unwrap_or_else xor",
    // `Result`
    "err expect_err is_err is_err_and is_ok is_ok_and map_err ok ok_or ok_or_else unwrap_err",
    // `Ordering`
    "is_eq is_ge is_gt is_le is_lt is_ne then_with",
    // Views and atomics
    "compare_and_swap fetch_add fetch_and fetch_max fetch_min fetch_or fetch_sub fetch_xor load shape \
     store",
];

/// glam's, apart from its swizzles and those that std has too.
const OF_GLAM: &str = "abs_diff_eq angle_between angle_to any_orthogonal_vector any_orthonormal_pair \
    any_orthonormal_vector as_dvec2 as_dvec3 as_dvec4 as_ivec2 as_ivec3 as_ivec4 as_uvec2 as_uvec3 \
    as_uvec4 as_vec2 as_vec3 as_vec3a as_vec4 bitmask chebyshev_distance clamp_length clamp_length_max \
    clamp_length_min cmpeq cmpge cmpgt cmple cmplt cmpne col conjugate cross determinant distance \
    distance_squared div_scalar dot dot_into_vec element_product element_sum extend fract_gl inverse \
    inverse_or_zero is_finite_mask is_nan_mask is_normalized length length_recip length_squared lerp \
    manhattan_distance max_element max_position min_element min_position move_towards mul_mat2 mul_mat3 \
    mul_mat4 mul_quat mul_scalar mul_vec2 mul_vec3 mul_vec4 normalize normalize_and_length normalize_or \
    normalize_or_zero perp perp_dot project_onto project_onto_normalized project_point3 reflect refract \
    reject_from reject_from_normalized rotate row saturate slerp smoothstep step test to_angle to_array \
    to_axis_angle to_cols_array to_cols_array_2d to_scaled_axis transform_point2 transform_point3 \
    transform_point3a transform_vector2 transform_vector3 transform_vector3a transpose truncate \
    try_inverse try_normalize with_w with_x with_y with_z write_to_slice";

pub fn contains(method: &Ident) -> bool {
    let name = method.unraw().to_string();
    let has = |names: &str| names.split(' ').any(|known| known == name);
    let is_glams = cfg!(feature = "glam") && has(OF_GLAM);
    has(FROM_FLOAT) || has(OF_TRAITS) || OTHERS.into_iter().any(has) || is_glams || is_swizzle(&name)
}

/// Whether it is named like glam's `xy` or `zyx`.
pub fn is_swizzle(name: &str) -> bool {
    cfg!(feature = "glam")
        && (2..=3).contains(&name.len())
        && name.chars().all(|letter| "xyzw".contains(letter))
}

pub fn is_of_a_trait(name: &str) -> bool {
    OF_TRAITS.split(' ').any(|known| known == name)
}

pub fn half_has_from_float(name: &str) -> bool {
    FROM_FLOAT.split(' ').any(|known| known == name)
}
