//! Text in a target's own language, which the passes carry through unread.

use std::fmt;
use std::sync::Arc;

use super::{Access, Position, Value};

/// It is never removed, and no access is moved across it.
#[derive(Clone, Debug)]
pub struct Inline {
    pub kind: InlineKind,
    pub text: Arc<[Piece]>,
    pub inputs: Vec<Value>,
    /// What each output holds beforehand.
    pub seeds: Vec<Value>,
    pub outputs: Vec<Value>,
    pub access: Option<Access>,
    pub position: &'static Position,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InlineKind {
    Instructions,
    /// PTX that stands between a kernel's parameters and its body.
    Directive,
    /// It has no text.
    Require(Architecture),
    /// WGSL on cooperative matrices: an expression for one of this role, or else a statement. The IR takes
    /// such a matrix for a `U32`, which may only be passed on.
    Cooperative(Option<&'static str>),
}

#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    /// An input, which may be written in place if it is a constant.
    Operand(usize),
    Register(usize),
    Output(usize),
    /// In PTX the address of the access, and in WGSL the name of its memory.
    Memory,
    /// The generic address of the argument that starts at this word.
    Argument(u32),
}

/// A PTX target and version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture {
    /// As in `sm_90`.
    pub capability: u32,
    /// As in `sm_90a`, which no later GPU runs.
    pub specific: bool,
    pub version: [u32; 2],
}

impl Architecture {
    /// What a kernel gets that asks for nothing more.
    pub const OLDEST: Self = Self::new(50, [6, 0]);

    pub const fn new(capability: u32, version: [u32; 2]) -> Self {
        Self { capability, specific: false, version }
    }

    pub fn parse(target: &str, version: &str) -> Option<Self> {
        let (number, (major, minor)) = (target.strip_prefix("sm_")?, version.split_once('.')?);
        Some(Self {
            capability: number.strip_suffix('a').unwrap_or(number).parse().ok()?,
            specific: number.ends_with('a'),
            version: [major.parse().ok()?, minor.parse().ok()?],
        })
    }

    /// The least that has all of both.
    pub fn join(self, other: Self) -> Self {
        Self { version: self.version.max(other.version), ..self.max(other) }
    }

    /// For a GPU's own capability and its driver's version.
    pub fn runs(self, code: Self) -> bool {
        self.version >= code.version
            && if code.specific {
                self.capability == code.capability
            } else {
                self.capability >= code.capability
            }
    }

    pub fn target(self) -> String {
        format!("sm_{}{}", self.capability, if self.specific { "a" } else { "" })
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PTX {}.{} for {}", self.version[0], self.version[1], self.target())
    }
}
