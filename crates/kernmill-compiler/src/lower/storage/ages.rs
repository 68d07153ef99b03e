//! Which variables are older than which loops.
//!
//! An iteration may read what a later line wrote in the iteration before:
//!
//! ```text
//! let mut best = None;
//! for item in items {
//!     if let Some(old) = best { .. }      // On the first reading, `best` has never been a `Some`.
//!     best = Some(item);
//! }
//! ```
//!
//! So a loop's body is lowered again if a variable from before the loop has *grown*: it gained a variant that had been
//! asked for in vain, or a reference in it lost a guarantee. Nothing ever shrinks, so this ends, and most loops are
//! lowered once.

/// When something was made, by a clock that ticks for each variable and each closure's loan.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Birth(usize);

#[derive(Default)]
pub struct Ages {
    now: Birth,
    /// The time at the start of each enclosing loop.
    loops: Vec<Birth>,
    /// The oldest variable that has grown within the innermost loop.
    oldest_grown: Option<Birth>,
}

/// What [`Ages`] knew outside a loop or a function.
pub struct Outside {
    loops: Vec<Birth>,
    oldest_grown: Option<Birth>,
}

impl Ages {
    pub fn tick(&mut self) -> Birth {
        self.now.0 += 1;
        self.now
    }

    pub fn note_growth(&mut self, variable: Birth) {
        self.oldest_grown = Some(self.oldest_grown.map_or(variable, |oldest| oldest.min(variable)));
    }

    /// Whether `holder` is from before some enclosing loop that `held` was made in.
    pub fn outlasts_iteration(&self, holder: Birth, held: Birth) -> bool {
        self.loops.iter().any(|start| (holder..held).contains(start))
    }

    pub fn enter_loop(&mut self) -> Outside {
        let outside = Outside { loops: self.loops.clone(), oldest_grown: self.oldest_grown.take() };
        self.loops.push(self.now);
        outside
    }

    /// Returns whether the loop's body must be lowered again.
    pub fn leave_loop(&mut self, outside: Outside) -> bool {
        let start = self.loops[outside.loops.len()];
        let grown = self.oldest_grown;
        self.leave_function(outside);
        grown.inspect(|&variable| self.note_growth(variable)).is_some_and(|variable| variable <= start)
    }

    /// A real function's body is in none of its caller's loops.
    pub fn enter_function(&mut self) -> Outside {
        Outside { loops: std::mem::take(&mut self.loops), oldest_grown: self.oldest_grown }
    }

    pub fn leave_function(&mut self, outside: Outside) {
        self.loops = outside.loops;
        self.oldest_grown = outside.oldest_grown;
    }
}
