//! Splits each shuffle of a float into shuffles of its words. Only a kernel that is differentiated has such shuffles.
//!
//! ```text
//! v1: F32 = shuffle(v0, lane)    v2: U32 = shuffle(Bitcast(v0), lane)
//!                                v1: F32 = Bitcast(v2)
//! ```

use crate::ir::*;

pub fn split(kernel: &Kernel) -> Kernel {
    ShuffleWords.run(kernel)
}

struct ShuffleWords;

impl Pass for ShuffleWords {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let Stmt::Shuffle(result, value, lane) = *stmt else { return self.copy(r, stmt) };
        let [value, lane] = [value, lane].map(|old| self.value(r, old));
        let words = r.b.words(value);
        let words = Vec::from_iter(words.into_iter().map(|word| r.b.shuffle(word, lane)));
        let received = r.b.join(r.old[result].ty, &words);
        r.define(result, received);
    }
}
