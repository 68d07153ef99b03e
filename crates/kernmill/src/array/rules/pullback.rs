//! The pullback of an elementwise function, which the compiler derives from its code.
//!
//! A pullback often needs only some of the function's inputs: that of `a + b` needs neither. It is compiled
//! once to find out which, so that the rest can be fused away or freed. That also refuses a function with no
//! derivative before anything runs.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use kernmill_compiler::Refusal;
use kernmill_compiler::arguments::LaunchArguments;
use kernmill_compiler::ir::{self, Kernel, Space, Stmt, Value};
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::lower::stage::{Generator, Stage, Staged};
use kernmill_compiler::pipeline::Prepared;
use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::{Erased, Pull, Pulls};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cotangent::{has_halves, wide};
use crate::array::graph::node::{Node, NodeOp, Pending};
use crate::array::graph::rule::{Cotangent, Marks, Wanted};
use crate::support::caller::{self, Line};
use crate::support::lock;
use crate::{Error, ErrorKind, Result, device_fn, kernel};

/// What the cotangent of one input is computed from.
#[derive(Clone, Copy)]
enum PullbackNeeds {
    /// The result does not depend on that input.
    Nothing,
    /// It is the result's own.
    Seed,
    Inputs {
        /// A bit for each input that it reads, and one more for the seed.
        mask: u32,
        /// Whether the function may leave the input out, as a branch does.
        leaves_out: bool,
    },
}

/// The cotangent of one of `inputs`, from the `seed` of their `function`, which gives a `result`. It is
/// `None` if the function leaves all of that input out.
pub fn cotangent(
    function: &Erased,
    line: Option<Line>,
    inputs: &[Arc<Node>],
    result: &'static Type,
    seed: &Cotangent,
    wanted: Wanted,
) -> Result<Option<Cotangent>> {
    kernmill_compiler::lower::pullback::enable();
    let pulled = |is_marked| {
        let too_deep = || Error::invalid(format!("gradients go up to the order {}", Pulls::MOST));
        function.pulled_back(Pull { argument: wanted.number as u8, is_marked }).ok_or_else(too_deep)
    };
    let input = &inputs[wanted.number];
    let ty = wide(input.ty);
    let types = [ty].into_iter().chain(inputs.iter().map(|node| node.ty)).chain([wide(result)]).collect();
    let needs = PullbackKernel { types, has_seed: true }.needs(&pulled(true)?, input);
    let refused = |Refusal { message, position }| {
        let shown = caller::shown(position, line.or_else(caller::entered));
        Error::new(ErrorKind::Compile, format!("{message}\n  --> {shown}"))
    };
    let (mask, leaves_out) = match needs.map_err(refused)? {
        PullbackNeeds::Nothing => return Ok(None),
        PullbackNeeds::Seed if is_same_scalar(seed.node.ty, input.ty) => return Ok(Some(seed.clone())),
        PullbackNeeds::Seed => return Ok(Some(seed.widened())),
        PullbackNeeds::Inputs { mask, leaves_out } => (mask, leaves_out),
    };
    let marks = if leaves_out { seed.marks.max(wanted.marks) } else { seed.marks };
    let seed = seed.clone().with_marks(marks);
    let needed = |(k, node): (usize, &Arc<Node>)| match mask & 1 << k {
        0 => node.zeros(&node.shape),
        _ => node.clone(),
    };
    let operands = Pending::of(inputs.iter().chain([&seed.node]).enumerate().map(needed));
    let op = NodeOp::Map(pulled(marks != Marks::None)?, line);
    let cotangent =
        Cotangent { node: Node::new(&input.device, input.shape.clone(), ty, op, operands), marks };
    // A cotangent need not widen until it is added to another. Until then 16 bits halve the traffic, and suit
    // a product's epilogue. One with marks stays wide, since rounding could make a -0.
    let stays_narrow = marks == Marks::None && has_halves(seed.node.ty);
    Ok(Some(if stays_narrow { Cotangent::unmarked(cotangent.narrowed(input.ty)) } else { cotangent }))
}

fn is_same_scalar(first: &Type, second: &Type) -> bool {
    matches!((first, second), (Type::Scalar(first), Type::Scalar(second)) if first == second)
}

#[kernel]
fn gradient() {}

/// A kernel that is compiled only to be inspected. It stores, in its first buffer, a pullback of one element
/// of each other buffer.
struct PullbackKernel {
    /// The last is the seed's.
    types: SmallVec<[&'static Type; 4]>,
    /// Without one, each float of the seed is the constant 1.
    has_seed: bool,
}

impl Generator for PullbackKernel {
    fn name(&self) -> &'static str {
        "array::gradient"
    }

