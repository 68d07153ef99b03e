//! The methods and free functions of std that the compiler knows by name.

use super::iterate::Adaptor;
use super::sequence::Bounds;
use super::storage::{Cell, Shape, Stored};
use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower, Stop};
use crate::ir::{AtomicOp, BinOp, Op, UnOp};
use crate::lang::tree::Name;
use crate::lang::types::{Scalar, Type};

impl Lower<'_> {
    /// A method, or an associated function with its first argument as the `receiver`.
    pub(super) fn builtin(
        &mut self,
        name: Name,
        result: Option<Type>,
        receiver: Place,
        arguments: &[Val],
    ) -> Flow<Val> {
        if let Some(Type::Scalar(to)) = result {
            return self.conversion(name, to, &receiver).map(Val::from);
        }
        let referent = self.referent(receiver.clone())?;
        if let Place::Stored(stored) = &referent
            && let Shape::Cell(cell @ Cell { atomic: true, .. }) = stored.shape()
        {
            return self.atomic(name, &cell, stored, arguments);
        }
        match (name, self.fields(&referent)?) {
            ("into_iter", _) => self.read(&receiver).and_then(|value| self.iterator(value)),
            ("next", _) => self.next(referent),
            ("nth", _) => self.nth(referent, &arguments[0]),
            ("expect", Some((Form::Option, fields))) => self.expect(&fields, &arguments[0]),
            (_, Some((Form::Enum(name), _))) => self.opaque(name),
            (_, Some(_)) => self.read(&receiver).and_then(|inner| self.adapt(name, inner, arguments.first())),
            _ if matches!(&referent, Place::Fixed(Val::Array(_)))
                || matches!(&referent, Place::Stored(s) if matches!(s.shape(), Shape::Array(..))) =>
            {
                self.slice_method(name, referent, arguments)
            }
            _ => {
                let all = [&[self.read(&referent)?], arguments].concat();
                let operands: Vec<_> = all.iter().map(|value| self.num(value)).collect::<Flow<_>>()?;
                Ok(self.number_method(name, &operands))
            }
        }
    }

    fn conversion(&mut self, name: Name, to: Scalar, source: &Place) -> Flow<Num> {
        if name == "default" {
            return Ok(Num::new(to, self.b.constant(self.ty(to), 0)));
        }
        let source = self.read(source)?;
        match name {
            "to_bits" | "from_bits" => {
                self.num(&source).map(|from| Num::new(to, self.b.bitcast(self.ty(to), from.value)))
            }
            _ => self.cast_value(&source, to),
        }
    }

    fn expect(&mut self, fields: &[Place], message: &Val) -> Flow<Val> {
        let Val::Record(Form::Text(text), _) = self.owned(message)? else {
            return self.refuse("the message of `expect` must be a string literal in a kernel");
        };
        let is_some = self.read(&fields[0]).and_then(|tag| self.num(&tag))?.value;
        self.check(is_some, text);
        match self.read(&fields[1])? {
            Val::Unset => Err(Stop::Diverged),
            payload => Ok(payload),
        }
    }

    fn number_method(&mut self, name: Name, x: &[Num]) -> Val {
        let a = x[0];
        let overflowing = |lower: &mut Self, op| {
            let (result, overflowed) = lower.overflowing(op, a, x[1]);
            Val::record(Form::Tuple, [result.into(), Val::bool(overflowed)])
        };
        let unary = |lower: &mut Self, op| lower.in_float(x, |lower, x| lower.b.unary(op, x[0]));
        let binary = |lower: &mut Self, op| lower.in_float(x, |lower, x| lower.b.binary(op, x[0], x[1]));
        Val::from(match name {
            "overflowing_add" => return overflowing(self, BinOp::Add),
            "overflowing_sub" => return overflowing(self, BinOp::Sub),
            "overflowing_mul" => return overflowing(self, BinOp::Mul),
            "is_nan" | "is_unordered" => {
                let wide = self.widen_half(a).value;
                return Val::bool(if a.scalar.is_float() {
                    self.b.unary(UnOp::IsNan, wide)
                } else {
                    self.b.bool(false)
                });
            }
            "type_bits" => Num::new(Scalar::U32, self.b.u32(self.bits(a.scalar))),
            "count_ones" => self.count_bits(UnOp::CountOnes, a),
            "leading_zeros" => self.count_bits(UnOp::LeadingZeros, a),
            "reverse_bits" => self.count_bits(UnOp::ReverseBits, a),
            "mul_high" => binary(self, BinOp::MulHigh),
            "min" => binary(self, BinOp::Min),
            "max" => binary(self, BinOp::Max),
            "abs" => unary(self, UnOp::Abs),
            "sqrt" => unary(self, UnOp::Sqrt),
            "floor" => unary(self, UnOp::Floor),
            "ceil" => unary(self, UnOp::Ceil),
            "trunc" => unary(self, UnOp::Trunc),
            "round_ties_even" => unary(self, UnOp::RoundEven),
            "mul_add" => self.in_float(x, |lower, x| lower.b.op(lower.b.ty(x[0]), Op::Fma(x[0], x[1], x[2]))),
            _ => self.math(name, x),
        })
    }

    fn slice_method(&mut self, name: Name, place: Place, arguments: &[Val]) -> Flow<Val> {
        let mutable = name.ends_with("_mut");
        let place = if mutable { Place::Stored(self.writable(place)?) } else { place };
        match (name.trim_end_matches("_mut"), arguments) {
            ("len", _) => Ok(Val::usize(self.sequence(place)?.len)),
            ("iter", _) => self.elements(place, mutable),
            ("get", [index]) => {
                let (element, found) = self.index(place, index, Bounds::Ask)?;
                Ok(Val::option(found, self.borrow(element, mutable)?))
            }
            ("get_unchecked", [index]) => {
                self.index(place, index, Bounds::Trust).and_then(|(element, _)| self.borrow(element, mutable))
            }
            ("map", [change]) => {
                let (array, change) = (self.read(&place)?, Place::Stored(self.spill(change)?));
                Ok(Val::Array(
                    array
                        .parts()
                        .iter()
                        .map(|item| self.invoke(change.clone(), vec![item.clone()]))
                        .collect::<Flow<_>>()?,
                ))
            }
            (kind @ ("windows" | "chunks" | "chunks_exact"), [size]) => {
                let adaptor = if kind == "windows" {
                    Adaptor::Windows
                } else {
                    Adaptor::Chunks { exact: kind == "chunks_exact" }
                };
                let fields = vec![
                    Val::reference(self.sequence(place)?.place()),
                    self.positive(size, "the size of a chunk or window is zero")?,
                ];
                Ok(self.adaptor(adaptor, fields))
            }
            _ => self.refuse(format!("`{name}` cannot be used on a slice in a kernel")),
        }
    }

    fn atomic(&mut self, name: Name, cell: &Cell, stored: &Stored, arguments: &[Val]) -> Flow<Val> {
        let (ty, access) = (self.ty(cell.scalar), self.access(cell, stored));
        let operands: Vec<_> =
            arguments.iter().map(|value| Ok(self.num(value)?.value)).collect::<Flow<_>>()?;
        let zero = self.b.constant(ty, 0);
        let operand = operands.last().copied().unwrap_or(zero);
        let (op, operand) = match name {
            "load" => (AtomicOp::Load, operand),
            "store" => (AtomicOp::Store, operand),
            "swap" => (AtomicOp::Swap, operand),
            "compare_and_swap" => (AtomicOp::CompareSwap(operands[0]), operand),
            "fetch_add" => (AtomicOp::Add, operand),
            "fetch_sub" if ty.is_float() => (AtomicOp::Add, self.b.unary(UnOp::Neg, operand)),
            "fetch_sub" => (AtomicOp::Add, self.b.binary(BinOp::Sub, zero, operand)),
            "fetch_min" => (AtomicOp::Min, operand),
            "fetch_max" => (AtomicOp::Max, operand),
            "fetch_and" => (AtomicOp::And, operand),
            "fetch_or" => (AtomicOp::Or, operand),
            _ => (AtomicOp::Xor, operand),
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

    /// A free function, named with its module.
    pub(super) fn intrinsic(&mut self, name: Name, result: Option<Type>, arguments: &[Val]) -> Flow<Val> {
        match (name, arguments) {
            ("std::swap", [Val::Ref(a), Val::Ref(b)]) => {
                let (first, second) = (self.read(a)?, self.read(b)?);
                self.write(a, &second)?;
                self.write(b, &first).map(|()| Val::unit())
            }
            ("std::replace", [Val::Ref(place), value]) => {
                let old = self.read(place)?;
                self.write(place, value).map(|()| old)
            }
            ("std::zip", [a, b]) => self.adapt("zip", a.clone(), Some(b)),
            ("std::number", [item]) => self.owned(item),
            ("std::ends", [range]) => {
                let range = self.owned(range)?;
                Ok(Val::record(Form::Tuple, self.inclusive_ends(range.parts())?))
            }
            ("words::map_words", [value, function]) => self.map_words(value, function),
            ("math::multiply_add", [a, b, c]) => {
                let operands = [self.num(a)?, self.num(b)?, self.num(c)?];
                Ok(self.number_method("mul_add", &operands))
            }
            (_, [x]) if name.starts_with("fast::") => self.num(x).map(|x| self.math(name, &[x]).into()),
            _ if name.starts_with("gradient::") => self.on_gradients(name, result, arguments),
            _ if name.starts_with("ptx::") || name.starts_with("fragment::") => {
                self.in_target(name, arguments)
            }
            _ => self.geometry(name, result, arguments),
        }
    }
}
