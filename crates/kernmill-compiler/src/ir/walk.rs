//! Walks over a body and all that is nested in it.
//!
//! Their closures are trait objects, so that the many callers share one copy of each walk.

use super::{Body, FunctionId, IdMap, Label, Stmt, Var};
use crate::sorting::sort_and_dedup;

/// Visits each statement, and then those nested in it.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.bodies().for_each(|inner| walk(inner, visit));
    }
}

/// As [`walk`], but it skips the functions that `body` defines.
pub fn walk_own<'a>(body: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
    for stmt in body.iter().filter(|stmt| !matches!(stmt, Stmt::Define(_))) {
        visit(stmt);
        stmt.bodies().for_each(|inner| walk_own(inner, visit));
    }
}

/// Whether some statement passes `test`.
pub fn contains(body: &[Stmt], test: &dyn Fn(&Stmt) -> bool) -> bool {
    body.iter().any(|stmt| stmt.contains(test))
}

/// The number of statements.
pub fn size(body: &[Stmt]) -> usize {
    body.iter().map(|stmt| 1 + stmt.bodies().map(|inner| size(inner)).sum::<usize>()).sum()
}

/// How many statements call each function.
pub fn count_calls(body: &[Stmt]) -> IdMap<FunctionId, usize> {
    let mut counts = IdMap::default();
    walk(body, &mut |stmt| {
        if let Stmt::Call(call) = stmt {
            *counts.get_or_insert_with(call.function, || 0) += 1;
        }
    });
    counts
}

/// The variables that `body` reads or writes outside the functions that it defines, in order.
pub fn vars_of(body: &[Stmt]) -> Vec<Var> {
    let mut vars = vec![];
    walk_own(body, &mut |stmt| {
        if let Stmt::Get(_, var) | Stmt::Set(var, _) = stmt {
            vars.push(*var);
        }
    });
    sort_and_dedup(&mut vars);
    vars
}

/// The variables that these bodies set, in order.
pub fn assigned(bodies: &[&Body]) -> Vec<Var> {
    let mut vars = vec![];
    for body in bodies {
        walk(body, &mut |stmt| {
            if let Stmt::Set(var, _) = stmt {
                vars.push(*var);
            }
        });
    }
    sort_and_dedup(&mut vars);
    vars
}

pub fn breaks_to(body: &[Stmt], label: Label) -> bool {
    contains(body, &|stmt| matches!(stmt, Stmt::Break(target) if *target == label))
}

/// Whether every path through `body` ends in a break, so that no thread reaches its end.
pub fn leaves(body: &[Stmt]) -> bool {
    match body.last() {
        Some(Stmt::Break(_)) => true,
        Some(Stmt::If(_, then, otherwise)) => leaves(then) && leaves(otherwise),
        _ => false,
    }
}
