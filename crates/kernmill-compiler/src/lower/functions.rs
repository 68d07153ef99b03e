//! Real calls: which functions get a body of their own in the IR, and how their arguments are passed.
//!
//! Lowering starts by inlining everything but `#[inline(never)]`, and counts. Once the copies of one large function add
//! up to too much, it starts again with that function *outlined*.
//!
//! ```text
//! fn step(x: f32, state: &mut State, table: &[f32]) -> f32      fn step(x, state.0, state.1) -> (result, state.0, state.1)
//! ```
//!
//! Scalars are passed by value. A small local behind a `&mut` is copied in and out, which Rust's rule of exclusive access
//! makes exact. Any other reference is compiled into the function, so there is one *instance* for each memory that it is
//! called on. A call that cannot be passed like this is inlined, and so is a function that has barriers or inline PTX.

use std::fmt::Write;
use std::rc::Rc;

use kernmill_lang::abi::description::{Callee, Describer};
use kernmill_lang::abi::tree::Inlining;
use rustc_hash::{FxHashMap, FxHashSet};

use super::call::Frame;
use super::storage::{Shape, Slot, Stored};
use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{self, Body, Call, Function, FunctionId, Op, Position, Space, Stmt, Value};

/// A smaller function is always inlined. Sizes are counted in values.
const LARGE: usize = 300;
/// The most that a large function's second and later copies may add up to.
const MOST_REPEATED: usize = 2000;
/// What a function of `math` counts for, since it is expanded later.
const MATH_SIZE: usize = 30;
/// The most scalars that go to a function, and that come back.
const MOST_SCALARS: usize = 96;
/// The most scalars of a local that is copied in and out.
const MOST_COPIED: usize = 32;

/// Functions are known by the addresses of their describers.
pub type Outlined = FxHashSet<usize>;

#[derive(Default)]
pub struct Functions {
    pub outlined: Outlined,
    /// `outlined` has grown, and lowering is on its way out.
    pub must_restart: bool,
    /// How many values the kernel's own parameters made. They are in scope in every function.
    pub parameter_values: usize,
    /// The same for statements. The definitions go after those.
    pub parameter_statements: usize,
    pub definitions: Body,
    /// Those whose bodies turned out to need inlining.
    unsuitable: Outlined,
    copies: FxHashMap<usize, Copies>,
    instances: FxHashMap<String, Instance>,
}

#[derive(Default)]
struct Copies {
    first_caller: Option<&'static Position>,
    /// The size of all but the first.
    repeated: usize,
}

#[derive(Clone)]
struct Instance {
    id: FunctionId,
    /// The result and then each copied local, with the function's own values in them.
    outputs: Val,
    /// Its key has the addresses of what these refer to, so they must stay taken.
    _arguments: Rc<[Val]>,
}

/// How an argument, or a part of one, gets to the function.
enum Passed {
    Scalar(Num),
    Record(Form, Vec<Passed>),
    Array(Vec<Passed>),
    /// A shared reference, as the value that it refers to.
    Borrowed(Box<Passed>),
    /// A reference to a local, as its value, which also comes back.
    Copied(Box<Passed>),
    /// A reference into a memory, of which only these parts vary.
    Pointer(Stored, Vec<usize>),
    CompiledIn(Val),
}

/// What one call passes.
#[derive(Default)]
struct Passing {
    /// Calls with equal keys can share an instance.
    key: String,
    scalars: Vec<Value>,
    copied: Vec<Stored>,
}