    fn write(&self, stage: &mut Stage) -> Staged<()> {
        let first = stage.b().index(0);
        let always = stage.b().bool(true);
        let buffers = Vec::from_iter(self.types.iter().enumerate().map(|(k, ty)| stage.buffer(k, ty)));
        let mut arguments =
            buffers[1..].iter().map(|buffer| stage.load(buffer, first)).collect::<Staged<Vec<_>>>()?;
        if !self.has_seed {
            // The parameters are the pullback, the buffers, and the two functions that make this seed.
            let one = stage.call(buffers.len() + 1, [], None)?;
            arguments.pop();
            arguments.push(stage.call(buffers.len() + 2, [one], None)?);
        }
        stage.call(0, arguments, None).and_then(|result| stage.store(&buffers[0], first, always, &result))
    }
}

impl PullbackKernel {
    fn needs(&self, function: &Erased, input: &Node) -> Result<PullbackNeeds, Refusal> {
        type Answer = Arc<OnceLock<Result<PullbackNeeds, Refusal>>>;
        type Known = FxHashMap<(SmallVec<[usize; 24]>, LaunchShape), Answer>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

        let info = input.device.info();
        let mut arguments = gradient().arguments;
        arguments.function("map", function);
        self.types.iter().enumerate().for_each(|(k, ty)| _ = arguments.buffer("array", ty, k == 0, 0, None));
        let shape = LaunchShape { checked: info.checks, units: info.units, ..LaunchShape::plain(1, [1; 3]) };
        let key = (arguments.identity.clone(), shape);
        // Lowering is slow, so it happens outside the lock, and only threads that need this one answer wait.
        let answer = lock(&KNOWN).entry(key).or_default().clone();
        answer.get_or_init(|| self.find_needs(arguments, shape)).clone()
    }

    fn find_needs(
        &self,
        mut arguments: LaunchArguments,
        shape: LaunchShape,
    ) -> Result<PullbackNeeds, Refusal> {
        let seed = self.types.len() - 1;
        arguments.function("one", &Erased::new(&device_fn!(|| 1.0f32)));
        arguments.function("convert", &Erased::convert(*self.types[seed]));
        let compiled = |kernel: &Self| Prepared::new(&arguments, shape, Some(kernel));

        let kernel = compiled(self)?.kernel;
        let Traffic { loads, stored } = Traffic::of(&kernel);
        if stored.iter().all(|&value| kernel.constant(value) == Some(0) || is_mark(&kernel, value)) {
            return Ok(PullbackNeeds::Nothing);
        }
        if let (&[(input, loaded)], &[only]) = (&loads[..], &stored[..])
            && (input + 1, loaded) == (seed, only)
            && is_same_scalar(self.types[0], self.types[seed])
        {
            return Ok(PullbackNeeds::Seed);
        }
        let mask = loads.iter().fold(0, |mask, (input, _)| mask | 1 << input);

        // The seed is now the constant 1, so any mark that is still in the code is one that the function
        // makes.
        let kernel = compiled(&Self { types: self.types.clone(), has_seed: false })?.kernel;
        let mut used = Traffic::of(&kernel).stored;
        ir::walk(&kernel.body, &mut |stmt| {
            used.extend(kernel.uses(stmt).into_iter().filter(|&value| kernel[value].ty.is_float()));
        });
        Ok(PullbackNeeds::Inputs { mask, leaves_out: used.into_iter().any(|value| is_mark(&kernel, value)) })
    }
}

/// Whether `value` is a constant with the bits of -0.
fn is_mark(kernel: &Kernel, value: Value) -> bool {
    kernel.constant(value) == Some(1 << (kernel[value].ty.bits() - 1))
}

/// What such a kernel reads and writes.
#[derive(Default)]
struct Traffic {
    /// Each with the number of its input.
    loads: Vec<(usize, Value)>,
    stored: Vec<Value>,
}

impl Traffic {
    fn of(kernel: &Kernel) -> Self {
        let mut traffic = Self::default();
        ir::walk(
            &kernel.body,
            &mut |stmt| match (stmt, stmt.access().map(|own| &kernel[own.memory].space)) {
                (Stmt::Load(values, _), Some(&Space::Buffer { binding, .. })) => {
                    traffic.loads.push((binding as usize - 1, values[0]));
                }
                (Stmt::Store(_, values), Some(Space::Buffer { .. })) => traffic.stored.push(values[0]),
                _ => {}
            },
        );
        traffic
    }
}
