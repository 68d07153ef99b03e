//! Arithmetic on cotangents of any type. [`Erased`](kernmill_lang::device_fn::Erased) says what each function does.

use kernmill_lang::abi::intrinsic::Cotangent;
use kernmill_lang::abi::types::{Scalar, Type};

use crate::ir::{BinOp, IrBuilder, Math, Ty, Value};
use crate::lower::pullback::{floats, map_floats, validate_cotangent};
use crate::lower::scalar::{Num, ScalarBuilder};
use crate::lower::storage::PlaceBuilder;
use crate::lower::value::Rvalue;
use crate::lower::{Flow, data};

/// `result` is the type that it gives, for those that are told one.
pub fn call(
    places: &mut PlaceBuilder,
    function: Cotangent,
    result: &Type,
    arguments: &[Rvalue],
) -> Flow<Rvalue> {
    let zeros = data::decode(&mut places.scalars, result, &[]);
    arguments.iter().chain([&zeros]).try_for_each(|value| validate_cotangent(places, value))?;
    let scalars = &mut places.scalars;
    Ok(match function {
        Cotangent::Zero => zeros,
        Cotangent::LeftOut => map_floats(scalars, &zeros, &mut |scalars, _, num| negative_zero(scalars, num)),
        Cotangent::Add => {
            let others = floats(&arguments[1]);
            map_floats(scalars, &arguments[0], &mut |scalars, k, num| {
                scalars.in_float(&[num, others[k]], |scalars, x| scalars.b.add(x[0], x[1])).value
            })
        }
        Cotangent::Convert => {
            let given = floats(&arguments[0]);
            map_floats(scalars, &zeros, &mut |scalars, k, num| {
                scalars.cast(given[k % given.len()], num.scalar).value
            })
        }
        Cotangent::UnsignedZeros => map_floats(scalars, &arguments[0], &mut |scalars, _, num| {
            scalars.math(Math::UnsignedZero, &[num]).value
        }),
        Cotangent::Keep => {
            let is_kept = places.num(&arguments[1])?.value;
            map_floats(&mut places.scalars, &arguments[0], &mut |scalars, _, num| {
                let mark = negative_zero(scalars, num);
                scalars.b.select(is_kept, num.value, mark)
            })
        }
        Cotangent::Float => {
            let number = places.num(&arguments[1])?.value;
            nth_float(&mut places.scalars, &arguments[0], number, result.scalar()).into()
        }
        Cotangent::IsKept => {
            any_float(scalars.b, &arguments[0], |b, bits, sign| b.with(BinOp::Xor, bits, sign))
        }
        Cotangent::IsNonzero => {
            any_float(scalars.b, &arguments[0], |b, bits, sign| b.with(BinOp::And, bits, sign - 1))
        }
    })
}

fn sign_bit(num: Num) -> u64 {
    1 << (8 * num.scalar.size() - 1)
}

/// In the type of `num`.
fn negative_zero(scalars: &mut ScalarBuilder, num: Num) -> Value {
    scalars.constant(num.scalar, sign_bit(num)).value
}

fn nth_float(scalars: &mut ScalarBuilder, element: &Rvalue, number: Value, result: Scalar) -> Num {
    let mut chosen = scalars.constant(result, 0);
    for (k, num) in floats(element).into_iter().enumerate() {
        let is_it = scalars.b.with(BinOp::Eq, number, k as u64);
        let value = scalars.cast(num, result).value;
        chosen.value = scalars.b.select(is_it, value, chosen.value);
    }
    chosen
}

/// Whether `change` leaves any bit set in any float of `element`. It is given the float's bits and its sign bit.
fn any_float(b: &mut IrBuilder, element: &Rvalue, change: fn(&mut IrBuilder, Value, u64) -> Value) -> Rvalue {
    Rvalue::bool(floats(element).into_iter().fold(b.bool(false), |any, num| {
        let bits = b.bitcast(if num.scalar == Scalar::F64 { Ty::U64 } else { Ty::U32 }, num.value);
        let changed = change(b, bits, sign_bit(num));
        let is_set = b.nonzero(changed);
        b.or(any, is_set)
    }))
}
