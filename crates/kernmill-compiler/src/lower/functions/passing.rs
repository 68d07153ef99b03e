//! How arguments get to a function of the IR, which takes only scalars.
//!
//! ```text
//! fn step(x: f32, state: &mut State, table: &[f32]) -> f32      fn step(x, state.0, state.1) -> (result, state.0, state.1)
//! ```
//!
//! Scalars are passed by value. A small local behind a `&mut` is copied in and out, which Rust's rule of exclusive access
//! makes exact. Any other reference is compiled into the function, which is thus specialised to each memory that it is
//! called on.

use std::rc::Rc;

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::enums::Definition;
use kernmill_lang::abi::types::Scalar;

use crate::ir::{Kernel, Op, Space, Ty, Value};
use crate::lower::Flow;
use crate::lower::scalar::{Num, ir_type};
use crate::lower::storage::{Address, PlaceBuilder, Region, RegionKind};
use crate::lower::value::{EnumValue, Place, RecordKind, Rvalue};

/// The most scalars of a local that is copied in and out.
const MOST_COPIED: usize = 32;

/// How an argument, or a part of one, gets to the function. Calls that pass theirs in equal ways can share it.
pub enum Passed {
    Scalar(Scalar),
    Record(RecordKind, Vec<Passed>),
    Array(Vec<Passed>),
    /// Its tag, and the payloads that it may have.
    Enum(&'static Definition, Vec<Option<Passed>>),
    /// A shared reference, as the value that it refers to.
    Borrowed(Box<Passed>),
    /// A reference to a local, as its value, which also comes back.
    Copied(Box<Passed>),
    /// A reference into a memory. Each of its [parts](Address::parts) is compiled in as this operation, or else is passed.
    Pointer(Address, Vec<Option<Op>>),
    /// A long array of constants, which is compiled in. The second field has its numbers.
    Table(Rvalue, Vec<(Scalar, Op)>),
}

impl PartialEq for Passed {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => a == b,
            (Self::Record(kind, a), Self::Record(other, b)) => is_same_kind(kind, other) && a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Enum(definition, a), Self::Enum(other, b)) => {
                definition.variants == other.variants && a == b
            }
            (Self::Borrowed(a), Self::Borrowed(b)) | (Self::Copied(a), Self::Copied(b)) => a == b,
            (Self::Pointer(target, a), Self::Pointer(other, b)) => {
                Rc::ptr_eq(&target.region, &other.region) && target.is_sliced == other.is_sliced && a == b
            }
            (Self::Table(_, a), Self::Table(_, b)) => a == b,
            _ => false,
        }
    }
}

fn is_same_kind(a: &RecordKind, b: &RecordKind) -> bool {
    match (a, b) {
        (RecordKind::Struct(a), RecordKind::Struct(b)) => {
            a.name.impls.type_id == b.name.impls.type_id
                && a.name.written == b.name.written
                && a.fields == b.fields
        }
        (RecordKind::Closure(a), RecordKind::Closure(b)) => {
            Rc::ptr_eq(&a.closure, &b.closure)
                && a.blamed.map(std::ptr::from_ref) == b.blamed.map(std::ptr::from_ref)
        }
        (RecordKind::Function(a), RecordKind::Function(b)) => match (a.callee, b.callee) {
            (Callee::Function(a), Callee::Function(b)) => std::ptr::fn_addr_eq(a, b),
            (Callee::Intrinsic(a, None), Callee::Intrinsic(b, None)) => a == b,
            _ => false,
        },
        _ => a.agrees_with(b),
    }
}

/// False for a function that holds values apart from its fields.
fn can_be_passed(kind: &RecordKind) -> bool {
    match kind {
        RecordKind::Closure(code) => code.captured.is_empty(),
        RecordKind::Function(function) => {
            function.is_plain() && !matches!(function.callee, Callee::Intrinsic(_, Some(_)))
        }
        _ => true,
    }
}

/// The caller's side, which takes the arguments apart.
pub struct Outgoing {
    pub scalars: Vec<Value>,
    /// The locals that the call's results must be copied back to.
    pub copied: Vec<Address>,
    /// So many of the kernel's first values are in scope in every function.
    global_values: usize,
}

impl Outgoing {
    pub fn new(global_values: usize) -> Self {
        Self { scalars: vec![], copied: vec![], global_values }
    }

    /// `None` if one of them cannot be passed.
    pub fn pass_all(&mut self, places: &mut PlaceBuilder, values: &[Rvalue]) -> Flow<Option<Vec<Passed>>> {
        values.iter().map(|value| self.pass(places, value)).collect()
    }

    fn pass(&mut self, places: &mut PlaceBuilder, value: &Rvalue) -> Flow<Option<Passed>> {
        let kernel = places.kernel();
        Ok(match value {
            Rvalue::Num(num) => {
                self.scalars.push(num.value);
                Some(Passed::Scalar(num.scalar))
            }
            Rvalue::Array(items) if items.len() > MOST_COPIED && value.is_constant(kernel) => {
                let numbers = value.numbers().into_iter().map(|num| (num.scalar, kernel[num.value].op));
                Some(Passed::Table(value.clone(), numbers.collect()))
            }
            Rvalue::Array(items) => self.pass_all(places, items)?.map(Passed::Array),
            Rvalue::Record(kind, _) if !can_be_passed(kind) => None,
            Rvalue::Record(kind, fields) => {
                self.pass_all(places, fields)?.map(|fields| Passed::Record(kind.clone(), fields))
            }
            Rvalue::Enum(own) => self.pass_enum(places, own)?,
            Rvalue::Ref(place) => match &**place {
                Place::Fixed(referent) => {
                    self.pass(places, referent)?.map(|referent| Passed::Borrowed(Box::new(referent)))
                }
                // What a closure borrows is followed through the caller's own statements.
                Place::Stored(address) if places.loans.has_lent(address) => None,
                Place::Stored(address) => self.pass_reference(places, address)?,
                Place::OneOf(_) => None,
            },
        })
    }

