//! From the [HIR](crate::hir) to the IR.
//!
//! Lowering is a partial evaluator. It runs a function on values whose numbers are the IR's, and so writes down each
//! operation on them. Everything else is settled as it goes: closures and all but large functions are inlined, iterators
//! become loops, structs and enums are split into scalars, and a reference becomes the place that it refers to. It
//! writes plainly, with a variable for each mutable scalar, and leaves the tidying to the passes.
//!
//! ```text
//! let mut p = Point { x: 1.0, y: a };      set var0, 1.0
//! p.x += p.y;                              set var1, a
//!                                          v1 = get var1;  v2 = get var0;  v3 = Add(v2, v1);  set var0, v3
//! ```
//!
//! There are three layers, and each is built on the one before.
//!
//! | Layer | Folder | Knows |
//! |---|---|---|
//! | [`ScalarBuilder`] | `scalar/` | Rust's numbers, and their checks |
//! | [`PlaceBuilder`] | `storage/` | Variables, memory, references and slices |
//! | [`Lower`] | `control.rs`, `walk/` | Branches, loops and the functions that are being walked |
//!
//! `iterators/`, `intrinsics/`, `functions/` and `pullback.rs` each lower one part of the language with those.

mod clone;
mod compare;
mod constants;
mod control;
mod data;
mod functions;
mod intrinsics;
mod iterators;
mod parameters;
pub mod pullback;
mod scalar;
pub mod stage;
mod storage;
mod value;
mod walk;

use functions::Functions;
use kernmill_lang::abi::description::Describer;
use kernmill_lang::tile::Units;
use rustc_hash::FxHashMap;
use scalar::{Num, ScalarBuilder};
use stage::Generator;
use storage::PlaceBuilder;
use walk::Frame;

use crate::arguments::LaunchArguments;
use crate::ir::{self, IrBuilder, Kernel, MemoryId, Position, Ty, Value};
use crate::resolve::Resolver;
use crate::{Refusal, Result};

/// The facts about a launch that a kernel is lowered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchShape {
    /// How many axes the grid has.
    pub rank: usize,
    pub workgroup: [u32; 3],
    /// A buffer or the grid is so large that indices need 64 bits.
    pub wide: bool,
    /// Overflow and `debug_assert!` are faults, as in a debug build.
    pub checked: bool,
    pub units: Units,
}

impl LaunchShape {
    /// With narrow indices, as in a release build, and with no matrix units.
    pub fn plain(rank: usize, workgroup: [u32; 3]) -> Self {
        Self { rank, workgroup, wide: false, checked: false, units: Units::default() }
    }
}

pub struct Lowered {
    pub kernel: Kernel,
    /// The most axes that the kernel asks about.
    pub axes: usize,
}

/// A `generator` takes the place of the kernel's own body.
pub fn kernel(
    arguments: &LaunchArguments,
    shape: LaunchShape,
    generator: Option<&dyn Generator>,
) -> Result<Lowered> {
    lower_kernel(arguments, shape, generator, false)
}

/// As [`kernel`], with all that a derivative needs to know.
pub fn differentiable_kernel(arguments: &LaunchArguments, shape: LaunchShape) -> Result<Lowered> {
    lower_kernel(arguments, shape, None, true)
}

fn lower_kernel(
    arguments: &LaunchArguments,
    shape: LaunchShape,
    generator: Option<&dyn Generator>,
    is_differentiated: bool,
) -> Result<Lowered> {
    let mut resolver = Resolver::default();
    let tree = (arguments.kernel)().tree.expect("a kernel is its own twin");
    let name = generator.map_or(tree.function().name.as_str(), Generator::name);
    let position = tree.position(&tree.function().body);
    let mut functions = Functions::default();
    loop {
        let mut b = IrBuilder::new(Kernel {
            index_ty: if shape.wide { Ty::U64 } else { Ty::U32 },
            workgroup: shape.workgroup,
            units: shape.units,
            argument_words: arguments.words.len(),
            ..Kernel::new(name, position)
        });
        let mut lower = Lower::new(ScalarBuilder::new(&mut b, shape.checked), &mut resolver, shape);
        lower.functions = functions;
        lower.is_differentiated = is_differentiated;
        let outcome = lower.kernel(arguments, generator);
        let axes = lower.axes;
        let loans = lower.places.loans;
        functions = lower.functions;
        if functions.restart_if_needed(resolver.plain_types.take_staleness()) {
            continue;
        }
        reached(outcome)?;
        resolver.plain_types.validate()?;
        loans.validate()?;
        let mut kernel = b.finish();
        functions.insert_definitions(&mut kernel);
        debug_assert_eq!(ir::verify(&kernel), Ok(()), "{kernel}");
        return Ok(Lowered { kernel, axes });
    }
}

