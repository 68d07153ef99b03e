//! A kernel's own parameters, which are read from the launch's [arguments](crate::arguments).

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::Named;

use super::intrinsics::with_tensor_maps_in_place;
use super::scalar::ir_type;
use super::storage::PlaceBuilder;
use super::value::{FunctionValue, RecordKind, Rvalue};
use super::{Flow, data};
use crate::arguments::{LaunchArguments, LaunchParameter, ParameterKind};
use crate::hir::StructName;
use crate::ir::{IndirectCounts, IrBuilder, MemoryId, Space, Ty};
use crate::resolve::unsupported;

pub fn lower(places: &mut PlaceBuilder, arguments: &LaunchArguments) -> Flow<Vec<Rvalue>> {
    let mut values: Vec<(&str, Rvalue)> = vec![];
    let mut steps = vec![];
    for &LaunchParameter { name, mut word, kind } in &arguments.parameters {
        let value = match kind {
            ParameterKind::Value(ty) => {
                let value = read(places, ty, &mut word)?;
                with_tensor_maps_in_place(places.b(), &value)
            }
            ParameterKind::Constant(ty) => {
                unsupported::validate_type(ty).or_else(|reason| places.refuse(reason))?;
                data::decode(&mut places.scalars, ty, &arguments.words[word..])
            }
            ParameterKind::Known(value) => Rvalue::record(RecordKind::Known(value), []),
            ParameterKind::Buffer { element, writable, rank } => {
                let elements = buffer(places, element, writable, word)?;
                match rank {
                    None => elements,
                    Some(rank) => {
                        // The shape follows the address and the length.
                        let shape =
                            read(places, &Type::Array(&Type::Scalar(Scalar::Usize), rank), &mut (word + 4))?;
                        Rvalue::record(RecordKind::View, [elements, shape])
                    }
                }
            }
            ParameterKind::Function(named) => function(places, named, word)?,
            ParameterKind::Step { function: named, operands, last } => {
                steps.push((function(places, named, word)?, operands));
                if !last {
                    continue;
                }
                FunctionValue { steps: std::mem::take(&mut steps), ..FunctionValue::plain(named.callee) }
                    .into()
            }
            ParameterKind::Struct { name: own, fields, impls } => {
                let impls = impls();
                if impls.derefs {
                    return places.refuse(unsupported::has_deref(own));
                }
                let fields = values.drain(values.len() - fields..).map(|(name, value)| (name.into(), value));
                Rvalue::structure(StructName { own, written: None, impls }, fields.collect())
            }
            ParameterKind::Reference => values.pop().expect("it follows its referent").1.borrowed(),
            ParameterKind::Counts(len) => {
                let b = places.b();
                b.kernel.indirect = Some(IndirectCounts { memory: bind(b, false, word), len });
                continue;
            }
        };
        values.push((name, value));
    }
    Ok(values.into_iter().map(|(_, value)| value).collect())
}

/// Reads a `ty` that starts at `word`, and moves past it.
fn read(places: &mut PlaceBuilder, ty: &Type, word: &mut usize) -> Flow<Rvalue> {
    unsupported::validate_type(ty).or_else(|reason| places.refuse(reason))?;
    let b = places.b();
    Ok(data::assemble(ty, &mut |scalar| {
        let start = std::mem::replace(word, *word + scalar.size().div_ceil(4));
        if scalar != Scalar::Bool {
            return b.param(ir_type(scalar), start);
        }
        let raw = b.param(Ty::U32, start);
        b.nonzero(raw)
    }))
}

/// The launch's next buffer, whose address is at `word`.
fn bind(b: &mut IrBuilder, writable: bool, word: usize) -> MemoryId {
    let binding = b.kernel.buffers;
    b.kernel.buffers += 1;
    b.memory(Space::Buffer { word: word as u32, binding, writable }, 0)
}

fn buffer(places: &mut PlaceBuilder, element: &Type, writable: bool, word: usize) -> Flow<Rvalue> {
    let b = places.b();
    let memory = bind(b, writable, word);
    let len = b.param(b.kernel.index_ty, word + 2);
    let len = b.to_usize(len);
    places.slice_of(element, memory, len)
}

/// Its words are the variables that it captured on the host.
fn function(places: &mut PlaceBuilder, named: Named, mut word: usize) -> Flow<Rvalue> {
    let mut captured = vec![];
    if let Callee::Function(describer) = named.callee {
        for capture in describer().captured {
            let value = read(places, &capture.ty, &mut word)?;
            let value = (0..capture.references).fold(value, |value, _| value.borrowed());
            captured.push(places.local(value, false)?);
        }
    }
    Ok(FunctionValue { captured, pulls: named.pulls, ..FunctionValue::plain(named.callee) }.into())
}
