//! Rust's numbers in terms of the IR's, and the checks that can fail.
//!
//! The IR has only 32- and 64-bit numbers. A narrower integer is held in 32 bits, extended by its sign, and a 16-bit float
//! as its bits.
//!
//! ```text
//! a + b, of `u8`s      v1 = Add(a, b);  v2 = And(v1, 255)
//! ```

mod arithmetic;
mod cast;
mod methods;

pub use arithmetic::Rounding;
use kernmill_lang::abi::note::Render;
use kernmill_lang::abi::types::Scalar;

use super::{Flow, Stop};
use crate::Refusal;
use crate::ir::{IrBuilder, Report, ReportId, Stmt, Ty, Value};

/// A number or a `bool`.
#[derive(Clone, Copy)]
pub struct Num {
    pub scalar: Scalar,
    pub value: Value,
}

impl Num {
    pub fn new(scalar: Scalar, value: Value) -> Self {
        Self { scalar, value }
    }

    pub fn with(self, value: Value) -> Self {
        Self { value, ..self }
    }
}

/// The type that holds `scalar` in the IR.
pub fn ir_type(scalar: Scalar) -> Ty {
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

fn bit_width(scalar: Scalar) -> u32 {
    if scalar.is_index() { usize::BITS } else { 8 * scalar.size() as u32 }
}

/// An integer type's least and greatest values.
fn limits(scalar: Scalar) -> (i128, i128) {
    let count = 1i128 << bit_width(scalar);
    if scalar.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

pub struct ScalarBuilder<'a> {
    pub b: &'a mut IrBuilder,
    /// Overflow is a fault, as in a debug build.
    pub is_checked: bool,
    /// The code is the library's own, whose guards stay but which reports nothing.
    pub is_trusted: bool,
}

impl<'a> ScalarBuilder<'a> {
    pub fn new(b: &'a mut IrBuilder, is_checked: bool) -> Self {
        Self { b, is_checked, is_trusted: false }
    }

    pub fn trusted(b: &'a mut IrBuilder) -> Self {
        Self { b, is_checked: false, is_trusted: true }
    }

    pub fn constant(&mut self, scalar: Scalar, bits: u64) -> Num {
        Num::new(scalar, self.b.constant(ir_type(scalar), bits))
    }

    /// As [`Self::constant`], but an integer is first cut to its type's width.
    pub fn literal(&mut self, scalar: Scalar, bits: u64) -> Num {
        let number = self.constant(scalar, bits);
        if scalar.is_float() || scalar == Scalar::Bool { number } else { self.wrap(scalar, number.value) }
    }

    pub fn refuse<T>(&self, message: impl Into<String>) -> Flow<T> {
        Err(Refusal::new(self.b.position, message).into())
    }

    pub fn report(&mut self, title: &'static str, detail: Option<Render>) -> ReportId {
        self.b.kernel.reports.push(Report { title, detail, position: self.b.position });
        ReportId(self.b.kernel.reports.len() as u32 - 1)
    }

    /// A fault where `ok` is false.
    pub fn check(&mut self, ok: Value, title: &'static str) {
        self.check_with(ok, title, None, vec![]);
    }

    /// The same, with a message that `detail` makes of `words`.
    pub fn check_with(&mut self, ok: Value, title: &'static str, detail: Option<Render>, words: Vec<Value>) {
        if !self.is_trusted && self.b.kernel.constant(ok) != Some(1) {
            let report = self.report(title, detail);
            self.b.push(Stmt::Check(ok, report, words));
        }
    }

    /// Ends a path that only a thread which has faulted can take, such as an arm for a variant that is never made.
    pub fn unreachable<T>(&mut self) -> Flow<T> {
        let never = self.b.bool(false);
        self.check(never, "entered unreachable code");
        Err(Stop::Diverged)
    }
}
