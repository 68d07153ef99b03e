//! A kernel's own parameters.

use std::rc::Rc;

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::Named;

use super::call::FunctionValue;
use super::storage::{Shape, Stored, laid_out, slot};
use super::value::{Form, Place, Val};
use super::{Flow, Lower};
use crate::arguments::{Arguments, Parameter, ParameterKind};
use crate::ir::{MemoryId, Space, Ty, Value};

impl Lower<'_> {
    pub(super) fn parameters(&mut self, arguments: &Arguments) -> Flow<Vec<Val>> {
        let (mut values, mut steps) = (vec![], vec![]);
        for parameter in &arguments.parameters {
            let value = self.parameter(parameter, &arguments.words)?;
            let ParameterKind::Step { function: Named { callee, pulls }, operands, last } = parameter.kind
            else {
                values.push(value);
                continue;
            };
            steps.push((value, operands));
            if last {
                let chain =
                    FunctionValue { callee, captured: vec![], pulls, steps: std::mem::take(&mut steps) };
                values.push(Val::record(Form::Function(Rc::new(chain)), []));
            }
        }
        Ok(values)
    }

    fn parameter(&mut self, &Parameter { mut word, kind, .. }: &Parameter, words: &[u32]) -> Flow<Val> {
        match kind {
            ParameterKind::Value(ty) => {
                self.argument(ty, &mut word).map(|value| self.with_maps_in_place(value))
            }
            ParameterKind::Constant(ty) => self.decode(ty, &words[word..]),
            ParameterKind::Buffer { element, writable, rank } => {
                let binding = self.b.kernel.buffers;
                self.b.kernel.buffers += 1;
                let memory = self.b.memory(Space::Buffer { word: word as u32, binding, writable }, 0);
                let len = self.b.param(self.b.kernel.index_ty, word + 2);
                let len = self.b.to_usize(len);
                let elements = self.slice_of(element, memory, len)?;
                let Some(rank) = rank else { return Ok(elements) };
                word += 4;
                let shape = self.argument(&Type::Array(&Type::Scalar(Scalar::Usize), rank), &mut word)?;
                Ok(Val::record(Form::View, [elements, shape]))
            }
            ParameterKind::Function(function) | ParameterKind::Step { function, .. } => {
                let Named { callee, pulls } = function;
                let types =
                    if let Callee::Function(describe) = callee { describe().captured } else { vec![] };
                let mut captured = vec![];
                for (ty, references) in types {
                    let mut value = self.argument(&ty, &mut word)?;
                    value = (0..references).fold(value, |value, _| Val::reference(Place::Fixed(value)));
                    captured.push(self.local(value, false)?);
                }
                Ok(Val::record(
                    Form::Function(Rc::new(FunctionValue { callee, captured, pulls, steps: vec![] })),
                    [],
                ))
            }
        }
    }

    /// A reference to `len` elements that fill `memory`.
    pub(super) fn slice_of(&mut self, element: &Type, memory: MemoryId, len: Value) -> Flow<Val> {
        self.validate_type(element)?;
        let whole = self.whole(slot(Shape::Array(0, laid_out(element, memory, 0, &[element.size()]))));
        Ok(Val::reference(Place::Stored(Stored {
            window: Some([self.b.usize(0), len]),
            sliced: true,
            ..whole
        })))
    }

    fn argument(&mut self, ty: &Type, next: &mut usize) -> Flow<Val> {
        self.assemble(ty, &mut |lower, scalar| {
            let word = std::mem::replace(next, *next + scalar.size().div_ceil(4));
            if scalar == Scalar::Bool {
                let raw = lower.b.param(Ty::U32, word);
                return Ok(lower.b.nonzero(raw));
            }
            Ok(lower.b.param(lower.ty(scalar), word))
        })
    }
}
