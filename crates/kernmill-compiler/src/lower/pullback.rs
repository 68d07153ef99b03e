//! Pullbacks of device functions: the function is lowered, and [`autodiff`] then differentiates those statements.
//!
//! A value's cotangent has one float for each of the value's own, and zero in place of anything else.

use kernmill_lang::abi::types::Scalar;
use kernmill_lang::device_fn::Pull;

use super::scalar::{Num, ScalarBuilder, ir_type};
use super::storage::PlaceBuilder;
use super::value::{FunctionValue, Rvalue};
use super::{Flow, Lower, Stop, reached};
use crate::autodiff::{self, Tangent};
use crate::ir::{Ty, Value};

/// Calls `function` as [pulled back](kernmill_lang::device_fn::Erased::pulled_back) by `pulls`. Each pull has added one
/// argument, its *seed*, which is a cotangent of the result.
pub fn call(
    lower: &mut Lower,
    function: &FunctionValue,
    pulls: &[Pull],
    mut arguments: Vec<Rvalue>,
) -> Flow<Rvalue> {
    let Some((&pull, earlier)) = pulls.split_last() else {
        return lower.call(function.callee, arguments, &function.captured);
    };
    let seed = arguments.swap_remove(arguments.len() - 1);
    let argument = arguments[usize::from(pull.argument)].clone();
    validate_cotangent(&lower.places, &seed)?;
    validate_cotangent(&lower.places, &argument)?;

    let b = lower.b();
    let mark = b.begin();
    let mut inputs = vec![];
    // Stand-ins keep the argument apart from constants, and from other arguments that have its value.
    arguments[usize::from(pull.argument)] = argument.map_numbers(&mut |num| {
        if num.scalar.is_float() {
            inputs.push_mut([b.result(b.ty(num.value)), num.value])[0]
        } else {
            num.value
        }
    });
    let outer = std::mem::replace(&mut lower.inlines_all, true);
    let result = reached(call(lower, function, earlier, arguments));
    lower.inlines_all = outer;
    let result = result?;
    let body = lower.b().end(mark);
    let outputs = Vec::from_iter(result.iter().flat_map(floats).map(|num| num.value));
    let tangents = autodiff::write(lower.b(), &body, &inputs, &outputs, super::scalar_function)?;
    result.ok_or(Stop::Diverged)?;

    let seeds = floats(&seed);
    let own = floats(&argument);
    let has_halves = own.iter().any(|num| num.scalar.is_half());
    let widest = if own.iter().any(|num| num.scalar == Scalar::F64) { Scalar::F64 } else { Scalar::F32 };
    let cotangents = Vec::from_iter(own.iter().enumerate().map(|(direction, num)| {
        let scalar = if has_halves { widest } else { num.scalar };
        let terms =
            seeds.iter().zip(&tangents).map(|(&seed, tangents)| (seed, tangents[direction])).collect();
        Num::new(scalar, weighted_sum(lower.scalars(), ir_type(scalar), terms, pull.is_marked))
    }));
    Ok(match argument {
        Rvalue::Num(_) if has_halves => cotangents[0].into(),
        _ if has_halves => Rvalue::Array(cotangents.into_iter().map(Rvalue::from).collect()),
        _ => map_floats(lower.scalars(), &argument, &mut |_, k, _| cotangents[k].value),
    })
}

/// The sum of each seed times its tangent.
fn weighted_sum(
    scalars: &mut ScalarBuilder,
    ty: Ty,
    mut terms: Vec<(Num, Tangent)>,
    is_marked: bool,
) -> Value {
    terms.retain(|(_, tangent)| !tangent.is_none(scalars.b));
    // The caller looks for a seed that only passes through, and then needs no step at all.
    if let [(seed, tangent)] = terms[..]
        && tangent.is_one(scalars.b)
        && scalars.b.ty(seed.value) == ty
    {
        return seed.value;
    }
    let mut sum = Tangent::none(scalars.b, ty);
    for (seed, tangent) in terms {
        let seed = scalars.widen_half(seed).value;
        let b = &mut *scalars.b;
        let seed = if is_marked { Tangent::from_marked(b, seed) } else { Tangent::live(b, seed) };
        let both = Tangent { is_live: b.and(seed.is_live, tangent.is_live), ..seed };
        // A seed is wider than its result where that has halves beside an `f64`.
        let derivative = b.convert(b.ty(seed.value), tangent.value);
        let term = both.times(b, derivative).converted(b, ty);
        sum = sum.plus(b, term);
    }
    if is_marked { sum.marked(scalars.b) } else { sum.value }
}

/// A cotangent's tags are all zero, so it has no place for the floats of other variants.
pub fn validate_cotangent(places: &PlaceBuilder, value: &Rvalue) -> Flow<()> {
    if value.has(&|part| matches!(part, Rvalue::Enum(_)) && !floats(part).is_empty()) {
        return places.refuse(
            "there is no gradient through an array of enums that hold floats: keep the floats in an array \
             of their own",
        );
    }
    Ok(())
}

pub fn floats(value: &Rvalue) -> Vec<Num> {
    value.numbers().into_iter().filter(|num| num.scalar.is_float()).collect()
}

/// `value` with each float changed, given its number among the floats, and with zero for anything else.
pub fn map_floats(
    scalars: &mut ScalarBuilder,
    value: &Rvalue,
    change: &mut dyn FnMut(&mut ScalarBuilder, usize, Num) -> Value,
) -> Rvalue {
    let mut count = 0;
    value.map_numbers(&mut |num| {
        if !num.scalar.is_float() {
            return scalars.constant(num.scalar, 0).value;
        }
        count += 1;
        change(scalars, count - 1, num)
    })
}
