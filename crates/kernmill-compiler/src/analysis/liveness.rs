//! Which variables and local arrays may still be read, at each place where paths meet.
//!
//! ```text
//! loop l0                        at the head: x0 and x1
//!   set x0(get x0() + get x1())
//!   if ..: break l0
//! store m0(Index, get x0())      at the exit: x0 alone
//! ```

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::*;

/// Something of a thread's own that it writes and reads back.
#[derive(Clone, Copy)]
pub enum Storage {
    Var(Var),
    Array(MemoryId),
}

impl Storage {
    /// Its word in a [`LiveSet`], and its bit there.
    fn place(self) -> (usize, u64) {
        let number = match self {
            Self::Var(var) => 2 * var.index(),
            Self::Array(memory) => 2 * memory.index() + 1,
        };
        (number / 64, 1 << (number % 64))
    }
}

#[derive(Clone, Default)]
pub struct LiveSet(SmallVec<[u64; 2]>);

impl LiveSet {
    pub fn contains(&self, storage: Storage) -> bool {
        let (word, bit) = storage.place();
        self.0.get(word).is_some_and(|bits| bits & bit != 0)
    }

    /// Gives whether it has grown.
    pub fn add_all(&mut self, other: &Self) -> bool {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        let mut grew = false;
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            grew |= other & !*own != 0;
            *own |= other;
        }
        grew
    }

    fn set(&mut self, storage: Storage, is_live: bool) {
        let (word, bit) = storage.place();
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] = if is_live { self.0[word] | bit } else { self.0[word] & !bit };
    }
}

pub struct LiveAtBranch {
    pub before_else: LiveSet,
    pub after: LiveSet,
}

/// For a kernel that has no functions.
#[derive(Default)]
pub struct Liveness {
    /// Just after the statement that has each label.
    pub at_exit: IdMap<Label, LiveSet>,
    /// At the start of each loop's iterations.
    pub at_head: IdMap<Label, LiveSet>,
    /// An `If` has no label, so it is known by its address.
    at_branch: FxHashMap<*const Stmt, LiveAtBranch>,
    /// More is live at some loop's head, so the kernel must be walked again.
    grew: bool,
}

impl Liveness {
    pub fn of(kernel: &Kernel) -> Self {
        let mut found = Self { grew: true, ..Self::default() };
        while std::mem::take(&mut found.grew) {
            found.body(kernel, &kernel.body, &mut LiveSet::default());
        }
        found
    }

    pub fn at_branch(&self, branch: &Stmt) -> &LiveAtBranch {
        &self.at_branch[&std::ptr::from_ref(branch)]
    }

    /// Turns what is `live` after `body` into what is live before it.
    fn body(&mut self, kernel: &Kernel, body: &[Stmt], live: &mut LiveSet) {
        for stmt in body.iter().rev() {
            if let Some(label) = stmt.label() {
                self.at_exit.insert(label, live.clone());
            }
            match stmt {
                Stmt::Get(_, var) => live.set(Storage::Var(*var), true),
                Stmt::Set(var, _) => live.set(Storage::Var(*var), false),
                Stmt::Load(_, access) if kernel[access.memory].space == Space::Private => {
                    live.set(Storage::Array(access.memory), true)
                }
                Stmt::Break(label) => *live = self.at_exit[*label].clone(),
                Stmt::If(_, then, otherwise) => {
                    let mut sets = LiveAtBranch { before_else: live.clone(), after: live.clone() };
                    self.body(kernel, otherwise, &mut sets.before_else);
                    self.body(kernel, then, live);
                    live.add_all(&sets.before_else);
                    self.at_branch.insert(stmt, sets);
                }
                Stmt::Block(_, body) => self.body(kernel, body, live),
                Stmt::Loop { label, body, .. } => {
                    *live = self.repeat(kernel, *label, body, &LiveSet::default())
                }
                Stmt::For(range) => *live = self.repeat(kernel, range.label, &range.body, live),
                _ => {}
            }
        }
    }

    /// What is live at a loop's head. If it can end there, what is then live is `at_end`.
    fn repeat(&mut self, kernel: &Kernel, label: Label, body: &[Stmt], at_end: &LiveSet) -> LiveSet {
        let mut at_head = self.at_head.remove(label).unwrap_or_default();
        at_head.add_all(at_end);
        let mut live = at_head.clone();
        self.body(kernel, body, &mut live);
        self.grew |= at_head.add_all(&live);
        self.at_head.insert(label, at_head.clone());
        at_head
    }
}
