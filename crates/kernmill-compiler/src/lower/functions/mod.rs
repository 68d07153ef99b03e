//! Real calls: which functions get a body of their own in the IR.
//!
//! Lowering starts by inlining everything but `#[inline(never)]`, and counts. Once the copies of one large function add
//! up to too much, it starts again with that function *outlined*. A call whose arguments cannot be [passed](passing) is
//! still inlined, and so is a function that has barriers or inline PTX.

mod passing;

use std::rc::Rc;

use kernmill_tree::Inlining;
use passing::{Incoming, Outgoing, Passed};
use rustc_hash::FxHashMap;

use super::value::{RecordKind, Rvalue};
use super::walk::Frame;
use super::{Flow, Lower};
use crate::hir;
use crate::ir::{
    self, Body, Call, Def, Function, FunctionId, IrBuilder, Kernel, Mark, Op, Position, Stmt, Value,
};

/// A smaller function is always inlined. Sizes are counted in values.
const LARGE: usize = 300;
/// The most that a large function's second and later copies may add up to.
const MOST_REPEATED: usize = 2000;
/// What a function of `math` counts for, since it is expanded later.
const MATH_SIZE: usize = 30;
/// The most scalars that go to a function, and that come back.
const MOST_SCALARS: usize = 96;

#[derive(Default)]
pub struct Functions {
    /// By the address of each function's HIR.
    uses: FxHashMap<*const hir::Function, FunctionUse>,
    /// One more function is outlined, and lowering is on its way out.
    must_restart: bool,
    /// How many values the kernel's own parameters made. They are in scope in every function.
    parameter_values: usize,
    /// The same for statements. The definitions go after those.
    parameter_statements: usize,
    definitions: Body,
}

/// What has become of one function's calls.
#[derive(Default)]
struct FunctionUse {
    is_outlined: bool,
    /// Its body turned out to need inlining.
    is_unsuitable: bool,
    first_caller: Option<&'static Position>,
    /// The size of all of its inlined copies but the first.
    repeated: usize,
    specialisations: Vec<Specialisation>,
}

/// A function of the IR, which serves all calls that agree in what is compiled into it.
struct Specialisation {
    context: CallContext,
    arguments: Vec<Passed>,
    id: FunctionId,
    /// The result and then each copied local, with the function's own values in them.
    outputs: Rvalue,
}

/// All that shapes a function's body, apart from its arguments.
#[derive(PartialEq)]
struct CallContext {
    blamed: Option<*const Position>,
    is_array_step: bool,
    blames_caller: bool,
}

impl Functions {
    /// For once the kernel's parameters have been lowered, from `start` on.
    pub fn note_parameters(&mut self, b: &IrBuilder, start: Mark) {
        self.parameter_values = b.kernel.values.len();
        self.parameter_statements = b.since(start).len();
    }

    /// If lowering must start again, for this reason or `for_another`, forgets all but which functions are outlined.
    pub fn restart_if_needed(&mut self, for_another: bool) -> bool {
        self.must_restart |= for_another;
        if self.must_restart {
            self.definitions.clear();
            for own in self.uses.values_mut() {
                *own = FunctionUse { is_outlined: own.is_outlined, ..FunctionUse::default() };
            }
        }
        std::mem::take(&mut self.must_restart)
    }

    pub fn insert_definitions(self, kernel: &mut Kernel) {
        kernel.body.splice(self.parameter_statements..self.parameter_statements, self.definitions);
    }

    fn of(&mut self, function: &Rc<hir::Function>) -> &mut FunctionUse {
        self.uses.entry(Rc::as_ptr(function)).or_default()
    }
}

impl FunctionUse {
    /// Counts an inlined copy that has these values, and returns whether there are now too many.
    fn count_copy(&mut self, values: &[Def], call_site: &'static Position) -> bool {
        let size: usize =
            values.iter().map(|def| if let Op::Math(..) = def.op { MATH_SIZE } else { 1 }).sum();
        // One call may be lowered several times, as for the elements that one thread of a fused kernel takes.
        if size >= LARGE && !std::ptr::eq(*self.first_caller.get_or_insert(call_site), call_site) {
            self.repeated += size;
        }
        self.repeated > MOST_REPEATED
    }
}

/// Calls the frame's function, or inlines it.
pub fn call(lower: &mut Lower, frame: Frame, arguments: Vec<Rvalue>) -> Flow<Rvalue> {
    let function = frame.function.clone();
    let own = lower.functions.of(&function);
    if function.inlining == Inlining::Always
        || lower.inlines_all
        || !frame.captured.is_empty()
        || own.is_unsuitable
    {
        return lower.enter_function(frame, arguments);
    }
    if function.inlining == Inlining::Never || own.is_outlined {
        return match real_call(lower, &frame, &arguments)? {
            Some(result) => Ok(result),
            None => lower.enter_function(frame, arguments),
        };
    }
    let first_value = lower.b().kernel.values.len();
    let unrolled_loops = lower.unrolled_loops;
    let result = lower.enter_function(frame, arguments)?;
    // A loop is unrolled to make its arguments constants, and std's twins have their callers' lines.
    let could_be_outlined = lower.unrolled_loops == unrolled_loops && !function.track_caller;
    let own = lower.functions.of(&function);
    if could_be_outlined && own.count_copy(&lower.places.kernel().values[first_value..], lower.call_site) {
        own.is_outlined = true;
        lower.functions.must_restart = true;
        return lower.refuse("lowering starts again");
    }
    Ok(result)
}

