//! `|` under a guard. Rust tries the guard once for each way in which the pattern matches.
//!
//! ```text
//! Some(Ok(x) | Err(x)) if x > 1      Some(Ok(x)) if x > 1,  Some(Err(x)) if x > 1
//! ```
//!
//! That shows only if the ways bind differently, or if the guard has an effect. Any other `|` stays as it is.

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::intrinsic::{Intrinsic, Slice};

use crate::hir::{Condition, Expr, ExprKind, Pattern};

/// The arm's body is lowered once for each.
const MOST_ALTERNATIVES: usize = 256;

/// The patterns for each of which `guard` is tried, in order.
pub fn alternatives(pattern: &Pattern, guard: &Condition) -> Result<Vec<Pattern>, String> {
    expand(pattern, !matches!(guard, Condition::Test(test) if has_no_effect(test)))
}

fn expand(pattern: &Pattern, has_effect: bool) -> Result<Vec<Pattern>, String> {
    if !pattern.has(&|part| matches!(part, Pattern::Either(_)) && (has_effect || part.has_bindings())) {
        return Ok(vec![pattern.clone()]);
    }
    let of_children = pattern.children().into_iter().map(|child| expand(child, has_effect));
    let of_children = of_children.collect::<Result<Vec<_>, _>>()?;
    if let Pattern::Either(_) = pattern {
        return Ok(of_children.concat());
    }
    // Rust does not say in which order it tries the combinations of two.
    let choices = of_children.iter().filter(|options| options.len() > 1).count();
    let binds = pattern.has(&|part| matches!(part, Pattern::Either(_)) && part.has_bindings());
    let count = of_children.iter().fold(1usize, |count, options| count.saturating_mul(options.len()));
    if choices > 1 && (binds || count > MOST_ALTERNATIVES) {
        return Err(
            "this guard would be tried for each combination of several `|`s: write them as separate arms"
                .into(),
        );
    }
    let mut combinations = vec![pattern.clone()];
    for (k, options) in of_children.iter().enumerate() {
        let with = |whole: &Pattern, option: &Pattern| {
            let mut whole = whole.clone();
            *whole.children_mut()[k] = option.clone();
            whole
        };
        combinations =
            combinations.iter().flat_map(|whole| options.iter().map(|option| with(whole, option))).collect();
    }
    Ok(combinations)
}

/// False wherever it cannot tell.
fn has_no_effect(expr: &Expr) -> bool {
    let only_computes = |callee: &Callee| match *callee {
        Callee::Intrinsic(Intrinsic::Operator(operator), _) => !operator.assigns(),
        Callee::Intrinsic(intrinsic, _) => matches!(
            intrinsic,
            Intrinsic::Math(_)
                | Intrinsic::Number(_)
                | Intrinsic::Conversion(_)
                | Intrinsic::Slice(Slice::Len)
        ),
        Callee::Function(_) => false,
    };
    match &expr.kind {
        ExprKind::Number(..) | ExprKind::Constant(_) | ExprKind::Local(_) | ExprKind::Captured(_) => true,
        ExprKind::Field(inner, _) | ExprKind::Cast(inner, _) | ExprKind::Deref { reference: inner, .. } => {
            has_no_effect(inner)
        }
        ExprKind::Index { base: left, index: right, marked: None }
        | ExprKind::And(left, right)
        | ExprKind::Or(left, right) => has_no_effect(left) && has_no_effect(right),
        // A comparison of anything but numbers may call a marked `eq` on one of its parts.
        ExprKind::Compare { left, right, marked: None, .. } => {
            let is_number = |side: &Expr| matches!(side.kind, ExprKind::Number(..) | ExprKind::Cast(..));
            (is_number(left) || is_number(right)) && has_no_effect(left) && has_no_effect(right)
        }
        ExprKind::Call { callee, arguments } => only_computes(callee) && arguments.iter().all(has_no_effect),
        ExprKind::MethodCall { callee, receiver, arguments } => {
            only_computes(callee) && has_no_effect(receiver) && arguments.iter().all(has_no_effect)
        }
        _ => false,
    }
}
