//! A function's [tree](kernmill_tree), as it lies in the program.

use std::fmt;
use std::sync::OnceLock;

pub use kernmill_tree::Unroll;
use kernmill_tree::{Expr, Function, Mention, SourceSpan};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: &'static str,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// Each device function has one as a `static`, which is decoded when a kernel first needs it.
pub struct Tree {
    bytes: &'static [u8],
    /// For each mention of a local, the mention that declared it. Only rustc can tell that, so it is not in the bytes.
    declarations: &'static [Mention],
    function: OnceLock<Function>,
    positions: OnceLock<Vec<Position>>,
}

impl Tree {
    pub const fn new(bytes: &'static [u8], declarations: &'static [Mention]) -> Self {
        Self { bytes, declarations, function: OnceLock::new(), positions: OnceLock::new() }
    }

    pub fn function(&'static self) -> &'static Function {
        self.function
            .get_or_init(|| Function::from_bytes(self.bytes).expect("the macros of this version wrote it"))
    }

    pub fn declaration(&self, mention: Mention) -> Mention {
        self.declarations[mention as usize]
    }

    /// Its address tells `expr` from every other expression.
    pub fn position(&'static self, expr: &Expr) -> &'static Position {
        let positions = self.positions.get_or_init(|| {
            let Function { files, spans, .. } = self.function();
            let position = |&SourceSpan { file, line, column }| Position {
                file: &files[usize::from(file)],
                line,
                column,
            };
            spans.iter().map(position).collect()
        });
        &positions[expr.span as usize]
    }
}