impl Lower<'_> {
    pub(super) fn call_function(
        &mut self,
        function: Describer,
        frame: Frame,
        arguments: Vec<Val>,
    ) -> Flow<Val> {
        let tree = frame.description.function;
        let address = function as usize;
        let may_outline = tree.inlining != Inlining::Always
            && !self.inlines_all
            && frame.captured.is_empty()
            && !self.functions.unsuitable.contains(&address);
        if !may_outline {
            return self.enter(frame, tree.parameters, arguments);
        }
        if tree.inlining == Inlining::Never || self.functions.outlined.contains(&address) {
            return match self.real_call(address, frame.clone(), &arguments)? {
                Some(result) => Ok(result),
                None => self.enter(frame, tree.parameters, arguments),
            };
        }
        let (first_value, unrolled_loops) = (self.b.kernel.values.len(), self.unrolled_loops);
        let result = self.enter(frame, tree.parameters, arguments)?;
        // A loop is unrolled to make its arguments constants, and std's twins have their callers' lines.
        if self.unrolled_loops == unrolled_loops
            && !tree.track_caller
            && self.is_too_often(address, first_value)
        {
            self.functions.outlined.insert(address);
            self.functions.must_restart = true;
            return self.refuse("lowering starts again");
        }
        Ok(result)
    }

    /// Counts a copy of a function, whose values start at `first_value`.
    fn is_too_often(&mut self, function: usize, first_value: usize) -> bool {
        let values = &self.b.kernel.values[first_value..];
        let size: usize =
            values.iter().map(|def| if let Op::Math(..) = def.op { MATH_SIZE } else { 1 }).sum();
        if size < LARGE {
            return false;
        }
        let copies = self.functions.copies.entry(function).or_default();
        // One call may be lowered several times, as for the elements that one thread of a fused kernel takes. Calls are told
        // apart by address, since those that a macro writes may all have one line and column.
        if !std::ptr::eq(*copies.first_caller.get_or_insert(self.call_site), self.call_site) {
            copies.repeated += size;
        }
        copies.repeated > MOST_REPEATED
    }

    /// `None` if the call must be inlined after all.
    fn real_call(&mut self, function: usize, frame: Frame, arguments: &[Val]) -> Flow<Option<Val>> {
        let pinned = frame.pinned.map(std::ptr::from_ref);
        let key = format!("{function} {pinned:?} {} {}", self.is_array_step, self.pins);
        let mut passing = Passing { key, ..Passing::default() };
        let Some(passed) =
            self.pass_all(arguments, &mut passing)?.filter(|_| passing.scalars.len() <= MOST_SCALARS)
        else {
            return Ok(None);
        };
        if !self.functions.instances.contains_key(&passing.key) {
            let Some((id, outputs)) = self.define(frame, &passed)? else {
                self.functions.unsuitable.insert(function);
                return Ok(None);
            };
            let instance = Instance { id, outputs, _arguments: arguments.into() };
            self.functions.instances.insert(passing.key.clone(), instance);
        }
        let Instance { id, outputs, .. } = self.functions.instances[&passing.key].clone();
        let mut results = vec![];
        let outputs = outputs.map_numbers(&mut |num| *results.push_mut(self.b.result(self.b.ty(num.value))));
        self.b.push(Stmt::Call(Box::new(Call { function: id, arguments: passing.scalars, results })));
        for (local, value) in passing.copied.iter().zip(&outputs.parts()[1..]) {
            self.store(local, value)?;
        }
        Ok(Some(outputs.parts()[0].clone()))
    }

    fn pass_all(&mut self, values: &[Val], passing: &mut Passing) -> Flow<Option<Vec<Passed>>> {
        passing.key.push('(');
        let passed = values.iter().map(|value| self.pass(value, passing)).collect();
        passing.key.push(')');
        passed
    }

    fn pass(&mut self, value: &Val, passing: &mut Passing) -> Flow<Option<Passed>> {
        let key = &mut passing.key;
        Ok(match value {
            Val::Unset => {
                key.push('_');
                Some(Passed::CompiledIn(Val::Unset))
            }
            Val::Num(num) => {
                _ = write!(key, "{:?},", num.scalar);
                passing.scalars.push(num.value);
                Some(Passed::Scalar(*num))
            }
            Val::Array(items) if items.len() > MOST_COPIED && self.is_constant(value) => {
                value.map_numbers(&mut |num| {
                    _ = write!(key, "{:?} {:?},", num.scalar, self.b.kernel.constant(num.value));
                    num.value
                });
                Some(Passed::CompiledIn(value.clone()))
            }
            Val::Array(items) => self.pass_all(items, passing)?.map(Passed::Array),
            Val::Record(form, fields) => {
                let Some(name) = form_key(form) else { return Ok(None) };
                key.push_str(&name);
                self.pass_all(fields, passing)?.map(|fields| Passed::Record(form.clone(), fields))
            }
            Val::Ref(place) => match &**place {
                Place::Fixed(referent) => {
                    key.push('&');
                    self.pass(referent, passing)?.map(|referent| Passed::Borrowed(Box::new(referent)))
                }
                // What a closure borrows is followed through the caller's own statements.
                Place::Stored(stored) if self.loans.has_lent(stored) => None,
                Place::Stored(stored) => self.pass_reference(stored, passing)?,
            },
        })
    }

    fn pass_reference(&mut self, stored: &Stored, passing: &mut Passing) -> Flow<Option<Passed>> {
        if !stored.sliced && self.own_scalars(&stored.slot).is_some_and(|count| count <= MOST_COPIED) {
            passing.key.push('*');
            let value = self.load(stored)?;
            let passed = self.pass(&value, passing)?;
            passing.copied.push(stored.clone());
            return Ok(passed.map(|value| Passed::Copied(Box::new(value))));
        }
        if !is_all_in_memory(&stored.slot) {
            return Ok(None);
        }
        let mut stored = self.with_window(stored.clone());
        _ = write!(passing.key, "{:p} {}", Rc::as_ptr(&stored.slot), stored.sliced);
        // The length of a whole buffer stays an argument of the kernel, so that the host's proofs can use it.
        let (indices, is_whole) = (stored.indices.len(), !stored.sliced);
        let mut varying = vec![];
        for (k, &mut part) in stored.parts().enumerate() {
            let op = self.b.kernel[part].op;
            let is_everywhere = op.is_global() || part.index() < self.functions.parameter_values;
            if is_everywhere && (k == indices || k > indices && is_whole) {
                _ = write!(passing.key, "{op:?},");
            } else {
                passing.key.push('?');
                passing.scalars.push(part);
                varying.push(k);
            }
        }
        Ok(Some(Passed::Pointer(stored, varying)))
    }

    /// How many scalars `slot` has, if they are all the thread's own.
    fn own_scalars(&self, slot: &Slot) -> Option<usize> {
        match &*slot.shape.borrow() {
            Shape::Unset { .. } => Some(0),
            Shape::Var(..) => Some(1),
            Shape::Cell(cell) => (self.b.kernel[cell.memory].space == Space::Private).then_some(1),
            Shape::Record(Form::Borrowed, _) | Shape::Pointer(..) => None,
            Shape::Record(_, slots) => slots.iter().map(|slot| self.own_scalars(slot)).sum(),
            Shape::Array(len, item) => self.own_scalars(item).map(|count| count * len),
        }
    }

    /// Lowers an instance, and gives its outputs. `None` if it cannot be a function of the IR.
    fn define(&mut self, frame: Frame, passed: &[Passed]) -> Flow<Option<(FunctionId, Val)>> {
        let tree = frame.description.function;
        let caller = self.b.leave_scope();
        let loops = std::mem::take(&mut self.loops);
        let (nesting, stale) = (self.nesting, self.stale);
        self.nesting += 1;
        let mut parameters = vec![];
        let outputs = self.function_body(frame, passed, &mut parameters);
        let mut body = self.b.reenter_scope(caller);
        (self.loops, self.nesting, self.stale) = (loops, nesting, stale);

        // A refusal is made again when the call is inlined, unless only a constant was missing.
        let outputs = match outputs {
            Err(stop) if self.functions.must_restart => return Err(stop),
            Err(_) => return Ok(None),
            Ok(outputs) => outputs,
        };
        let mut results = vec![];
        outputs.map_numbers(&mut |num| *results.push_mut(num.value));
        let has_references = outputs
            .has(&|part| matches!(part, Val::Ref(_) | Val::Record(Form::Closure(_) | Form::Function(_), _)));
        let needs_its_caller =
            |stmt: &Stmt| stmt.is_collective() || matches!(stmt, Stmt::Inline(_) | Stmt::Reserve(..));
        if has_references || results.len() > MOST_SCALARS || ir::contains(&body, &needs_its_caller) {
            return Ok(None);
        }
        body.push(Stmt::Return(results));
        let id = FunctionId(self.functions.definitions.len() as u32);
        self.functions.definitions.push(Stmt::Define(Box::new(Function {
            id,
            name: tree.name,
            position: &tree.body.position,
            is_never_inlined: tree.inlining == Inlining::Never,
            parameters,
            body,
        })));
        Ok(Some((id, outputs)))
    }

    fn function_body(&mut self, frame: Frame, passed: &[Passed], parameters: &mut Vec<Value>) -> Flow<Val> {
        let mut copied = vec![];
        let arguments = self.receive_all(passed, parameters, &mut copied)?;
        let patterns = frame.description.function.parameters;
        let mut outputs = vec![self.enter(frame, patterns, arguments)?];
        for local in &copied {
            outputs.push(self.load(local)?);
        }
        Ok(Val::record(Form::Tuple, outputs))
    }

    /// Puts the arguments together again within the function, in the order in which they were taken apart.
    fn receive_all(
        &mut self,
        passed: &[Passed],
        parameters: &mut Vec<Value>,
        copied: &mut Vec<Stored>,
    ) -> Flow<Vec<Val>> {
        passed.iter().map(|part| self.receive(part, parameters, copied)).collect()
    }

    fn receive(
        &mut self,
        passed: &Passed,
        parameters: &mut Vec<Value>,
        copied: &mut Vec<Stored>,
    ) -> Flow<Val> {
        Ok(match passed {
            Passed::Scalar(num) => num.with(*parameters.push_mut(self.b.result(self.b.ty(num.value)))).into(),
            Passed::Record(form, fields) => {
                Val::record(form.clone(), self.receive_all(fields, parameters, copied)?)
            }
            Passed::Array(items) => Val::Array(self.receive_all(items, parameters, copied)?.into()),
            Passed::Borrowed(referent) => {
                Val::reference(Place::Fixed(self.receive(referent, parameters, copied)?))
            }
            Passed::Copied(value) => {
                let local = self.receive(value, parameters, copied).and_then(|value| self.spill(&value))?;
                Val::reference(Place::Stored(copied.push_mut(local).clone()))
            }
            Passed::Pointer(stored, varying) => {
                let mut own = stored.clone();
                for (_, part) in own.parts().enumerate().filter(|(k, _)| varying.contains(k)) {
                    *part = *parameters.push_mut(self.b.result(self.b.ty(*part)));
                }
                Val::reference(Place::Stored(own))
            }
            Passed::CompiledIn(value) => value.clone(),
        })
    }
}

