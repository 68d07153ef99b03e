//! A quantised model keeps each weight as small numbers, and the scale to multiply them by as another array.
//!
//! How a scale applies is not in the file: its blocks' size, and whether it multiplies or divides, depend on the tool that
//! wrote it. So none is applied here. But the small numbers alone look like weights and are wrong, so they are converted
//! only for a program that has loaded their scale.

use safetensors::Dtype;

use super::minifloat::Minifloat;

/// How an array's name ends, and what stands in place of that ending in the name of its scale.
const ENDINGS: [(&str, &[&str]); 6] = [
    ("", &["_scale", "_scale_inv", "_scales", ".scale"]),
    ("weight", &["scale", "scales", "scale_weight", "qscale_weight", "SCB"]),
    ("_data", &["_scale"]),
    ("qdata", &["scale"]),
    ("blocks", &["scales"]),
    // A scale may be quantised too.
    ("scale", &["scale_2", "global_scale"]),
];

/// The names that the scale of this array may have. There are none unless it looks quantised.
pub fn possible_names(name: &str, dtype: Dtype) -> Vec<String> {
    // Most arrays of bytes are pictures or labels.
    let is_weight = name.contains("weight") || name.ends_with("blocks");
    let is_quantised = Minifloat::of(dtype).is_some() || is_weight && matches!(dtype, Dtype::I8 | Dtype::U8);
    if !is_quantised {
        return vec![];
    }
    let stems = ENDINGS.iter().filter_map(|&(own, scales)| Some((name.strip_suffix(own)?, scales)));
    stems.flat_map(|(stem, scales)| scales.iter().map(move |ending| format!("{stem}{ending}"))).collect()
}