/// `None` if the call must be inlined after all.
fn real_call(lower: &mut Lower, frame: &Frame, arguments: &[Rvalue]) -> Flow<Option<Rvalue>> {
    let mut outgoing = Outgoing::new(lower.functions.parameter_values);
    let passed = outgoing.pass_all(&mut lower.places, arguments)?;
    let Some(passed) = passed.filter(|_| outgoing.scalars.len() <= MOST_SCALARS) else { return Ok(None) };
    let Some((function, outputs)) = specialise(lower, frame, passed)? else { return Ok(None) };

    let b = lower.b();
    let results = Vec::from_iter(outputs.numbers().iter().map(|num| b.result(b.ty(num.value))));
    let outputs = outputs.with_numbers(&mut results.iter().copied());
    b.push(Stmt::Call(Box::new(Call { function, arguments: outgoing.scalars, results })));
    for (local, value) in outgoing.copied.iter().zip(&outputs.parts()[1..]) {
        lower.places.store(local, value)?;
    }
    Ok(Some(outputs.parts()[0].clone()))
}

/// Finds or defines the function of the IR that takes these arguments, and gives it with its outputs.
fn specialise(
    lower: &mut Lower,
    frame: &Frame,
    arguments: Vec<Passed>,
) -> Flow<Option<(FunctionId, Rvalue)>> {
    let context = CallContext {
        blamed: frame.blamed.map(std::ptr::from_ref),
        is_array_step: lower.is_array_step,
        blames_caller: lower.blames_caller,
    };
    let mut known = lower.functions.of(&frame.function).specialisations.iter();
    if let Some(own) = known.find(|own| own.context == context && own.arguments == arguments) {
        return Ok(Some((own.id, own.outputs.clone())));
    }
    let defined = define(lower, frame, &arguments)?;
    let own = lower.functions.of(&frame.function);
    match defined.clone() {
        Some((id, outputs)) => own.specialisations.push(Specialisation { context, arguments, id, outputs }),
        None => own.is_unsuitable = true,
    }
    Ok(defined)
}

/// Lowers the frame's function apart from its caller. `None` if it cannot be a function of the IR.
fn define(lower: &mut Lower, frame: &Frame, arguments: &[Passed]) -> Flow<Option<(FunctionId, Rvalue)>> {
    let scope = lower.b().leave_scope();
    let ages = lower.places.ages.enter_function();
    let call_point = lower.paths().here();
    let nesting = lower.nesting;
    lower.nesting += 1;
    let outcome = function_body(lower, frame.clone(), arguments);
    lower.nesting = nesting;
    lower.paths().resume(call_point);
    lower.places.ages.leave_function(ages);
    let mut body = lower.b().reenter_scope(scope);

    let (parameters, outputs) = match outcome {
        Ok(lowered) => lowered,
        Err(stop) if lower.functions.must_restart => return Err(stop),
        // A refusal is made again when the call is inlined, unless only a constant was missing.
        Err(_) => return Ok(None),
    };
    let results = Vec::from_iter(outputs.numbers().iter().map(|num| num.value));
    let has_references = outputs.has(&|part| {
        matches!(part, Rvalue::Ref(_) | Rvalue::Record(RecordKind::Closure(_) | RecordKind::Function(_), _))
    });
    let needs_its_caller =
        |stmt: &Stmt| stmt.is_collective() || matches!(stmt, Stmt::Inline(_) | Stmt::Reserve(..));
    if has_references || results.len() > MOST_SCALARS || ir::contains(&body, &needs_its_caller) {
        return Ok(None);
    }
    body.push(Stmt::Return(results));
    let definitions = &mut lower.functions.definitions;
    let id = FunctionId(definitions.len() as u32);
    definitions.push(Stmt::Define(Box::new(Function {
        id,
        name: frame.function.name,
        position: frame.function.body.position,
        is_never_inlined: frame.function.inlining == Inlining::Never,
        parameters,
        body,
    })));
    Ok(Some((id, outputs)))
}

/// Gives its parameters and its outputs.
fn function_body(lower: &mut Lower, frame: Frame, arguments: &[Passed]) -> Flow<(Vec<Value>, Rvalue)> {
    let mut incoming = Incoming::default();
    let arguments = incoming.receive_all(&mut lower.places, arguments)?;
    let mut outputs = vec![lower.enter_function(frame, arguments)?];
    for local in &incoming.copied {
        outputs.push(lower.places.load(local)?);
    }
    Ok((incoming.parameters, Rvalue::tuple(outputs)))
}
