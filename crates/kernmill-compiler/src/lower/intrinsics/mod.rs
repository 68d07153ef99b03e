//! The functions that are built into the compiler, by family.

mod assembly;
mod atomic;
mod cotangent;
mod derivative;
mod slice;
mod thread;
mod tile;
mod traits;

pub use assembly::with_tensor_maps_in_place;
use kernmill_lang::abi::intrinsic::{Conversion, Intrinsic, Operator, Std};
use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_tree as tree;

use super::scalar::{Num, ir_type};
use super::storage::PlaceBuilder;
use super::value::{EnumValue, Iter, Place, RecordKind, Rvalue};
use super::{Flow, Lower, Stop, iterators};
use crate::resolve::unsupported;

/// `first` is a method's receiver, or a function's first argument if it has any. `ty` is the type that its twin noted.
pub fn call(
    lower: &mut Lower,
    intrinsic: Intrinsic,
    ty: Option<Type>,
    first: Option<Place>,
    rest: &[Rvalue],
) -> Flow<Rvalue> {
    let ty = ty.unwrap_or(Type::Tuple(&[]));
    let receiver = first.clone().unwrap_or(Place::Fixed(Rvalue::unit()));
    let all = |places: &mut PlaceBuilder| {
        let first = first.as_ref().map(|first| places.read(first)).transpose()?;
        Flow::Ok(Vec::from_iter(first.into_iter().chain(rest.iter().cloned())))
    };
    let numbers =
        |places: &mut PlaceBuilder| all(places)?.iter().map(|own| places.num(own)).collect::<Flow<Vec<_>>>();
    let places = &mut lower.places;
    match intrinsic {
        Intrinsic::Math(function) => numbers(places).map(|x| places.scalars.math(function, &x).into()),
        Intrinsic::Number(method) => numbers(places).map(|x| places.scalars.method(method, &x)),
        Intrinsic::Conversion(conversion) => {
            convert(places, conversion, ty.scalar(), &receiver).map(Rvalue::from)
        }
        Intrinsic::Operator(method) => operate(lower, method, receiver, rest),
        Intrinsic::Atomic(method) => atomic::method(places, method, receiver, rest),
        Intrinsic::Slice(method) => slice::method(lower, method, receiver, rest),
        Intrinsic::Iteration(method) => iterators::method(lower, method, receiver, rest.first()),
        Intrinsic::Trait(function) => all(places).and_then(|all| traits::call(lower, function, &ty, &all)),
        Intrinsic::Std(function) => all(places).and_then(|all| of_std(places, function, &all)),
        Intrinsic::Thread(function) => all(places).and_then(|all| thread::call(lower, function, &ty, &all)),
        Intrinsic::Assembly(function) => all(places).and_then(|all| assembly::call(lower, function, &all)),
        Intrinsic::Tile(function) => all(places).and_then(|all| tile::call(lower, function, &ty, &all)),
        Intrinsic::Derivative(function) => {
            all(places).and_then(|all| derivative::call(lower, function, &all))
        }
        Intrinsic::Cotangent(function) => {
            all(places).and_then(|all| cotangent::call(places, function, &ty, &all))
        }
    }
}

fn convert(places: &mut PlaceBuilder, conversion: Conversion, to: Scalar, source: &Place) -> Flow<Num> {
    let source = places.read(source)?;
    match conversion {
        Conversion::Default => Ok(places.scalars.constant(to, 0)),
        Conversion::Cast => places.castable(&source).map(|from| places.scalars.cast(from, to)),
        Conversion::ToBits | Conversion::FromBits => {
            places.num(&source).map(|from| Num::new(to, places.b().bitcast(ir_type(to), from.value)))
        }
    }
}

