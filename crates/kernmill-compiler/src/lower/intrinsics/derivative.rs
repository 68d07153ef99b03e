//! What [`kernmill_lang::derivative`] declares. Unless the code is being differentiated, both functions only compute their values.
//!
//! A derivative of the user's own is written so that either mode can take it up. Its function runs on stopped arguments, and each
//! float of the result then gets a term for each float of the argument, which is -0 but has the partial derivative that the user gave:
//!
//! ```text
//! y = f(StopGradient(x))
//! result = y + Linear(x, backward(x, 1.0))
//! ```

use kernmill_lang::abi::intrinsic::Derivative;
use kernmill_lang::abi::types::Scalar;

use crate::autodiff::linearity;
use crate::ir::{Math, Op};
use crate::lower::pullback::floats;
use crate::lower::scalar::{Num, ScalarBuilder};
use crate::lower::value::{Place, Rvalue};
use crate::lower::{Flow, Lower};

pub fn call(lower: &mut Lower, function: Derivative, arguments: &[Rvalue]) -> Flow<Rvalue> {
    let given = &arguments[0];
    let input = if lower.is_differentiated { stopped(lower.scalars(), given) } else { given.clone() };
    if function == Derivative::Stop {
        return Ok(input);
    }
    let result = lower.invoke(Place::Fixed(arguments[1].clone()), vec![input])?;
    if !lower.is_differentiated {
        return Ok(result);
    }
    if given.has(&|part| matches!(part, Rvalue::Enum(_)) && !floats(part).is_empty()) {
        return lower.refuse("`with_derivative` cannot take an enum that holds floats: pass it the floats");
    }
    if !is_linear_in_seed(lower, &arguments[2], given, &result)? {
        return lower.refuse(
            "the backward function of `with_derivative` must be linear in its seed: it may only scale and add the seed's floats, by \
             factors and under conditions that do not depend on them. To clip a gradient, use `array::with_backward`",
        );
    }
    let mut outputs = vec![];
    for (k, output) in floats(&result).into_iter().enumerate() {
        let seed = unit(lower.scalars(), &result, k);
        let partials = lower.invoke(Place::Fixed(arguments[2].clone()), vec![given.clone(), seed])?;
        let terms = floats(given).into_iter().zip(floats(&partials));
        outputs.push(terms.fold(output, |sum, (x, partial)| plus_linear(lower.scalars(), sum, x, partial)));
    }
    let mut outputs = outputs.into_iter();
    Ok(result
        .map_numbers(&mut |num| num.scalar.is_float().then(|| outputs.next()).flatten().unwrap_or(num).value))
}

/// Lowers `backward` on a seed that is like `result`, and throws that code away.
fn is_linear_in_seed(lower: &mut Lower, backward: &Rvalue, input: &Rvalue, result: &Rvalue) -> Flow<bool> {
    let b = lower.b();
    let mark = b.begin();
    let mut seeds = vec![];
    let seed = result.map_numbers(&mut |num| {
        if num.scalar.is_float() { *seeds.push_mut(b.result(b.ty(num.value))) } else { num.value }
    });
    let outer = std::mem::replace(&mut lower.inlines_all, true);
    let gradient = lower.invoke(Place::Fixed(backward.clone()), vec![input.clone(), seed]);
    lower.inlines_all = outer;
    let body = lower.b().end(mark);
    let outputs = Vec::from_iter(floats(&gradient?).iter().map(|num| num.value));
    Ok(linearity::is_linear(&lower.b().kernel, &body, &seeds, &outputs))
}

fn stopped(scalars: &mut ScalarBuilder, value: &Rvalue) -> Rvalue {
    value.map_numbers(&mut |num| {
        if num.scalar.is_float() { scalars.math(Math::StopGradient, &[num]).value } else { num.value }
    })
}

/// `like`, with 1 for its float of this `number` and 0 for the others.
fn unit(scalars: &mut ScalarBuilder, like: &Rvalue, number: usize) -> Rvalue {
    let mut numbers = 0..;
    like.map_numbers(&mut |num| {
        if !num.scalar.is_float() {
            return num.value;
        }
        let digit = scalars.constant(Scalar::U32, u64::from(numbers.next() == Some(number)));
        scalars.cast(digit, num.scalar).value
    })
}

fn plus_linear(scalars: &mut ScalarBuilder, sum: Num, x: Num, partial: Num) -> Num {
    let [x, partial] = [x, partial].map(|num| scalars.widen_half(num).value);
    let term = scalars.b.op(scalars.b.ty(x), Op::Math(Math::Linear, x, partial));
    scalars.in_float(&[sum], |scalars, sum| {
        let term = scalars.b.convert(scalars.b.ty(sum[0]), term);
        scalars.b.add(sum[0], term)
    })
}
