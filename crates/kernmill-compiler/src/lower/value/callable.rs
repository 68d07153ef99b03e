//! Closures and functions, as values.

use std::rc::Rc;

use kernmill_lang::abi::description::Callee;
use kernmill_lang::device_fn::{Operands, Pulls};

use super::{Place, RecordKind, Rvalue};
use crate::hir;
use crate::ir::Position;

/// A closure, but for the locals that it captures, which are the fields of its record.
pub struct ClosureCode {
    pub closure: Rc<hir::Closure>,
    /// The function that it is written in, and what that one's frame had.
    pub function: Rc<hir::Function>,
    pub captured: Vec<Place>,
    pub blamed: Option<&'static Position>,
}

/// A function that is named but not called, or that the host passed.
pub struct FunctionValue {
    pub callee: Callee,
    /// The host's variables, if it is a `device_fn!` closure.
    pub captured: Vec<Place>,
    pub pulls: Pulls,
    /// If there are any, it is a chain of these.
    pub steps: Vec<(Rvalue, Operands)>,
}

impl FunctionValue {
    pub fn plain(callee: Callee) -> Self {
        Self { callee, captured: vec![], pulls: Pulls::default(), steps: vec![] }
    }

    /// Whether it is no more than its callee.
    pub fn is_plain(&self) -> bool {
        self.captured.is_empty() && self.steps.is_empty() && self.pulls.arguments().is_empty()
    }
}

impl From<FunctionValue> for Rvalue {
    fn from(function: FunctionValue) -> Self {
        Self::record(RecordKind::Function(Rc::new(function)), [])
    }
}