/// `None` for a function that holds values apart from its fields.
fn form_key(form: &Form) -> Option<String> {
    Some(match form {
        Form::Tuple | Form::Borrowed => String::new(),
        Form::View => "view".into(),
        Form::Struct(fields) => format!("{:?} {:?}", fields.written, fields.names),
        Form::Enum(definition) => format!(
            "{:?}",
            Vec::from_iter(definition.variants.iter().map(|own| (own.name, own.discriminant)))
        ),
        Form::Opaque(text) | Form::Text(text) => format!("{text:?}"),
        Form::Iter(adaptor) => format!("{adaptor:?}"),
        Form::Closure(code) => code.key()?,
        Form::Function(function) => match function.callee {
            Callee::Function(describer) if function.is_plain() => format!("{describer:p}"),
            Callee::Intrinsic(intrinsic, None) if function.is_plain() => format!("{intrinsic:?}"),
            _ => return None,
        },
    })
}

/// Then its shape is final, and a function can reach all of it.
fn is_all_in_memory(slot: &Slot) -> bool {
    match &*slot.shape.borrow() {
        Shape::Cell(_) => true,
        Shape::Record(_, slots) => slots.iter().all(is_all_in_memory),
        Shape::Array(_, item) => is_all_in_memory(item),
        Shape::Unset { .. } | Shape::Var(..) | Shape::Pointer(..) => false,
    }
}
