//! Pullbacks of device functions, and arithmetic on cotangents of any type.
//!
//! A value's cotangent has one float for each of the value's own, and zero in place of anything else.

use kernmill_lang::abi::intrinsic::Cotangent;
use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::Pull;

use super::call::FunctionValue;
use super::value::{Form, Num, Val};
use super::{Flow, Lower, Stop, reached};
use crate::autodiff::{self, Tangent};
use crate::ir::{BinOp, Builder, Math, Ty, Value};

fn floats(value: &Val) -> Vec<Num> {
    match value {
        Val::Num(num) if num.scalar.is_float() => vec![*num],
        _ => value.parts().iter().flat_map(floats).collect(),
    }
}

fn sign_bit(num: Num) -> u64 {
    1 << (8 * num.scalar.size() - 1)
}

impl Lower<'_> {
    /// Calls `function` as [pulled back](kernmill_lang::device_fn::Erased::pulled_back) by `pulls`.
    pub(super) fn pull_back(
        &mut self,
        function: &FunctionValue,
        pulls: &[Pull],
        mut arguments: Vec<Val>,
    ) -> Flow<Val> {
        let Some((&pull, earlier)) = pulls.split_last() else {
            return self.call(function.callee, arguments, &function.captured);
        };
        let seed = arguments.pop().unwrap_or(Val::Unset);
        let argument = arguments[usize::from(pull.argument)].clone();
        self.validate_cotangent(&seed).and(self.validate_cotangent(&argument))?;
        let seeds = floats(&seed);
        let mark = self.b.begin();
        let mut inputs = vec![];
        // Stand-ins keep the argument apart from constants, and from other arguments that have its value.
        arguments[usize::from(pull.argument)] =
            argument.map_numbers(&mut |num| match num.scalar.is_float() {
                true => inputs.push_mut([self.b.result(self.b.ty(num.value)), num.value])[0],
                false => num.value,
            });
        let outer = std::mem::replace(&mut self.inlines_all, true);
        let result = reached(self.pull_back(function, earlier, arguments));
        self.inlines_all = outer;
        let result = result?;
        let body = self.b.end(mark);
        let outputs = Vec::from_iter(result.iter().flat_map(floats).map(|num| num.value));
        let tangents = autodiff::write(self.b, &body, &inputs, &outputs, super::scalar_function)?;
        result.ok_or(Stop::Diverged)?;

        let own = floats(&argument);
        let has_halves = own.iter().any(|num| num.scalar.is_half());
        let widest = if own.iter().any(|num| num.scalar == Scalar::F64) { Scalar::F64 } else { Scalar::F32 };
        let cotangents = Vec::from_iter(own.iter().enumerate().map(|(direction, num)| {
            let scalar = if has_halves { widest } else { num.scalar };
            let terms = seeds.iter().zip(&tangents).map(|(&seed, tangents)| (seed, tangents[direction]));
            Num::new(scalar, self.weighted(self.ty(scalar), terms, pull.is_marked))
        }));
        Ok(match argument {
            Val::Num(_) if has_halves => cotangents[0].into(),
            _ if has_halves => Val::Array(cotangents.into_iter().map(Val::from).collect()),
            _ => self.map_floats(&argument, &mut |_, k, _| cotangents[k].value),
        })
    }

    /// A cotangent's tags are all zero, so it has no place for the floats of other variants.
    fn validate_cotangent(&self, value: &Val) -> Flow<()> {
        if value.has(&|part| matches!(part, Val::Record(Form::Enum(_), _)) && !floats(part).is_empty()) {
            return self.refuse(
                "there is no gradient through an array of enums that hold floats: keep the floats in an array \
                 of their own",
            );
        }
        Ok(())
    }

    /// The sum of each seed times its tangent.
    fn weighted(&mut self, ty: Ty, terms: impl Iterator<Item = (Num, Tangent)>, is_marked: bool) -> Value {
        let terms = Vec::from_iter(terms.filter(|(_, tangent)| !tangent.is_none(self.b)));
        // The caller looks for a seed that only passes through, and then needs no step at all.
        if let [(seed, tangent)] = terms[..]
            && tangent.is_one(self.b)
            && self.b.ty(seed.value) == ty
        {
            return seed.value;
        }
        let mut sum = Tangent::none(self.b, ty);
        for (seed, tangent) in terms {
            let seed = self.widen_half(seed).value;
            let b = &mut *self.b;
            let seed = if is_marked { Tangent::from_marked(b, seed) } else { Tangent::live(b, seed) };
            let both = Tangent { is_live: b.and(seed.is_live, tangent.is_live), ..seed };
            // A seed is wider than its result where that has halves beside an `f64`.
            let derivative = b.convert(b.ty(seed.value), tangent.value);
            let term = both.times(b, derivative).converted(b, ty);
            sum = sum.plus(b, term);
        }
        if is_marked { sum.marked(self.b) } else { sum.value }
    }

    /// `value` with each float changed, given its number among the floats, and with zero for anything else.
    fn map_floats(&mut self, value: &Val, change: &mut dyn FnMut(&mut Self, usize, Num) -> Value) -> Val {
        let mut count = 0;
        value.map_numbers(&mut |num| {
            if !num.scalar.is_float() {
                return self.b.constant(self.b.ty(num.value), 0);
            }
            count += 1;
            change(self, count - 1, num)
        })
    }

    /// In the type of `num`.
    fn negative_zero(&mut self, num: Num) -> Value {
        self.b.constant(self.b.ty(num.value), sign_bit(num))
    }

    /// Whether any float of `element` has bits that pass `test`, which is also given the sign bit.
    fn any_float(&mut self, element: &Val, test: fn(&mut Builder, Value, u64) -> Value) -> Val {
        let none = self.b.bool(false);
        Val::bool(floats(element).into_iter().fold(none, |any, num| {
            let bits = self.b.bitcast(if num.scalar == Scalar::F64 { Ty::U64 } else { Ty::U32 }, num.value);
            let passes = test(self.b, bits, sign_bit(num));
            self.b.or(any, passes)
        }))
    }

    /// The built-ins of [`Erased`](kernmill_lang::device_fn::Erased).
    pub(super) fn on_cotangents(
        &mut self,
        function: Cotangent,
        result: Option<Type>,
        arguments: &[Val],
    ) -> Flow<Val> {
        let zeros = self.decode(&result.unwrap_or(Type::Tuple(&[])), &[])?;
        arguments.iter().chain([&zeros]).try_for_each(|value| self.validate_cotangent(value))?;
        Ok(match (function, &zeros, arguments) {
            (Cotangent::Add, _, [first, second]) => {
                let others = floats(second);
                self.map_floats(first, &mut |lower, k, num| {
                    lower.in_float(&[num, others[k]], |lower, x| lower.b.add(x[0], x[1])).value
                })
            }
            (Cotangent::Float, &Val::Num(mut chosen), [element, which]) => {
                let which = self.num(which)?.value;
                for (k, num) in floats(element).into_iter().enumerate() {
                    let is_it = self.b.with(BinOp::Eq, which, k as u64);
                    let value = self.cast(num, chosen.scalar).value;
                    chosen.value = self.b.select(is_it, value, chosen.value);
                }
                chosen.into()
            }
            (Cotangent::Convert, _, [element]) => {
                let given = floats(element);
                self.map_floats(&zeros, &mut |lower, k, num| {
                    lower.cast(given[k % given.len()], num.scalar).value
                })
            }
            (Cotangent::LeftOut, ..) => {
                self.map_floats(&zeros, &mut |lower, _, num| lower.negative_zero(num))
            }
            (Cotangent::Keep, _, [element, is_kept]) => {
                let is_kept = self.num(is_kept)?.value;
                self.map_floats(element, &mut |lower, _, num| {
                    let mark = lower.negative_zero(num);
                    lower.b.select(is_kept, num.value, mark)
                })
            }
            (Cotangent::UnsignedZeros, _, [element]) => {
                self.map_floats(element, &mut |lower, _, num| lower.math(Math::UnsignedZero, &[num]).value)
            }
            (Cotangent::IsKept, _, [element]) => self.any_float(element, |b, bits, sign| {
                let difference = b.with(BinOp::Xor, bits, sign);
                b.nonzero(difference)
            }),
            (Cotangent::IsNonzero, _, [element]) => self.any_float(element, |b, bits, sign| {
                let magnitude = b.with(BinOp::And, bits, sign - 1);
                b.nonzero(magnitude)
            }),
            (Cotangent::Zero, ..) => zeros,
            _ => unreachable!("{function:?} has other arguments"),
        })
    }
}
