//! Gradients of device functions, and arithmetic on gradients of any type.
//!
//! A value's gradient has its type, with a slope in place of each float and zero elsewhere.

use super::call::FunctionValue;
use super::value::{Num, Val};
use super::{Flow, Lower, Stop, reached};
use crate::ir::{BinOp, Ty, Value};
use crate::lang::types::{Scalar, Type};
use crate::passes::tangents::{self, plus, times};

fn floats(value: &Val) -> Vec<Num> {
    match value {
        Val::Num(num) if num.scalar.is_float() => vec![*num],
        _ => value.parts().iter().flat_map(floats).collect(),
    }
}

impl Lower<'_> {
    /// Calls `function` as [pulled back](crate::lang::device_fn::Erased::pulled_back) by `pulls`.
    pub(super) fn pull_back(
        &mut self,
        function: &FunctionValue,
        pulls: &[u8],
        mut arguments: Vec<Val>,
    ) -> Flow<Val> {
        let Some((&which, earlier)) = pulls.split_last() else {
            return self.call(function.name, function.callee, arguments, &function.captured);
        };
        let seeds = floats(&arguments.pop().unwrap_or(Val::Unset));
        let (argument, mark, mut inputs) = (arguments[usize::from(which)].clone(), self.b.begin(), vec![]);
        // Stand-ins keep the argument apart from constants, and from other arguments that have its value.
        arguments[usize::from(which)] = argument.map_numbers(&mut |num| match num.scalar.is_float() {
            true => inputs.push_mut([self.b.result(self.b.ty(num.value)), num.value])[0],
            false => num.value,
        });
        let result = reached(self.pull_back(function, earlier, arguments))?;
        let (body, outputs) = (self.b.end(mark), result.as_ref().map(floats).unwrap_or_default());
        let outputs =
            tangents::write(self.b, &body, &inputs, &Vec::from_iter(outputs.iter().map(|num| num.value)))?;
        let (_, mut direction) = (result.ok_or(Stop::Diverged)?, 0..);
        Ok(argument.map_numbers(&mut |num| match num.scalar.is_float().then(|| direction.next()).flatten() {
            Some(k) => self.weighted(
                num.scalar,
                seeds.iter().zip(&outputs).map(|(&seed, (_, slopes))| (seed, slopes[k])),
            ),
            None => self.b.constant(self.b.ty(num.value), 0),
        }))
    }

    /// The sum of each seed times its slope.
    fn weighted(&mut self, scalar: Scalar, terms: impl Iterator<Item = (Num, Value)>) -> Value {
        let terms = Vec::from_iter(terms.filter(|&(_, slope)| self.b.kernel.constant(slope) != Some(0)));
        // Widening a half and rounding it again would hide that the seed only passes through.
        if let [(seed, slope)] = terms[..]
            && seed.scalar == scalar
            && slope == self.b.float(self.b.ty(slope), 1.0)
        {
            return seed.value;
        }
        let ty = if scalar == Scalar::F64 { Ty::F64 } else { Ty::F32 };
        let sum = terms.into_iter().fold(self.b.constant(ty, 0), |sum, (seed, slope)| {
            let seed = self.widen_half(seed).value;
            let term = times(self.b, seed, slope);
            let term = self.b.convert(ty, term);
            plus(self.b, sum, term)
        });
        self.narrow_half(scalar, sum).value
    }

    /// The built-ins of [`Erased`](crate::lang::device_fn::Erased).
    pub(super) fn on_gradients(&mut self, name: &str, result: Option<Type>, arguments: &[Val]) -> Flow<Val> {
        match (name, result, arguments) {
            ("gradient::add", _, [first, second]) => {
                let mut others = floats(second).into_iter();
                Ok(first.map_numbers(
                    &mut |num| match num.scalar.is_float().then(|| others.next()).flatten() {
                        Some(other) => self.in_float(&[num, other], |lower, x| lower.b.add(x[0], x[1])).value,
                        None => self.b.constant(self.b.ty(num.value), 0),
                    },
                ))
            }
            ("gradient::float", Some(Type::Scalar(to)), [element, which]) => {
                let (which, mut chosen) = (self.num(which)?.value, self.b.constant(self.ty(to), 0));
                for (k, num) in floats(element).into_iter().enumerate() {
                    let (is_it, value) = (self.b.with(BinOp::Eq, which, k as u64), self.cast(num, to).value);
                    chosen = self.b.select(is_it, value, chosen);
                }
                Ok(Num::new(to, chosen).into())
            }
            (_, ty, _) => self.decode(&ty.unwrap_or(Type::Tuple(&[])), &[]),
        }
    }
}
