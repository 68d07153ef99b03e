//! From a kernel's description to IR.
//!
//! This is an interpreter of the tree whose values are IR values. It inlines closures and all but
//! large functions, and splits structs, tuples and enums into scalars. It writes plainly, with a variable
//! for each mutable scalar, and leaves the tidying to the passes.

mod arithmetic;
mod assembly;
mod call;
mod cast;
mod compare;
mod control;
mod drive;
mod enums;
mod expr;
mod functions;
mod geometry;
mod intrinsic;
mod iterate;
mod literal;
mod loans;
mod parameters;
mod pattern;
mod pullback;
mod reference;
mod sequence;
pub mod stage;
mod storage;
mod value;

use std::rc::Rc;

use call::Frame;
use functions::{Functions, Outlined};
use kernmill_lang::abi::description::{Describer, Description};
use kernmill_lang::abi::note::{Comparable, Render};
use kernmill_lang::abi::types::Scalar;
use kernmill_lang::fragment::Units;
use rustc_hash::FxHashMap;
use stage::Generator;
use value::{Num, Val};

use crate::arguments::Arguments;
use crate::ir::{self, Builder, Kernel, Position, Report, ReportId, Stmt, Ty, Value};
use crate::{Refusal, Result};

/// The facts about a launch that a kernel is lowered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// How many axes the grid has.
    pub rank: usize,
    pub workgroup: [u32; 3],
    /// A buffer or the grid is so large that indices need 64 bits.
    pub wide: bool,
    /// Overflow and `debug_assert!` are faults, as in a debug build.
    pub checked: bool,
    pub units: Units,
}

impl Shape {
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
pub fn kernel(arguments: &Arguments, shape: Shape, generator: Option<&dyn Generator>) -> Result<Lowered> {
    let function = (arguments.kernel)().function;
    let mut outlined = Outlined::default();
    loop {
        let mut b = Builder::new(Kernel {
            index_ty: if shape.wide { Ty::U64 } else { Ty::U32 },
            workgroup: shape.workgroup,
            units: shape.units,
            argument_words: arguments.words.len(),
            ..Kernel::new(generator.map_or(function.name, Generator::name), &function.body.position)
        });
        let mut lower = Lower::new(&mut b, shape);
        lower.functions.outlined = outlined;
        let result = lower.kernel(arguments, generator);
        let Lower { axes, loans, functions, .. } = lower;
        if functions.must_restart {
            outlined = functions.outlined;
            continue;
        }
        reached(result)?;
        let mut kernel = b.finish();
        let after_parameters = functions.parameter_statements;
        kernel.body.splice(after_parameters..after_parameters, functions.definitions);
        loans.settle(&mut kernel)?;
        debug_assert_eq!(ir::verify(&kernel), Ok(()), "{kernel}");
        return Ok(Lowered { kernel, axes });
    }
}

/// Inlines a function from scalars to a scalar, such as those of [`kernmill_lang::math`].
pub fn scalar_function(b: &mut Builder, function: Describer, arguments: &[Value]) -> Result<Option<Value>> {
    let shape = Shape { wide: b.kernel.index_ty == Ty::U64, ..Shape::plain(1, [1; 3]) };
    let arguments = arguments.iter().map(|&value| Num::new(b.ty(value).scalar(), value).into()).collect();
    let mut lower = Lower::new(b, shape);
    lower.trusted = true;
    lower.inlines_all = true;
    reached(lower.inline(function, arguments, &[]).and_then(|result| Ok(lower.num(&result)?.value)))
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

struct Lower<'a> {
    b: &'a mut Builder,
    shape: Shape,
    /// The library's own code, whose guards stay but which reports nothing and has no lines.
    trusted: bool,
    /// This is in a generated kernel or in a product's epilogue. An array may be computed in several of those, and
    /// must have the same bits in each, so its functions ignore `fast_math` and cannot ask about their thread.
    is_array_step: bool,
    /// Every function is as if it had `#[track_caller]`.
    pins: bool,
    /// No call may be a real one, as while a function is being differentiated.
    inlines_all: bool,
    functions: Functions,
    /// The expression that is being lowered, even where its faults are put on another line.
    call_site: &'static Position,
    /// How many loops so far had `#[unroll]`.
    unrolled_loops: usize,
    frames: Vec<Frame>,
    descriptions: FxHashMap<usize, Rc<Description>>,
    /// How many branches and loops enclose this point.
    nesting: usize,
    /// Counts slots, so that a loop can tell which are older than itself.
    clock: usize,
    /// The clock at the start of each enclosing loop.
    loops: Vec<usize>,
    /// The oldest slot that has gained a shape after it was read without one.
    stale: usize,
    loans: loans::Loans,
    /// The constants seen so far of types that may be enums, with their discriminants.
    variants: Vec<(Comparable, i64)>,
    axes: usize,
}

impl<'a> Lower<'a> {
    fn new(b: &'a mut Builder, shape: Shape) -> Self {
        let (frames, descriptions, variants) = Default::default();
        Self {
            call_site: b.position,
            b,
            shape,
            trusted: false,
            is_array_step: false,
            pins: false,
            inlines_all: false,
            functions: Functions::default(),
            unrolled_loops: 0,
            frames,
            descriptions,
            nesting: 0,
            clock: 0,
            loops: vec![],
            stale: usize::MAX,
            loans: Default::default(),
            variants,
            axes: 1,
        }
    }

