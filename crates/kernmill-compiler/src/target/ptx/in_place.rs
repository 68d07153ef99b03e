//! Lets inline PTX update a variable in place.
//!
//! ```text
//! v0 = get x0()                  mov %r0, %x0;
//! v1 = inline(seed: v0)          mov %r1, %r0; { text on %r1 }      becomes      { text on %x0 }
//! set x0(v1)                     mov %x0, %r1;
//! ```
//!
//! The driver takes a move of a `wgmma`'s accumulator for a use of it, and would then wait for each product in turn.

use rustc_hash::FxHashSet;

use crate::ir::*;

#[derive(Default)]
pub struct InPlace {
    /// The outputs that are written straight into variables.
    homes: IdMap<Value, OutputHome>,
    /// The `Set`s that would have put them there, by their addresses.
    done: FxHashSet<*const Stmt>,
}

#[derive(Clone, Copy)]
pub struct OutputHome {
    pub var: Var,
    /// The variable already holds the output's seed.
    pub has_seed: bool,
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

    /// Whether inline text has already done the work of this `Set`.
    pub fn has_done(&self, stmt: &Stmt) -> bool {
        self.done.contains(&std::ptr::from_ref(stmt))
    }

    fn search(&mut self, body: &[Stmt], use_counts: &mut [u32]) {
        let mut contents = IdMap::default();
        for (k, stmt) in body.iter().enumerate() {
            match stmt {
                Stmt::Get(value, var) | Stmt::Set(var, value) => contents.insert(*var, *value),
                Stmt::Inline(inline) => self.adopt_sets(inline, &body[k + 1..], &contents, use_counts),
                // A function or a nested body may change any variable.
                _ if stmt.is_compound() || matches!(stmt, Stmt::Call(_)) => contents = IdMap::default(),
                _ => {}
            }
            stmt.bodies().for_each(|inner| self.search(inner, use_counts));
        }
    }

    /// Finds homes among the `Set`s that come straight after `inline`. `contents` is what variables are known to hold.
    fn adopt_sets(
        &mut self,
        inline: &Inline,
        rest: &[Stmt],
        contents: &IdMap<Var, Value>,
        use_counts: &mut [u32],
    ) {
        let mut already_set = FxHashSet::default();
        for stmt in rest {
            let &Stmt::Set(var, value) = stmt else { break };
            if already_set.insert(var)
                && !self.homes.contains(value)
                && let Some(index) = inline.outputs.iter().position(|&output| output == value)
            {
                let seed = inline.seeds[index];
                let has_seed = contents.get(var) == Some(&seed);
                use_counts[seed.index()] -= u32::from(has_seed);
                use_counts[value.index()] -= 1;
                self.homes.insert(value, OutputHome { var, has_seed });
                self.done.insert(stmt);
            }
        }
    }
}