/// Inlines one of the library's functions from scalars to a scalar, such as those of [`kernmill_lang::math`].
pub fn scalar_function(b: &mut IrBuilder, function: Describer, arguments: &[Value]) -> Result<Option<Value>> {
    let shape = LaunchShape { wide: b.kernel.index_ty == Ty::U64, ..LaunchShape::plain(1, [1; 3]) };
    let arguments = arguments.iter().map(|&value| Num::new(b.ty(value).scalar(), value).into()).collect();
    let mut resolver = Resolver::default();
    let mut lower = Lower::new(ScalarBuilder::trusted(b), &mut resolver, shape);
    lower.inlines_all = true;
    lower.blames_caller = true;
    let result = lower.inline(function, arguments);
    reached(result.and_then(|result| Ok(lower.places.num(&result)?.value)))
}

/// Why an expression has no value.
enum Stop {
    /// Control has gone elsewhere. After a panic it goes on from the end of the enclosing branch,
    /// since a thread must still meet the barriers ahead.
    Diverged,
    Refused(Refusal),
}

type Flow<T> = std::result::Result<T, Stop>;

/// `None` if it diverged.
fn reached<T>(flow: Flow<T>) -> Result<Option<T>> {
    match flow {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(Stop::Refused(refusal)) => Err(refusal),
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// The walk over a kernel and the functions that it calls.
struct Lower<'a> {
    places: PlaceBuilder<'a>,
    resolver: &'a mut Resolver,
    shape: LaunchShape,
    /// The functions and closures that are being inlined, innermost last.
    frames: Vec<Frame>,
    /// Those that are called for real.
    functions: Functions,
    /// The shared memory that tiles pass through, by the size of its elements and their number.
    staging: FxHashMap<(usize, usize), MemoryId>,

    /// This is in a generated kernel or in a product's epilogue. An array may be computed in several of those, and
    /// must have the same bits in each, so its functions ignore `fast_math` and cannot ask about their thread.
    is_array_step: bool,
    /// Every function is as if it had `#[track_caller]`.
    blames_caller: bool,
    /// No call may be a real one, as while a function is being differentiated.
    inlines_all: bool,
    /// A derivative is to be taken of this code, so it must show where the user steers that.
    is_differentiated: bool,

    /// The expression that is being lowered, even where its faults are put on another line.
    call_site: &'static Position,
    /// How many branches and loops enclose this point.
    nesting: usize,
    /// How many loops so far had `#[unroll]`.
    unrolled_loops: usize,
    /// The most axes of the grid that have been asked about.
    axes: usize,
}

impl<'a> Lower<'a> {
    fn new(scalars: ScalarBuilder<'a>, resolver: &'a mut Resolver, shape: LaunchShape) -> Self {
        Self {
            call_site: scalars.b.position,
            places: PlaceBuilder::new(scalars),
            resolver,
            shape,
            frames: vec![],
            functions: Functions::default(),
            staging: FxHashMap::default(),
            is_array_step: false,
            blames_caller: false,
            inlines_all: false,
            is_differentiated: false,
            nesting: 0,
            unrolled_loops: 0,
            axes: 1,
        }
    }

    fn b(&mut self) -> &mut IrBuilder {
        self.places.b()
    }

    fn scalars(&mut self) -> &mut ScalarBuilder<'a> {
        &mut self.places.scalars
    }

    fn refuse<T>(&self, message: impl Into<String>) -> Flow<T> {
        self.places.refuse(message)
    }

    fn kernel(&mut self, arguments: &LaunchArguments, generator: Option<&dyn Generator>) -> Flow<()> {
        let start = self.b().begin();
        let values = parameters::lower(&mut self.places, arguments)?;
        self.functions.note_parameters(self.places.b(), start);
        let Some(generator) = generator else { return self.inline(arguments.kernel, values).map(drop) };
        let frame = self.frame_for(arguments.kernel, &[])?;
        self.frames.push(frame);
        self.is_array_step = true;
        stage::staged(self, &values, &mut |stage| generator.write(stage))
    }
}
