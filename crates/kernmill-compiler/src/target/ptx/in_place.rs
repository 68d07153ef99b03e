//! Lets inline PTX update a variable in place.
//!
//! ```text
//! v0 = get x0()                  mov %r0, %x0;
//! v1 = inline(seed: v0)          mov %r1, %r0; { text on %r1 }      becomes      { text on %x0 }
//! set x0(v1)                     mov %x0, %r1;
//! ```
//!
//! An output that is only the seed of a later one shares its register, and such a *chain* may be in a variable too.
//!
//! The driver takes a move of a `wgmma`'s accumulator for a use of it, and would then wait for each product in turn.

use rustc_hash::FxHashSet;

use crate::ir::*;

#[derive(Default)]
pub struct InPlace {
    /// The outputs that are written straight into variables.
    homes: IdMap<Value, OutputHome>,
    /// For each output that continues a chain: the first of that chain.
    chains: IdMap<Value, Value>,
    /// The variable that holds a whole chain, by its first output.
    chain_homes: IdMap<Value, Var>,
    /// The `Set`s that would have put outputs in their homes, by their addresses.
    done: FxHashSet<*const Stmt>,
}

#[derive(Clone, Copy)]
pub struct OutputHome {
    pub var: Var,
    /// The variable already holds the output's seed.
    pub has_seed: bool,
}

/// What has been seen of one body, since its last statement that may change any variable.
#[derive(Default)]
struct Stretch {
    /// What variables are known to hold.
    contents: IdMap<Var, Value>,
    /// The number of the last statement that read or wrote each variable.
    last_accesses: IdMap<Var, usize>,
    /// The number of the statement that defined each output with no home.
    outputs: IdMap<Value, usize>,
}

impl InPlace {
    /// It also takes the moves that it saves off the values' `use_counts`.
    pub fn find(body: &[Stmt], use_counts: &mut [u32]) -> Self {
        let mut found = Self::default();
        found.search(body, use_counts);
        found
    }

    pub fn home(&self, output: Value) -> Option<OutputHome> {
        self.homes.get(output).copied()
    }

    /// The earlier output whose register this one keeps.
    pub fn first_of_chain(&self, output: Value) -> Option<Value> {
        self.chains.get(output).copied()
    }

    pub fn home_of_chain(&self, first: Value) -> Option<Var> {
        self.chain_homes.get(first).copied()
    }

    /// Whether inline text has already done the work of this `Set`.
    pub fn has_done(&self, stmt: &Stmt) -> bool {
        self.done.contains(&std::ptr::from_ref(stmt))
    }

    fn search(&mut self, body: &[Stmt], use_counts: &mut [u32]) {
        let mut stretch = Stretch::default();
        for (k, stmt) in body.iter().enumerate() {
            match stmt {
                Stmt::Get(value, var) | Stmt::Set(var, value) => {
                    stretch.contents.insert(*var, *value);
                    stretch.last_accesses.insert(*var, k);
                }
                Stmt::Inline(inline) => {
                    self.extend_chains(inline, &stretch, use_counts);
                    self.adopt_sets(inline, &body[k + 1..], &stretch, use_counts);
                    for &output in inline.outputs.iter().filter(|&&output| !self.homes.contains(output)) {
                        stretch.outputs.insert(output, k);
                    }
                }
                // A function may use any variable, and so may what a break leads to.
                _ if stmt.contains(&|inner| matches!(inner, Stmt::Call(_) | Stmt::Break(_))) => {
                    stretch = Stretch::default();
                }
                _ => {
                    for var in stmt.bodies().flat_map(|inner| vars_of(inner)) {
                        stretch.contents.remove(var);
                        stretch.last_accesses.insert(var, k);
                    }
                }
            }
            stmt.bodies().for_each(|inner| self.search(inner, use_counts));
        }
    }

    fn extend_chains(&mut self, inline: &Inline, stretch: &Stretch, use_counts: &[u32]) {
        for (&output, &seed) in inline.outputs.iter().zip(&inline.seeds) {
            let first = self.first_of_chain(seed).unwrap_or(seed);
            if stretch.outputs.contains(seed)
                && use_counts[seed.index()] == 1
                && !self.chain_homes.contains(first)
            {
                self.chains.insert(output, first);
            }
        }
    }

    /// Finds homes among the `Set`s that come straight after `inline`.
    fn adopt_sets(&mut self, inline: &Inline, rest: &[Stmt], stretch: &Stretch, use_counts: &mut [u32]) {
        let mut already_set = FxHashSet::default();
        for stmt in rest {
            let &Stmt::Set(var, value) = stmt else { break };
            let is_first_set = already_set.insert(var) && !self.homes.contains(value);
            let Some(index) =
                inline.outputs.iter().position(|&output| output == value).filter(|_| is_first_set)
            else {
                continue;
            };
            if let Some(first) = self.first_of_chain(value) {
                let is_free_throughout = stretch.last_accesses.get(var) < stretch.outputs.get(first);
                if is_free_throughout && use_counts[value.index()] == 1 {
                    self.chain_homes.insert(first, var);
                    self.done.insert(stmt);
                }
            } else {
                let seed = inline.seeds[index];
                let has_seed = stretch.contents.get(var) == Some(&seed);
                use_counts[seed.index()] -= u32::from(has_seed);
                use_counts[value.index()] -= 1;
                self.homes.insert(value, OutputHome { var, has_seed });
                self.done.insert(stmt);
            }
        }
    }
}
