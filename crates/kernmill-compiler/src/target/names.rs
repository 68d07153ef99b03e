//! Rust's names, as identifiers that every target allows. Each ends in its own number, so no two are equal and none is
//! a keyword.

use crate::ir::{Function, FunctionId, IdMap, Kernel, Value, Var};

/// A name with `_` for each character that some target would not allow in an identifier.
pub fn plain_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

fn numbered(name: &str, kind: &str, number: u32) -> Option<String> {
    let name = plain_name(name);
    let name = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    (!name.is_empty()).then(|| format!("{name}_{kind}{number}"))
}

/// As `total_12`, for a value that a `let` has named.
pub fn value_name(kernel: &Kernel, value: Value) -> Option<String> {
    numbered(kernel[value].name?, "", value.0)
}

/// As `total_x3`.
pub fn var_name(kernel: &Kernel, var: Var) -> Option<String> {
    numbered(kernel.var_names[var.index()]?, "x", var.0)
}

/// As `shade_fn0`.
pub fn function_name(function: &Function) -> String {
    numbered(function.name, "fn", function.id.0).unwrap_or_else(|| format!("fn{}", function.id.0))
}

pub fn function_names(kernel: &Kernel) -> IdMap<FunctionId, String> {
    kernel.functions().into_iter().map(|function| (function.id, function_name(function))).collect()
}
