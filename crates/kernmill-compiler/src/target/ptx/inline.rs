//! Users' own PTX, and what it asks of the module around it.

use super::PtxWriter;
use crate::ir::*;
use crate::target::put;

/// The oldest architecture that can take the address of a parameter.
const GENERIC_PARAMETERS: Architecture = Architecture::new(70, [7, 7]);
/// The oldest that converts to `bf16`.
const BF16: Architecture = Architecture::new(80, [7, 0]);

/// The oldest architecture that has all that `kernel` uses.
pub fn architecture(kernel: &Kernel) -> Architecture {
    let mut needed = Architecture::OLDEST;
    walk(&kernel.body, &mut |stmt| {
        needed = needed.join(match stmt {
            Stmt::Inline(inline) if let InlineKind::Require(required) = inline.kind => required,
            Stmt::Inline(_) if names_an_argument(stmt) => GENERIC_PARAMETERS,
            Stmt::Let(value) if matches!(kernel[*value].op, Op::Math(Math::ToBf16, ..)) => BF16,
            Stmt::Atomic(sum, AtomicOp::Add, ..) if kernel[*sum].ty == Ty::F64 => Architecture::ATOMIC_F64,
            _ => Architecture::OLDEST,
        });
    });
    needed
}

/// Whether it is inline text that takes the address of an argument.
pub fn names_an_argument(stmt: &Stmt) -> bool {
    let Stmt::Inline(inline) = stmt else { return false };
    inline.text.iter().any(|piece| matches!(piece, Piece::Argument(_)))
}

impl PtxWriter<'_> {
    pub(super) fn directives(&mut self) {
        let mut directives = vec![];
        walk(&self.kernel.body, &mut |stmt| match stmt {
            Stmt::Inline(inline) if inline.kind == InlineKind::Directive => directives.push(inline),
            _ => {}
        });
        for directive in directives {
            self.listing.locate(directive.position);
            let text = self.spliced(directive);
            put!(self, "{text}");
        }
    }

    pub(super) fn inline(&mut self, inline: &Inline) {
        if !matches!(inline.kind, InlineKind::Instructions | InlineKind::Overlapping(_)) {
            return;
        }
        for (&output, &seed) in inline.outputs.iter().zip(&inline.seeds) {
            let has_seed = self.in_place.home(output).is_some_and(|home| home.has_seed);
            if !has_seed && self.in_place.first_of_chain(output).is_none() {
                self.mov(self.kernel[seed].ty, &self.output(output), &self.value(seed));
            }
        }
        let text = self.spliced(inline);
        // A line of its own closes the block even after a comment.
        put!(self, "{{ {text}\n  }}");
        for &output in &inline.outputs {
            if self.in_place.home(output).is_some() && self.use_counts[output.index()] > 0 {
                self.mov(self.kernel[output].ty, &self.value(output), &self.output(output));
            }
        }
    }

    /// The register in which the text leaves an output.
    fn output(&self, output: Value) -> String {
        self.in_place.home(output).map_or_else(|| self.value(output), |home| self.var(home.var))
    }

    /// The text with its operands filled in. It first writes the instructions that compute any address among them.
    fn spliced(&mut self, Inline { text, inputs, outputs, access, .. }: &Inline) -> String {
        let address = access.map(|access| self.address(&access, &[]).place);
        let piece = |piece: &Piece| match *piece {
            Piece::Text(ref text) => text.clone(),
            Piece::Operand(k) => match self.kernel[inputs[k]] {
                Def { op: Op::Const(bits), ty, .. } if ty.is_integer() => ty.integer(bits).to_string(),
                _ => self.operand(inputs[k]),
            },
            Piece::Register(k) => self.value(inputs[k]),
            Piece::Output(k) => self.output(outputs[k]),
            Piece::Memory => address.clone().unwrap_or_default(),
            Piece::Argument(word) => {
                let offset = 4 * word;
                let address = "mov.u64 %far, arguments; cvta.param.u64 %far, %far;";
                put!(self, "{address} add.u64 %far, %far, {offset};");
                "%far".into()
            }
        };
        text.iter().map(piece).collect()
    }
}
