//! The user's line on whose behalf the library is working.
//!
//! `#[track_caller]` stops at a closure, and at work that is done later than it was asked for. So an
//! operation [`enter`]s its caller's line while it works, and whatever would name a line of the library names
//! that one instead.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::{LazyLock, Mutex};

use kernmill_compiler::ir::Position;
use rustc_hash::FxHashMap;

use super::lock;
use crate::{Error, Result};

pub type Line = &'static Location<'static>;

thread_local! {
    static ENTERED: Cell<Option<Line>> = const { Cell::new(None) };
    static OPERATION: Cell<Option<Operation>> = const { Cell::new(None) };
}

/// An operation on arrays, as the user wrote it. Any that it is made of go by its name.
#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    pub line: Line,
    /// It is another crate's, whose own lines are no more use to the user than ours.
    pub is_foreign: bool,
    /// The work is that of its gradient.
    pub is_gradient: bool,
}

/// The one that this thread is in.
pub fn operation() -> Option<Operation> {
    OPERATION.get()
}

/// Puts back the outer operation when it is dropped.
#[must_use]
pub struct InOperation(Option<Operation>);

pub fn switch_to(operation: Option<Operation>) -> InOperation {
    InOperation(OPERATION.replace(operation))
}

impl Drop for InOperation {
    fn drop(&mut self) {
        OPERATION.set(self.0);
    }
}

/// The folders of the library's source, as `file!` spells them.
const FOLDERS: [&str; 3] = [
    without(file!(), "support/caller.rs"),
    without(kernmill_lang::FILE, "lib.rs"),
    without(kernmill_compiler::FILE, "lib.rs"),
];

const fn without<'a>(path: &'a str, ending: &str) -> &'a str {
    path.split_at(path.len() - ending.len()).0
}

pub fn is_in_library(file: &str) -> bool {
    FOLDERS.iter().any(|folder| file.starts_with(folder))
}

/// The line that this thread has entered last, if any.
pub fn entered() -> Option<Line> {
    ENTERED.get()
}

/// As `Location::caller`, but the entered line stands in for one of the library's, and a foreign operation's for any.
#[track_caller]
pub fn line() -> Line {
    if let Some(Operation { line, is_foreign: true, .. }) = operation() {
        return line;
    }
    let own = Location::caller();
    entered().filter(|_| is_in_library(own.file())).unwrap_or(own)
}

/// The line as the IR names one. Each is made once and never freed, however often kernels are compiled for
/// it.
pub fn position(line: Line) -> &'static Position {
    static POSITIONS: LazyLock<Mutex<FxHashMap<Line, &'static Position>>> = LazyLock::new(Mutex::default);
    let position = Position { file: line.file(), line: line.line(), column: line.column() };
    lock(&POSITIONS).entry(line).or_insert_with(|| Box::leak(Box::new(position)))
}

/// A place in a kernel as a message shows it: `caller` stands in for one of the library's.
pub fn shown(position: &Position, caller: Option<Line>) -> String {
    match caller {
        Some(line) if is_in_library(position.file) => line.to_string(),
        _ => position.to_string(),
    }
}

/// Leaves its line when it is dropped. It belongs to one thread, and so cannot be held across an `await`.
#[must_use]
pub struct Entered {
    outer: Option<Line>,
    thread: PhantomData<*const ()>,
}

/// A line of the library's own changes nothing.
pub fn enter(line: Line) -> Entered {
    let outer = entered();
    if !is_in_library(line.file()) {
        ENTERED.set(Some(line));
    }
    Entered { outer, thread: PhantomData }
}

impl Drop for Entered {
    fn drop(&mut self) {
        ENTERED.set(self.outer);
    }
}

/// Adds the operation's name to an error, and `line` unless that is in the library.
pub fn blame(name: &str, line: &Location, error: Error) -> Error {
    error.reworded(|error| match is_in_library(line.file()) {
        true => format!("{name}: {error}"),
        false => format!("{name}: {error} ({line})"),
    })
}

/// Runs an operation's `work`, and blames its errors and faults on the caller's line.
#[track_caller]
pub fn attempt<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let line = line();
    let _caller = enter(line);
    work().map_err(|error| blame(name, line, error))
}
