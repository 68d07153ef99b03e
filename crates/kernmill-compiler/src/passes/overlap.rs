//! Keeps the tensor cores busy, by doing other work between the start of a `wgmma` and the wait for it.
//!
//! ```text
//! if(c)                          v0 = inline Product(x)
//!   inline Release()             if(c)                        the release runs while the first product does,
//! v0 = inline Product(x)           inline Release()
//! v1 = inline Wait(v0)           v2 = inline Product(y)       the second starts before the first has ended,
//! v2 = inline Product(y)         v4 = inline Product(v2)      and the third continues the second with no wait
//! v3 = inline Wait(v2)           v1 = inline Wait(v0)
//! v4 = inline Product(v3)        v5 = inline Wait(v4)
//! v5 = inline Wait(v4)
//! ```
//!
//! Statements only move down within their own body, so every product has ended by the end of the body that started it.

use rustc_hash::FxHashSet;

use crate::ir::*;

pub fn overlap(kernel: &mut Kernel) {
    if contains(&kernel.body, &|stmt| part(stmt) == Some(Overlap::Wait)) {
        let use_counts = kernel.use_counts();
        let mut body = std::mem::take(&mut kernel.body);
        reorder(kernel, &use_counts, &mut body);
        kernel.body = body;
    }
}

fn reorder(kernel: &Kernel, use_counts: &[u32], body: &mut Body) {
    body.iter_mut().flat_map(Stmt::bodies_mut).for_each(|inner| reorder(kernel, use_counts, inner));
    drop_repeated_arrivals(body);
    put_off_release(body);
    put_off_waits(kernel, use_counts, body);
}

fn drop_repeated_arrivals(body: &mut Body) {
    let mut awaited = FxHashSet::default();
    body.retain(|stmt| {
        if stmt.contains(&|inner| matches!(inner, Stmt::Barrier(_) | Stmt::Call(_))) {
            awaited.clear();
        }
        match stmt {
            Stmt::Inline(inline) if part(stmt) == Some(Overlap::Arrival) => {
                awaited.insert(inline.inputs.clone())
            }
            _ => true,
        }
    });
}

fn part(stmt: &Stmt) -> Option<Overlap> {
    let Stmt::Inline(inline) = stmt else { return None };
    if let InlineKind::Overlapping(part) = inline.kind { Some(part) } else { None }
}

/// Whether it may run while products do, as far as memory goes.
fn is_harmless(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Let(_) | Stmt::Get(..) | Stmt::Set(..) | Stmt::Load(..) | Stmt::Together(_) => true,
        Stmt::Inline(inline) => matches!(
            inline.kind,
            InlineKind::Require(_)
                | InlineKind::Overlapping(Overlap::Product | Overlap::Harmless | Overlap::Arrival)
        ),
        _ => false,
    }
}

/// Moves a branch that only releases a stage to just before the next wait. It stays if a chain of products follows,
/// since the first of those may not start until another warpgroup's whole chain has run.
fn put_off_release(body: &mut Body) {
    let releases = |stmt: &Stmt| part(stmt) == Some(Overlap::Release);
    let does_more = |stmt: &Stmt| !(matches!(stmt, Stmt::If(..)) || releases(stmt) || is_harmless(stmt));
    let Some(start) = body.iter().position(|stmt| stmt.contains(&releases) && !stmt.contains(&does_more))
    else {
        return;
    };
    let vars = vars_of(&body[start..=start]);
    let is_in_the_way = |stmt: &Stmt| match stmt {
        Stmt::Get(_, var) | Stmt::Set(var, _) => vars.contains(var),
        _ => !is_harmless(stmt),
    };
    let passed = body[start + 1..].iter().take_while(|stmt| !is_in_the_way(stmt)).count();
    let Some(wait) = body.get(start + passed + 1).filter(|stmt| part(stmt) == Some(Overlap::Wait)) else {
        return;
    };
    let continues = |stmt: &Stmt| matches!(stmt, Stmt::Inline(inline) if inline.seeds == wait.results());
    if body[start].is_compound() && !body.iter().any(continues) {
        body[start..=start + passed].rotate_left(1);
    }
}

/// Waits that have been put off, with the `Set`s of their outputs.
#[derive(Default)]
struct Postponed {
    stmts: Vec<Stmt>,
    values: FxHashSet<Value>,
    vars: FxHashSet<Var>,
}

impl Postponed {
    /// Drops a wait whose outputs are only the accumulator of `product`.
    fn chain(&mut self, product: &mut Inline, use_counts: &[u32]) {
        let is_only_use = product.seeds.iter().all(|seed| use_counts[seed.index()] == 1);
        let wait = self.stmts.iter().position(|stmt| stmt.results() == product.seeds && part(stmt).is_some());
        if let Some(wait) = wait.filter(|_| is_only_use)
            && let Stmt::Inline(wait) = self.stmts.remove(wait)
        {
            product.seeds = wait.seeds;
        }
    }

    fn is_needed_by(&self, kernel: &Kernel, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Get(_, var) | Stmt::Set(var, _) if self.vars.contains(var))
            || kernel.uses(stmt).iter().any(|value| self.values.contains(value))
    }
}

fn put_off_waits(kernel: &Kernel, use_counts: &[u32], body: &mut Body) {
    let mut postponed = Postponed::default();
    for mut stmt in std::mem::take(body) {
        if let Stmt::Inline(inline) = &mut stmt
            && inline.kind == InlineKind::Overlapping(Overlap::Product)
        {
            postponed.chain(inline, use_counts);
        }
        if part(&stmt) == Some(Overlap::Wait) {
            postponed.values.extend(stmt.results());
            postponed.stmts.push(stmt);
        } else if let Stmt::Set(var, value) = stmt
            && postponed.values.contains(&value)
        {
            postponed.vars.insert(var);
            postponed.stmts.push(stmt);
        } else {
            if !is_harmless(&stmt) || postponed.is_needed_by(kernel, &stmt) {
                body.extend(std::mem::take(&mut postponed).stmts);
            }
            body.push(stmt);
        }
    }
    body.extend(postponed.stmts);
}