    fn kernel(&mut self, arguments: &Arguments, generator: Option<&dyn Generator>) -> Flow<()> {
        let start = self.b.begin();
        let values = self.parameters(arguments)?;
        self.functions.parameter_values = self.b.kernel.values.len();
        self.functions.parameter_statements = self.b.since(start).len();
        let Some(generator) = generator else { return self.inline(arguments.kernel, values, &[]).map(drop) };
        let frame = self.frame_of(arguments.kernel, &[])?;
        self.frames.push(frame);
        self.is_array_step = true;
        stage::staged(self, &values, &mut |stage| generator.write(stage))
    }

    fn refuse<T>(&self, message: impl Into<String>) -> Flow<T> {
        Err(Refusal::new(self.b.position, message).into())
    }

    fn at<T>(&mut self, position: &'static Position, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer_site = std::mem::replace(&mut self.call_site, position);
        let position = self.frames.last().and_then(|frame| frame.pinned).unwrap_or(position);
        let outer = std::mem::replace(&mut self.b.position, position);
        let result = lower(self);
        (self.b.position, self.call_site) = (outer, outer_site);
        result
    }

    fn report(&mut self, title: &'static str, detail: Option<Render>) -> ReportId {
        self.b.kernel.reports.push(Report { title, detail, position: self.b.position });
        ReportId(self.b.kernel.reports.len() as u32 - 1)
    }

    fn check(&mut self, ok: Value, title: &'static str) {
        self.check_with(ok, title, None, vec![]);
    }

    fn check_with(&mut self, ok: Value, title: &'static str, detail: Option<Render>, words: Vec<Value>) {
        if !self.trusted && self.b.kernel.constant(ok) != Some(1) {
            let report = self.report(title, detail);
            self.b.push(Stmt::Check(ok, report, words));
        }
    }

    /// The type that holds `scalar` in the IR.
    fn ty(&self, scalar: Scalar) -> Ty {
        match scalar {
            Scalar::Bool => Ty::Bool,
            Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::F16 | Scalar::Bf16 => Ty::U32,
            Scalar::I8 | Scalar::I16 | Scalar::I32 => Ty::I32,
            Scalar::U64 => Ty::U64,
            Scalar::I64 => Ty::I64,
            Scalar::Usize => Ty::USIZE,
            Scalar::Isize => Ty::ISIZE,
            Scalar::F32 => Ty::F32,
            Scalar::F64 => Ty::F64,
        }
    }

    fn bits(&self, scalar: Scalar) -> u32 {
        if scalar.is_index() { usize::BITS } else { 8 * scalar.size() as u32 }
    }

    /// An integer type's least and greatest values.
    fn limits(&self, scalar: Scalar) -> (i128, i128) {
        let count = 1i128 << self.bits(scalar);
        if scalar.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    fn unsupported<T>(&self, value: &Val, what: &str) -> Flow<T> {
        self.refuse(format!("{what} {} cannot be used in a kernel", value.describe()))
    }
}
