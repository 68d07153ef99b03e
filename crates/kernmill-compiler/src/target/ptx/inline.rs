//! Users' own PTX, and what it asks of the module around it.

use super::{Writer, untyped};
use crate::ir::*;
use crate::target::put;

/// The first with the address of a parameter.
const GENERIC_PARAMETERS: Architecture = Architecture::new(70, [7, 7]);
const BF16: Architecture = Architecture::new(80, [7, 0]);

/// The oldest that has all that `kernel` uses.
pub fn architecture(kernel: &Kernel) -> Architecture {
    let mut needed = Architecture::OLDEST;
    walk(&kernel.body, &mut |stmt| {
        needed = needed.join(match stmt {
            Stmt::Inline(inline) if let InlineKind::Require(own) = inline.kind => own,
            Stmt::Inline(inline) if names_an_argument(inline) => GENERIC_PARAMETERS,
            Stmt::Let(value) if matches!(kernel[*value].op, Op::Math(Math::ToBf16, ..)) => BF16,
            _ => Architecture::OLDEST,
        });
    });
    needed
}

pub fn names_an_argument(inline: &Inline) -> bool {
    inline.text.iter().any(|piece| matches!(piece, Piece::Argument(_)))
}

impl Writer<'_> {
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
        if inline.kind != InlineKind::Instructions {
            return;
        }
        for (&output, &seed) in inline.outputs.iter().zip(&inline.seeds) {
            if !matches!(self.homes.of.get(&output), Some((_, true))) {
                put!(
                    self,
                    "mov.{} {}, {};",
                    untyped(self.kernel[seed].ty),
                    self.home(output),
                    self.value(seed)
                );
            }
        }
        let text = self.spliced(inline);
        // A line of its own closes the block even after a comment.
        put!(self, "{{ {text}\n  }}");
        for &output in &inline.outputs {
            if self.homes.of.contains_key(&output) && self.uses[output.index()] > 0 {
                put!(
                    self,
                    "mov.{} {}, {};",
                    untyped(self.kernel[output].ty),
                    self.value(output),
                    self.home(output)
                );
            }
        }
    }

    fn home(&self, output: Value) -> String {
        self.homes.of.get(&output).map_or_else(|| self.value(output), |&(var, _)| self.var(var).0)
    }

    /// It writes the instructions that find any address in the text.
    fn spliced(&mut self, Inline { text, inputs, outputs, access, .. }: &Inline) -> String {
        let address = access.map(|access| self.address(&access, &[]).2.trim_matches(['[', ']']));
        let piece = |piece: &Piece| match *piece {
            Piece::Text(ref text) => text.clone(),
            Piece::Operand(k) => match self.kernel[inputs[k]] {
                Def { op: Op::Const(bits), ty, .. } if ty.is_integer() => ty.integer(bits).to_string(),
                _ => self.operand(inputs[k]),
            },
            Piece::Register(k) => self.value(inputs[k]),
            Piece::Output(k) => self.home(outputs[k]),
            Piece::Memory => address.unwrap_or_default().into(),
            Piece::Argument(word) => {
                put!(
                    self,
                    "mov.u64 %far, arguments; cvta.param.u64 %far, %far; add.u64 %far, %far, {};",
                    4 * word
                );
                "%far".into()
            }
        };
        text.iter().map(piece).collect()
    }
}