    fn pass_enum(&mut self, places: &mut PlaceBuilder, own: &EnumValue) -> Flow<Option<Passed>> {
        self.scalars.push(own.tag.value);
        let mut payloads = vec![];
        for payload in &own.payloads {
            let passed = payload.as_ref().map(|payload| self.pass(places, payload)).transpose()?;
            if let Some(None) = passed {
                return Ok(None);
            }
            payloads.push(passed.flatten());
        }
        Ok(Some(Passed::Enum(own.definition, payloads)))
    }

    fn pass_reference(&mut self, places: &mut PlaceBuilder, address: &Address) -> Flow<Option<Passed>> {
        let is_small =
            own_scalars(places.kernel(), &address.region).is_some_and(|count| count <= MOST_COPIED);
        if is_small && !address.is_sliced {
            let value = places.load(address)?;
            let passed = self.pass(places, &value)?;
            self.copied.push(address.clone());
            return Ok(passed.map(|value| Passed::Copied(Box::new(value))));
        }
        // Then its layout is final, and a function can reach all of it.
        let is_all_in_memory = address.region.all(&|kind| {
            !matches!(kind, RegionKind::Vacant { .. } | RegionKind::Var(..) | RegionKind::Pointer(..))
        });
        if !is_all_in_memory {
            return Ok(None);
        }
        let mut address = address.clone().with_window(places.b());
        let guard = address.indices.len();
        let is_whole = !address.is_sliced;
        let mut parts = vec![];
        for (k, &mut part) in address.parts().enumerate() {
            let op = places.kernel()[part].op;
            let is_everywhere = op.is_global() || part.index() < self.global_values;
            // A constant guard is compiled in, and so is the length of a whole array, for the sake of the proofs.
            let is_compiled_in = is_everywhere && (k == guard || k > guard && is_whole);
            if !is_compiled_in {
                self.scalars.push(part);
            }
            parts.push(is_compiled_in.then_some(op));
        }
        Ok(Some(Passed::Pointer(address, parts)))
    }
}

/// How many scalars `region` has, if they are all the thread's own.
fn own_scalars(kernel: &Kernel, region: &Region) -> Option<usize> {
    match region.kind() {
        RegionKind::Vacant { .. } => Some(0),
        RegionKind::Var(..) => Some(1),
        RegionKind::Cell(cell) => (kernel[cell.memory].space == Space::Private).then_some(1),
        RegionKind::Record(_, parts) | RegionKind::Enum(_, parts) => {
            parts.iter().map(|part| own_scalars(kernel, part)).sum()
        }
        RegionKind::Array { len, item } => own_scalars(kernel, &item).map(|count| count * len),
        RegionKind::Borrowed(_) | RegionKind::Pointer(..) => None,
    }
}

/// The function's side, which puts the arguments together again in the order in which they were taken apart.
#[derive(Default)]
pub struct Incoming {
    pub parameters: Vec<Value>,
    /// The function's own copies of the caller's locals.
    pub copied: Vec<Address>,
}

impl Incoming {
    pub fn receive_all(&mut self, places: &mut PlaceBuilder, passed: &[Passed]) -> Flow<Vec<Rvalue>> {
        passed.iter().map(|part| self.receive(places, part)).collect()
    }

    fn parameter(&mut self, places: &mut PlaceBuilder, ty: Ty) -> Value {
        *self.parameters.push_mut(places.b().result(ty))
    }

    fn receive(&mut self, places: &mut PlaceBuilder, passed: &Passed) -> Flow<Rvalue> {
        Ok(match passed {
            Passed::Scalar(scalar) => Num::new(*scalar, self.parameter(places, ir_type(*scalar))).into(),
            Passed::Record(kind, fields) => Rvalue::record(kind.clone(), self.receive_all(places, fields)?),
            Passed::Array(items) => Rvalue::Array(self.receive_all(places, items)?.into()),
            Passed::Enum(definition, payloads) => {
                let tag = Num::new(definition.tag, self.parameter(places, ir_type(definition.tag)));
                let receive = |payload: &Option<Passed>| {
                    payload.as_ref().map(|own| self.receive(places, own)).transpose()
                };
                EnumValue { definition, tag, payloads: payloads.iter().map(receive).collect::<Flow<_>>()? }
                    .into()
            }
            Passed::Borrowed(referent) => self.receive(places, referent)?.borrowed(),
            Passed::Copied(value) => {
                let local = self.receive(places, value).and_then(|value| places.spill(&value))?;
                Rvalue::reference(Place::Stored(self.copied.push_mut(local).clone()))
            }
            Passed::Pointer(address, compiled_in) => {
                let mut own = address.clone();
                for (part, _) in own.parts().zip(compiled_in).filter(|(_, op)| op.is_none()) {
                    let ty = places.b().ty(*part);
                    *part = self.parameter(places, ty);
                }
                Rvalue::reference(Place::Stored(own))
            }
            Passed::Table(value, _) => value.clone(),
        })
    }
}
