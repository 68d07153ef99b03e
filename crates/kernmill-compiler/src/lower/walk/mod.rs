//! The walk over the HIR of one function, and into those that it calls.

mod branches;
mod call;
mod closure;
mod expr;
mod pattern;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Lower;
use super::control::{BreakTarget, Exit};
use super::value::Place;
use crate::hir::{Function, LocalId};
use crate::ir::Position;

/// One call of a function or a closure, while it is being inlined.
#[derive(Clone)]
pub struct Frame {
    /// For a closure, the function that it is written in.
    pub function: Rc<Function>,
    /// The caller's line, which stands for every line of a `#[track_caller]` function.
    pub blamed: Option<&'static Position>,
    /// The host's variables, in a `device_fn!` closure.
    pub captured: Vec<Place>,
    locals: FxHashMap<LocalId, Place>,
    /// The function's own body, and then the enclosing loops and labelled blocks.
    enclosing: Vec<Enclosing>,
    /// Its address is the same in every instance of one function or closure.
    body: &'static Position,
}

/// What `return`, `break` and `continue` can leave.
#[derive(Clone)]
struct Enclosing {
    exit: Rc<Exit>,
    /// The end of the current iteration, if it is a loop.
    iteration: Option<BreakTarget>,
}

impl Lower<'_> {
    pub(super) fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    fn frame_mut(&mut self) -> &mut Frame {
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    /// Puts the faults and refusals of `work` at `position`, unless the frame blames its caller.
    pub(super) fn at<T>(&mut self, position: &'static Position, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer_site = std::mem::replace(&mut self.call_site, position);
        let blamed = self.frames.last().and_then(|frame| frame.blamed).unwrap_or(position);
        let outer = std::mem::replace(&mut self.b().position, blamed);
        let result = work(self);
        self.b().position = outer;
        self.call_site = outer_site;
        result
    }
}
