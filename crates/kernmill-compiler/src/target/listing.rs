//! Generated code, and the Rust that each part of it came from.

use crate::ir::Position;

pub struct Listing {
    pub text: String,
    /// In order. The first is the kernel's own position.
    origins: Vec<TextOrigin>,
}

/// The text from this byte on comes from this position.
struct TextOrigin {
    byte: usize,
    position: &'static Position,
}

impl Listing {
    pub(super) fn new(kernel: &'static Position) -> Self {
        Self { text: String::new(), origins: vec![TextOrigin { byte: 0, position: kernel }] }
    }

    pub(super) fn push_line(&mut self, depth: usize, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", depth).chain([line, "\n"]));
    }

    /// Says where the text from here on comes from.
    pub(super) fn locate(&mut self, position: &'static Position) {
        self.origins.push(TextOrigin { byte: self.text.len(), position });
    }

    /// Where a line comes from, counting from 1. With no line, that is the kernel as a whole.
    pub fn origin(&self, line: Option<usize>) -> &'static Position {
        let earlier_lines = self.text.split_inclusive('\n').take(line.unwrap_or(1).saturating_sub(1));
        let start: usize = earlier_lines.map(str::len).sum();
        self.origins[self.origins.partition_point(|origin| origin.byte <= start) - 1].position
    }
}
