//! Generated code, and the Rust that each part of it came from.

use crate::ir::Position;

pub struct Listing {
    pub text: String,
    /// Each position with the byte at which its code starts, in order. The first is the kernel's own.
    origins: Vec<(usize, &'static Position)>,
}

impl Listing {
    pub(super) fn new(kernel: &'static Position) -> Self {
        Self { text: String::new(), origins: vec![(0, kernel)] }
    }

    /// Says where the text from here on comes from.
    pub(super) fn locate(&mut self, position: &'static Position) {
        self.origins.push((self.text.len(), position));
    }

    /// Where a line comes from, counting from 1. With no line, that is the kernel as a whole.
    pub fn origin(&self, line: Option<usize>) -> &'static Position {
        let earlier_lines = self.text.split_inclusive('\n').take(line.unwrap_or(1).saturating_sub(1));
        let start: usize = earlier_lines.map(str::len).sum();
        self.origins[self.origins.partition_point(|&(byte, _)| byte <= start) - 1].1
    }
}
