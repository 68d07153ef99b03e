//! Lets inline PTX change a variable in place.
//!
//! The driver takes a move of `wgmma`'s sums for a use of them, and then waits for each product in turn.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::*;

#[derive(Default)]
pub struct Homes {
    /// For an output that is put straight into a variable: that, and whether it already holds the seed.
    pub of: FxHashMap<Value, (Var, bool)>,
    /// The statements that would have put them there.
    pub done: FxHashSet<*const Stmt>,
}

impl Homes {
    /// Takes the moves that it saves off each value's `uses`.
    pub fn find(&mut self, body: &[Stmt], uses: &mut [u32]) {
        let mut holds = FxHashMap::default();
        for (k, stmt) in body.iter().enumerate() {
            match stmt {
                Stmt::Get(value, var) | Stmt::Set(var, value) => drop(holds.insert(*var, *value)),
                Stmt::Inline(inline) => {
                    let mut taken = FxHashSet::default();
                    for next in &body[k + 1..] {
                        let &Stmt::Set(var, value) = next else { break };
                        let place = inline.outputs.iter().position(|&output| output == value);
                        let (true, Some(place), false) =
                            (taken.insert(var), place, self.of.contains_key(&value))
                        else {
                            continue;
                        };
                        let (seed, is_held) =
                            (inline.seeds[place], holds.get(&var) == Some(&inline.seeds[place]));
                        uses[seed.index()] -= u32::from(is_held);
                        uses[value.index()] -= 1;
                        self.of.insert(value, (var, is_held));
                        self.done.insert(next);
                    }
                }
                _ => stmt.bodies().for_each(|inner| {
                    holds.clear();
                    self.find(inner, uses);
                }),
            }
        }
    }
}
