//! Which memories give each load the same value when a part of the primal is run again.
//!
//! A derivative writes no buffer, so that holds for a buffer only if the kernel does not write it either. It does write shared and local
//! arrays, but runs the iterations of a reversed loop late and out of order. So no store may come within or after a reversed loop that loads.
//!
//! An array that is used only within one loop must also be *refilled*, so that an iteration's loads see the same whichever iteration ran before.
//! Rust has every local array initialised. A shared one is refilled if its stores come before its loads, and write the same places each time:
//!
//! ```text
//! for t in 0..tiles
//!   store m2(Local, load m0(..))
//!   barrier()
//!   for k in 0..256
//!     load m2(k)
//!   barrier()
//! ```

use crate::ir::*;

/// How far two values are compared before they count as different.
const DEEPEST_COMPARISON: u32 = 12;

/// Whether a statement is a loop that is reversed, and that then repeats any loads from this memory.
pub type LoadsLate<'a> = &'a dyn Fn(&Stmt, MemoryId) -> bool;

/// For each memory: whether its loads can be run again.
pub fn repeatable_memories(kernel: &Kernel, loads_late: LoadsLate) -> Vec<bool> {
    let is_repeatable = |memory: MemoryId| {
        let is_written = contains(&kernel.body, &|stmt| stmt.touches(memory) && !is_load(stmt));
        match kernel[memory].space {
            Space::Shared | Space::Private if is_written => is_replayable(kernel, memory, loads_late),
            _ => !is_written,
        }
    };
    kernel.memory_ids().map(is_repeatable).collect()
}

fn is_load(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Load(..) | Stmt::LoadUniform(..))
}

fn is_replayable(kernel: &Kernel, memory: MemoryId, loads_late: LoadsLate) -> bool {
    if contains(&kernel.body, &|stmt| {
        stmt.touches(memory) && !is_load(stmt) && !matches!(stmt, Stmt::Store(..))
    }) {
        return false;
    }
    // The innermost body that has all of its accesses.
    let mut region = &kernel.body;
    let mut is_in_loop = false;
    let mut fills = Fills { kernel, memory, varying: IdMap::default() };
    let uses = |body: &[Stmt]| contains(body, &|stmt| stmt.touches(memory));
    while let [only] = Vec::from_iter(region.iter().filter(|stmt| uses(std::slice::from_ref(stmt))))[..]
        && let [inner] = Vec::from_iter(only.bodies().filter(|body| uses(body)))[..]
    {
        is_in_loop |= only.is_loop();
        only.results().iter().for_each(|&index| fills.varying.insert(index, ()));
        region = inner;
    }
    if !is_in_loop || kernel[memory].space == Space::Private {
        return stores_come_first(region, memory, &|stmt| loads_late(stmt, memory), &mut false);
    }
    fills.note_varying(&kernel.body, region);
    stores_come_first(region, memory, &|stmt| stmt.is_loop() || is_load(stmt), &mut false)
        && fills.stores(region).is_some()
}

/// Whether no store is within or after a statement that `counts` and that loads.
fn stores_come_first(
    body: &[Stmt],
    memory: MemoryId,
    counts: &dyn Fn(&Stmt) -> bool,
    has_loaded: &mut bool,
) -> bool {
    body.iter().all(|stmt| {
        *has_loaded |= counts(stmt) && stmt.contains(&|inner| inner.touches(memory) && is_load(inner));
        let is_late_store = *has_loaded && stmt.touches(memory) && !is_load(stmt);
        !is_late_store && stmt.bodies().all(|inner| stores_come_first(inner, memory, counts, has_loaded))
    })
}

struct Fills<'a> {
    kernel: &'a Kernel,
    memory: MemoryId,
    /// The values that may differ from one run of the region to the next.
    varying: IdMap<Value, ()>,
}

struct Fill<'a> {
    access: &'a Access,
    is_conditional: bool,
}

impl<'a> Fills<'a> {
    /// What is defined outside all loops is the same in every run.
    fn note_varying(&mut self, body: &Body, region: &Body) {
        for stmt in body.iter().filter(|_| !std::ptr::eq(body, region)) {
            if stmt.is_loop() {
                stmt.bodies().for_each(|inner| walk(inner, &mut |stmt| self.note_results(stmt)));
            } else {
                stmt.bodies().for_each(|inner| self.note_varying(inner, region));
            }
        }
    }

    fn note_results(&mut self, stmt: &Stmt) {
        let follows_operands = match stmt {
            Stmt::Load(_, access) => self.kernel[access.memory].is_read_only(),
            _ => matches!(stmt, Stmt::Let(_) | Stmt::For(_)),
        };
        if !follows_operands || self.any_varies(&self.kernel.uses(stmt)) {
            stmt.results().iter().for_each(|&result| self.varying.insert(result, ()));
        }
    }

    fn any_varies(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.varying.contains(value))
    }

    /// The stores of `body`, if they write the same places in each run.
    fn stores(&self, body: &'a [Stmt]) -> Option<Vec<Fill<'a>>> {
        let is_store = |stmt: &Stmt| stmt.touches(self.memory) && !is_load(stmt);
        let mut all = vec![];
        for stmt in body.iter().filter(|stmt| stmt.contains(&is_store)) {
            match stmt {
                Stmt::Store(access, _) if !self.any_varies(&[access.at, access.guard]) => {
                    all.push(Fill { access, is_conditional: false });
                }
                Stmt::If(condition, then, otherwise) if self.any_varies(&[*condition]) => {
                    let [then, otherwise] = [self.stores(then)?, self.stores(otherwise)?];
                    let agree =
                        then.iter().zip(&otherwise).all(|(first, second)| self.are_alike(first, second));
                    all.extend((agree && then.len() == otherwise.len()).then_some(then)?);
                }
                Stmt::If(..) | Stmt::For(_) if !self.any_varies(&self.kernel.uses(stmt)) => {
                    if stmt.label().is_some_and(|label| stmt.bodies().any(|inner| breaks_to(inner, label))) {
                        return None;
                    }
                    for inner in stmt.bodies() {
                        all.extend(
                            self.stores(inner)?.into_iter().map(|fill| Fill { is_conditional: true, ..fill }),
                        );
                    }
                }
                _ => return None,
            }
        }
        Some(all)
    }

    fn are_alike(&self, first: &Fill, second: &Fill) -> bool {
        !first.is_conditional
            && !second.is_conditional
            && first.access.size == second.access.size
            && are_equal(self.kernel, first.access.at, second.access.at)
            && are_equal(self.kernel, first.access.guard, second.access.guard)
    }
}

/// Whether two values are computed alike, though perhaps in different branches.
pub fn are_equal(kernel: &Kernel, first: Value, second: Value) -> bool {
    are_equal_within(kernel, [first, second], DEEPEST_COMPARISON)
}

fn are_equal_within(kernel: &Kernel, [first, second]: [Value; 2], depth: u32) -> bool {
    let [a, b] = [kernel[first], kernel[second]];
    let bare = |op: Op| op.map(|_| Value(0));
    let mut operands = a.op.operands().into_iter().zip(b.op.operands());
    first == second
        || depth > 0
            && a.op != Op::Result
            && (a.ty, bare(a.op)) == (b.ty, bare(b.op))
            && operands.all(|(x, y)| are_equal_within(kernel, [x, y], depth - 1))
}
