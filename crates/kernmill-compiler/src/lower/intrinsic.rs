//! The methods and free functions of std that are built into the compiler.

use kernmill_lang::abi::intrinsic::{Atomic, Conversion, Intrinsic, Iteration, Number, Operator, Slice, Std};
use kernmill_lang::abi::tree;
use kernmill_lang::abi::types::{Scalar, Type};

use super::iterate::Adaptor;
use super::sequence::Bounds;
use super::storage::{Cell, Shape};
use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{AtomicOp, BinOp, Op, UnOp};

impl Lower<'_> {
    /// `first` is a method's receiver, or a function's first argument if it has any. `ty` is the type that its twin noted.
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        ty: Option<Type>,
        first: Option<Place>,
        rest: &[Val],
    ) -> Flow<Val> {
        let receiver = first.clone().unwrap_or(Place::Fixed(Val::Unset));
        let all = |lower: &mut Self| {
            let first = first.as_ref().map(|first| lower.read(first)).transpose()?;
            Flow::Ok(Vec::from_iter(first.into_iter().chain(rest.iter().cloned())))
        };
        let numbers =
            |lower: &mut Self| all(lower)?.iter().map(|own| lower.num(own)).collect::<Flow<Vec<_>>>();
        match intrinsic {
            Intrinsic::Math(function) => numbers(self).map(|x| self.math(function, &x).into()),
            Intrinsic::Number(method) => numbers(self).map(|x| self.number_method(method, &x)),
            Intrinsic::Conversion(conversion) => self.conversion(conversion, ty, &receiver).map(Val::from),
            Intrinsic::Operator(operator) => self.operator_method(operator, receiver, rest),
            Intrinsic::Atomic(method) => self.atomic(method, receiver, rest),
            Intrinsic::Slice(method) => self.slice_method(method, receiver, rest),
            Intrinsic::Iteration(Iteration::Next) => self.referent(receiver).and_then(|own| self.next(own)),
            Intrinsic::Iteration(Iteration::Nth) => {
                self.referent(receiver).and_then(|own| self.nth(own, &rest[0]))
            }
            Intrinsic::Iteration(method) => {
                self.read(&receiver).and_then(|own| self.adapt(method, own, rest.first()))
            }
            Intrinsic::Std(function) => all(self).and_then(|all| self.std_function(function, &all)),
            Intrinsic::Thread(function) => all(self).and_then(|all| self.geometry(function, ty, &all)),
            Intrinsic::Assembly(function) => all(self).and_then(|all| self.assembly(function, &all)),
            Intrinsic::Cotangent(function) => {
                all(self).and_then(|all| self.on_cotangents(function, ty, &all))
            }
        }
    }

    fn conversion(&mut self, conversion: Conversion, to: Option<Type>, source: &Place) -> Flow<Num> {
        let Some(Type::Scalar(to)) = to else { return self.mismatched_note() };
        let source = self.read(source)?;
        match conversion {
            Conversion::Default => Ok(Num::new(to, self.b.constant(self.ty(to), 0))),
            Conversion::Cast => self.cast_value(&source, to),
            Conversion::ToBits | Conversion::FromBits => {
                self.num(&source).map(|from| Num::new(to, self.b.bitcast(self.ty(to), from.value)))
            }
        }
    }

    fn number_method(&mut self, method: Number, x: &[Num]) -> Val {
        let a = x[0];
        let overflowing = |lower: &mut Self, op| {
            let (result, overflowed) = lower.overflowing(op, a, x[1]);
            Val::record(Form::Tuple, [result.into(), Val::bool(overflowed)])
        };
        let unary = |lower: &mut Self, op| lower.in_float(x, |lower, x| lower.b.unary(op, x[0]));
        let binary = |lower: &mut Self, op| lower.in_float(x, |lower, x| lower.b.binary(op, x[0], x[1]));
        Val::from(match method {
            Number::OverflowingAdd => return overflowing(self, BinOp::Add),
            Number::OverflowingSub => return overflowing(self, BinOp::Sub),
            Number::OverflowingMul => return overflowing(self, BinOp::Mul),
            Number::IsNan | Number::IsUnordered if a.scalar.is_float() => {
                let wide = self.widen_half(a).value;
                Num::new(Scalar::Bool, self.b.unary(UnOp::IsNan, wide))
            }
            Number::IsNan | Number::IsUnordered => Num::new(Scalar::Bool, self.b.bool(false)),
            Number::TypeBits => Num::new(Scalar::U32, self.b.u32(self.bits(a.scalar))),
            Number::CountOnes => self.count_bits(UnOp::CountOnes, a),
            Number::LeadingZeros => self.count_bits(UnOp::LeadingZeros, a),
            Number::ReverseBits => self.count_bits(UnOp::ReverseBits, a),
            Number::MulHigh => binary(self, BinOp::MulHigh),
            Number::Min => binary(self, BinOp::Min),
            Number::Max => binary(self, BinOp::Max),
            Number::Abs => unary(self, UnOp::Abs),
            Number::Sqrt => unary(self, UnOp::Sqrt),
            Number::Floor => unary(self, UnOp::Floor),
            Number::Ceil => unary(self, UnOp::Ceil),
            Number::Trunc => unary(self, UnOp::Trunc),
            Number::RoundTiesEven => unary(self, UnOp::RoundEven),
            Number::MulAdd => {
                self.in_float(x, |lower, x| lower.b.op(lower.b.ty(x[0]), Op::Fma(x[0], x[1], x[2])))
            }
        })
    }

    /// An operator on numbers, whether it is written as one or as in `a.add(b)`.
    fn operator_method(&mut self, method: Operator, left: Place, right: &[Val]) -> Flow<Val> {
        let place = self.referent(left)?;
        let a = self.read(&place).and_then(|value| self.num(&value))?;
        let operator = match method {
            Operator::Neg => return Ok(self.negate(a).into()),
            Operator::Not => return Ok(self.invert(a).into()),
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
        let b = self.num(&right[0])?;
        let result = self.operate(operator, a, b)?.into();
        if method.assigns() { self.write(&place, &result).map(|()| Val::unit()) } else { Ok(result) }
    }

    fn slice_method(&mut self, method: Slice, receiver: Place, arguments: &[Val]) -> Flow<Val> {
        use Slice::*;
        let mutable = matches!(method, GetMut | GetUncheckedMut | IterMut | ChunksMut | ChunksExactMut);
        let place = self.referent(receiver)?;
        let place = if mutable { Place::Stored(self.writable(place)?) } else { place };
        let adaptor = match method {
            Len => return Ok(Val::usize(self.sequence(place)?.len)),
            Iter | IterMut => return self.elements(place, mutable),
            Get | GetMut => {
                let (element, found) = self.index(place, &arguments[0], Bounds::Ask)?;
                return Ok(Val::option(found, self.borrow(element, mutable)?));
            }
            GetUnchecked | GetUncheckedMut => {
                let (element, _) = self.index(place, &arguments[0], Bounds::Trust)?;
                return self.borrow(element, mutable);
            }
            Map => return self.map_array(&place, &arguments[0]),
            Windows => Adaptor::Windows,
            Chunks | ChunksMut => Adaptor::Chunks { exact: false },
            ChunksExact | ChunksExactMut => Adaptor::Chunks { exact: true },
        };
        let slice = Val::reference(self.sequence(place)?.place());
        let size = self.positive(&arguments[0], "the size of a chunk or window is zero")?;
        Ok(self.adaptor(adaptor, vec![slice, size]))
    }

    fn map_array(&mut self, array: &Place, change: &Val) -> Flow<Val> {
        let items = match self.read(array)? {
            Val::Array(items) => items,
            Val::Record(Form::Opaque(name), _) => return self.opaque(name),
            Val::Unset => return self.unset(),
            other => return self.unsupported(&other, "`map` on"),
        };
        let change = Place::Stored(self.spill(change)?);
        let changed = items.iter().map(|item| self.invoke(change.clone(), vec![item.clone()]));
        Ok(Val::Array(changed.collect::<Flow<_>>()?))
    }

    fn atomic(&mut self, method: Atomic, receiver: Place, arguments: &[Val]) -> Flow<Val> {
        let (cell, stored) = match self.referent(receiver)? {
            Place::Stored(stored) if let Shape::Cell(cell @ Cell { atomic: true, .. }) = stored.shape() => {
                (cell, stored)
            }
            Place::Fixed(Val::Unset) => return self.unset(),
            _ => return self.refuse("an atomic must be in a buffer or in shared memory"),
        };
        let ty = self.ty(cell.scalar);
        let access = self.access(&cell, &stored);
        let operands: Vec<_> =
            arguments.iter().map(|value| Ok(self.num(value)?.value)).collect::<Flow<_>>()?;
        let zero = self.b.constant(ty, 0);
        let operand = operands.last().copied().unwrap_or(zero);
        let (op, operand) = match method {
            Atomic::Load => (AtomicOp::Load, operand),
            Atomic::Store => (AtomicOp::Store, operand),
            Atomic::Swap => (AtomicOp::Swap, operand),
            Atomic::CompareAndSwap => (AtomicOp::CompareSwap(operands[0]), operand),
            Atomic::FetchAdd => (AtomicOp::Add, operand),
            Atomic::FetchSub if ty.is_float() => (AtomicOp::Add, self.b.unary(UnOp::Neg, operand)),
            Atomic::FetchSub => (AtomicOp::Add, self.b.binary(BinOp::Sub, zero, operand)),
            Atomic::FetchMin => (AtomicOp::Min, operand),
            Atomic::FetchMax => (AtomicOp::Max, operand),
            Atomic::FetchAnd => (AtomicOp::And, operand),
            Atomic::FetchOr => (AtomicOp::Or, operand),
            Atomic::FetchXor => (AtomicOp::Xor, operand),
        };
        let previous = match op {
            AtomicOp::Min | AtomicOp::Max if ty.is_float() => {
                let op = if op == AtomicOp::Min { BinOp::Min } else { BinOp::Max };
                self.b.atomic_update(ty, access, |b, current| b.binary(op, current, operand))
            }
            _ => self.b.atomic(op, access, operand),
        };
        Ok(if op == AtomicOp::Store { Val::unit() } else { Num::new(cell.scalar, previous).into() })
    }

    fn std_function(&mut self, function: Std, arguments: &[Val]) -> Flow<Val> {
        let target = |lower: &mut Self, k: usize| match &arguments[k] {
            Val::Ref(place) => Ok((**place).clone()),
            _ => lower.unset(),
        };
        match function {
            Std::Swap => {
                let (a, b) = (target(self, 0)?, target(self, 1)?);
                let (first, second) = (self.read(&a)?, self.read(&b)?);
                self.write(&a, &second)?;
                self.write(&b, &first).map(|()| Val::unit())
            }
            Std::Replace => {
                let place = target(self, 0)?;
                let old = self.read(&place)?;
                self.write(&place, &arguments[1]).map(|()| old)
            }
            Std::Identity => Ok(arguments[0].clone()),
            Std::Referent => self.owned(&arguments[0]),
            Std::Ends => {
                let range = self.owned(&arguments[0])?;
                Ok(Val::record(Form::Tuple, self.inclusive_ends(range.parts())?))
            }
            Std::Expect => self.expect(&arguments[0], &arguments[1]),
            Std::Allocate => self.refuse("a kernel has no heap: use an array, or a buffer"),
        }
    }
}
