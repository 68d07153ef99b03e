//! Pullbacks of device functions: the function is lowered, and [`autodiff`](crate::autodiff) then differentiates those statements.
//!
//! A value's cotangent has one float for each of the value's own, and zero in place of anything else.

use std::sync::OnceLock;

use kernmill_lang::abi::types::Scalar;
use kernmill_lang::device_fn::Pull;

use super::scalar::{Num, ScalarBuilder, ir_type};
use super::storage::PlaceBuilder;
use super::value::{FunctionValue, Rvalue};
use super::{Flow, Lower, Stop, reached};
use crate::autodiff::plan::Ends;
use crate::autodiff::reverse::function::Declared;
use crate::autodiff::{Tangent, derivative_ty, forward, reverse};
use crate::ir::{Ty, Value};

/// Forward mode runs a function once for each of an argument's floats. From so many on, reverse mode is cheaper.
const FLOATS_FOR_REVERSE: usize = 4;

type PulledCall = fn(&mut Lower, &FunctionValue, &[Pull], Vec<Rvalue>) -> Flow<Rvalue>;

static PULLED_CALL: OnceLock<PulledCall> = OnceLock::new();

/// Must be called before a kernel with a pullback is lowered. A program that takes no gradients thus links no code for them.
pub fn enable() {
    PULLED_CALL.get_or_init(|| call_pulled);
}

/// Calls `function` as [pulled back](kernmill_lang::device_fn::Erased::pulled_back) by `pulls`. Each pull has added one
/// argument, its *seed*, which is a cotangent of the result.
pub(super) fn call(
    lower: &mut Lower,
    function: &FunctionValue,
    pulls: &[Pull],
    arguments: Vec<Rvalue>,
) -> Flow<Rvalue> {
    match pulls {
        [] => lower.call(function.callee, arguments, &function.captured),
        _ => PULLED_CALL.get().expect("pullbacks are enabled")(lower, function, pulls, arguments),
    }
}

fn call_pulled(
    lower: &mut Lower,
    function: &FunctionValue,
    pulls: &[Pull],
    mut arguments: Vec<Rvalue>,
) -> Flow<Rvalue> {
    let (&pull, earlier) = pulls.split_last().expect("there is a pull");
    let seed = arguments.swap_remove(arguments.len() - 1);
    let argument = arguments[usize::from(pull.argument)].clone();
    validate_cotangent(&lower.places, &seed)?;
    validate_cotangent(&lower.places, &argument)?;

    let b = lower.b();
    let mark = b.begin();
    let older = Declared::so_far(&b.kernel);
    let mut inputs = vec![];
    // Stand-ins keep the argument apart from constants, and from other arguments that have its value.
    arguments[usize::from(pull.argument)] = argument.map_numbers(&mut |num| {
        if num.scalar.is_float() {
            inputs.push_mut([b.result(b.ty(num.value)), num.value])[0]
        } else {
            num.value
        }
    });
    let outer =
        [&mut lower.inlines_all, &mut lower.is_differentiated].map(|flag| std::mem::replace(flag, true));
    let result = reached(call(lower, function, earlier, arguments));
    [lower.inlines_all, lower.is_differentiated] = outer;
    let result = result?;
    let body = lower.b().end(mark);
    let outputs = Vec::from_iter(result.iter().flat_map(floats).map(|num| num.value));
    let seeds = floats(&seed);
    let own = floats(&argument);
    let has_halves = own.iter().any(|num| num.scalar.is_half());
    let widest = if own.iter().any(|num| num.scalar == Scalar::F64) { Scalar::F64 } else { Scalar::F32 };
    let scalar_of = |num: &Num| if has_halves { widest } else { num.scalar };

    let stand_ins = Vec::from_iter(inputs.iter().map(|&[stand_in, _]| stand_in));
    let ends = Ends { inputs: &stand_ins, outputs: &outputs, buffers: &[] };
    let plan = (inputs.len() >= FLOATS_FOR_REVERSE && result.is_some())
        .then(|| reverse::function::plan(lower.b(), &body, older, &ends))
        .flatten();
    let cotangents: Vec<_> = if let Some(plan) = plan {
        let seeded = |(&output, &seed): (&Value, &Num)| {
            let seed = seed_of(lower.scalars(), seed, pull.is_marked);
            let b = lower.b();
            (output, seed.converted(b, derivative_ty(b.ty(output))))
        };
        let seeded = Vec::from_iter(outputs.iter().zip(&seeds).map(seeded));
        let adjoints = reverse::function::write(lower.b(), &plan, &inputs, &seeded, super::scalar_function)?;
        let b = lower.b();
        let finished = |(num, adjoint): (&Num, Tangent)| {
            let adjoint = adjoint.converted(b, ir_type(scalar_of(num)));
            Num::new(scalar_of(num), if pull.is_marked { adjoint.marked(b) } else { adjoint.value })
        };
        own.iter().zip(adjoints).map(finished).collect()
    } else {
        let tangents = forward::function::write(lower.b(), &body, &inputs, &outputs, super::scalar_function)?;
        result.ok_or(Stop::Diverged)?;
        let along = |(direction, num): (usize, &Num)| {
            let terms =
                seeds.iter().zip(&tangents).map(|(&seed, tangents)| (seed, tangents[direction])).collect();
            Num::new(
                scalar_of(num),
                weighted_sum(lower.scalars(), ir_type(scalar_of(num)), terms, pull.is_marked),
            )
        };
        own.iter().enumerate().map(along).collect()
    };
    Ok(match argument {
        Rvalue::Num(_) if has_halves => cotangents[0].into(),
        _ if has_halves => Rvalue::Array(cotangents.into_iter().map(Rvalue::from).collect()),
        _ => map_floats(lower.scalars(), &argument, &mut |_, k, _| cotangents[k].value),
    })
}

fn seed_of(scalars: &mut ScalarBuilder, seed: Num, is_marked: bool) -> Tangent {
    let seed = scalars.widen_half(seed).value;
    if is_marked { Tangent::from_marked(scalars.b, seed) } else { Tangent::live(scalars.b, seed) }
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
        let seed = seed_of(scalars, seed, is_marked);
        let b = &mut *scalars.b;
        let both = Tangent { is_live: b.and(seed.is_live, tangent.is_live), ..seed };
        // A seed is wider than its result where that has halves beside an `f64`.
        let derivative = b.convert(b.ty(seed.value), tangent.value);
        let term = both.times(b, derivative).converted(b, ty);
        sum = sum.plus(b, term);
    }
    if is_marked { sum.marked(scalars.b) } else { sum.value }
}

/// A cotangent's tags are all zero, so it has no place for the floats of other variants.
pub(super) fn validate_cotangent(places: &PlaceBuilder, value: &Rvalue) -> Flow<()> {
    if value.has(&|part| matches!(part, Rvalue::Enum(_)) && !floats(part).is_empty()) {
        return places.refuse(
            "there is no gradient through an array of enums that hold floats: keep the floats in an array \
             of their own",
        );
    }
    Ok(())
}

pub(super) fn floats(value: &Rvalue) -> Vec<Num> {
    value.numbers().into_iter().filter(|num| num.scalar.is_float()).collect()
}

/// `value` with each float changed, given its number among the floats, and with zero for anything else.
pub(super) fn map_floats(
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