/// An operator on numbers, whether it is written as one or as in `a.add(b)`.
fn operate(lower: &mut Lower, method: Operator, left: Place, right: &[Rvalue]) -> Flow<Rvalue> {
    let place = lower.places.referent(left)?;
    let a = lower.places.read_num(&place)?;
    let operator = match method {
        Operator::Neg => return Ok(lower.scalars().negate(a).into()),
        Operator::Not => return Ok(lower.scalars().invert(a).into()),
        Operator::Add | Operator::AddAssign => tree::Operator::Add,
        Operator::Sub | Operator::SubAssign => tree::Operator::Sub,
        Operator::Mul | Operator::MulAssign => tree::Operator::Mul,
        Operator::Div | Operator::DivAssign => tree::Operator::Div,
        Operator::Rem | Operator::RemAssign => tree::Operator::Rem,
        Operator::Shl | Operator::ShlAssign => tree::Operator::Shl,
        Operator::Shr | Operator::ShrAssign => tree::Operator::Shr,
        Operator::BitOr | Operator::BitOrAssign => tree::Operator::BitOr,
        Operator::BitAnd | Operator::BitAndAssign => tree::Operator::BitAnd,
        Operator::BitXor | Operator::BitXorAssign => tree::Operator::BitXor,
    };
    let b = lower.places.num(&right[0])?;
    let result = lower.operate(operator, a, b).into();
    if method.assigns() { lower.places.write(&place, &result).map(|()| Rvalue::unit()) } else { Ok(result) }
}

fn of_std(places: &mut PlaceBuilder, function: Std, arguments: &[Rvalue]) -> Flow<Rvalue> {
    match (function, arguments) {
        (Std::Swap, [Rvalue::Ref(a), Rvalue::Ref(b)]) => {
            let first = places.read(a)?;
            let second = places.read(b)?;
            places.write(a, &second)?;
            places.write(b, &first).map(|()| Rvalue::unit())
        }
        (Std::Replace, [Rvalue::Ref(place), new]) => {
            let old = places.read(place)?;
            places.write(place, new).map(|()| old)
        }
        (Std::Swap | Std::Replace, _) => places.unsupported("moving out of", &arguments[0]),
        (Std::Identity, _) => Ok(arguments[0].clone()),
        (Std::Referent, _) => places.owned(&arguments[0]),
        (Std::Ends, _) => {
            let range = places.owned(&arguments[0])?;
            let Some(own) = Iter::of(&range) else { return refuse_opaque(places, "`contains` on", &range) };
            places.inclusive_ends(own).map(Rvalue::tuple)
        }
        (Std::Expect, _) => expect(places, &arguments[0], &arguments[1]),
        (Std::Allocate, _) => places.refuse("a kernel has no heap: use an array, or a buffer"),
    }
}

fn expect(places: &mut PlaceBuilder, value: &Rvalue, message: &Rvalue) -> Flow<Rvalue> {
    let Rvalue::Record(RecordKind::Text(text), _) = places.owned(message)? else {
        return places.refuse("the message of `expect` must be a string literal in a kernel");
    };
    let value = places.owned(value)?;
    let (value, success) = option_or_result(places, &value, "`expect` on")?;
    let is_success = value.is(places.b(), success);
    places.scalars.check(is_success, text);
    value.fields(success).map_or(Err(Stop::Diverged), |payload| Ok(payload[0].clone()))
}

/// `value` as an `Option` or a `Result`, with the number of its `Some` or `Ok`.
pub fn option_or_result<'v>(
    places: &PlaceBuilder,
    value: &'v Rvalue,
    action: &str,
) -> Flow<(&'v EnumValue, usize)> {
    match value {
        Rvalue::Enum(own) if let Some(success) = own.definition.success() => Ok((own, success)),
        _ => refuse_opaque(places, action, value),
    }
}

/// Refuses a value that rustc found to have the right type, which is most likely a constant that cannot be seen into.
fn refuse_opaque<T>(places: &PlaceBuilder, action: &str, value: &Rvalue) -> Flow<T> {
    match value {
        Rvalue::Record(RecordKind::Opaque(ty), _) => places.refuse(unsupported::opaque(*ty)),
        _ => places.unsupported(action, value),
    }
}
