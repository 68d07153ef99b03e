//! Text in a target's own language: inline PTX, and WGSL's cooperative matrices. The passes carry it through unread.

use std::fmt;
use std::sync::Arc;

use super::parse::parsed_by_name;
use super::{Access, Position, Value};

/// A statement with unknown effects. It is never removed, and no access is moved across it.
#[derive(Clone, Debug)]
pub struct Inline {
    pub kind: InlineKind,
    pub text: Arc<[Piece]>,
    /// The values that the text reads.
    pub inputs: Vec<Value>,
    /// For each output: what it holds when the text starts, which the text may read or leave as it is.
    pub seeds: Vec<Value>,
    /// The values that the text writes.
    pub outputs: Vec<Value>,
    /// The memory that [`Piece::Memory`] names.
    pub access: Option<Access>,
    pub position: &'static Position,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InlineKind {
    /// PTX instructions, which run where the statement stands.
    Instructions,
    /// The same, with a part in products that run in the background.
    Overlapping(Overlap),
    /// PTX that stands between a kernel's parameters and its body.
    Directive,
    /// Says that the kernel needs this architecture. It has no text.
    Require(Architecture),
    /// WGSL on cooperative matrices. With a role, which is "A", "B" or "C", it is an expression for a matrix of that
    /// role. Without one it is a statement. The IR types such a matrix as a `U32`, which may only be passed on.
    Cooperative(Option<&'static str>),
}

parsed_by_name! {
    /// What [`overlap`](crate::passes::overlap) knows about some PTX.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Overlap {
        /// It starts a product. Until a `Wait`, its outputs may only be the seeds of another `Product` or of that `Wait`.
        Product,
        /// It waits for every product so far. Its outputs are its seeds.
        Wait,
        /// It changes nothing that a running product reads.
        Harmless,
        /// It is harmless, and waits for the copy that its inputs name. So it need not be repeated before a barrier.
        Arrival,
        /// It lets others overwrite what the products of an earlier iteration have read.
        Release,
    }
}

/// A part of the text. Each number is an index into the inputs or the outputs.
#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    /// An input, which may be written in place if it is a constant.
    Operand(usize),
    /// An input, in a register even if it is a constant.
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
    /// The major and minor version of PTX.
    pub version: [u32; 2],
}

impl Architecture {
    /// What a kernel gets that asks for nothing more.
    pub const OLDEST: Self = Self::new(50, [6, 0]);
    /// The first with `atom.add.f64`.
    pub const ATOMIC_F64: Self = Self::new(60, [6, 0]);
    /// The first with `red.add.v4.f32`.
    pub const VECTOR_ATOMICS: Self = Self::new(90, [8, 1]);

    pub const fn new(capability: u32, version: [u32; 2]) -> Self {
        Self { capability, specific: false, version }
    }

    /// From a target such as "sm_90a" and a version such as "8.0".
    pub fn parse(target: &str, version: &str) -> Option<Self> {
        let number = target.strip_prefix("sm_")?;
        let (major, minor) = version.split_once('.')?;
        Some(Self {
            capability: number.strip_suffix('a').unwrap_or(number).parse().ok()?,
            specific: number.ends_with('a'),
            version: [major.parse().ok()?, minor.parse().ok()?],
        })
    }

    /// The oldest architecture that has all that both have.
    pub fn join(self, other: Self) -> Self {
        Self { version: self.version.max(other.version), ..self.max(other) }
    }

    /// Whether a GPU with this capability, whose driver has this version, runs `code`.
    pub fn runs(self, code: Self) -> bool {
        let has_capability = if code.specific {
            self.capability == code.capability
        } else {
            self.capability >= code.capability
        };
        has_capability && self.version >= code.version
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
