//! Joins an adjoint kernel's atomic additions to neighbouring `f32`s of a buffer, where PTX has one instruction for them.
//!
//! ```text
//! atomic Add m0(4 * i + 2, z)
//! atomic Add m0(4 * i + 1, y)
//! atomic Add m0(4 * i, x)            red.global.add.v4.f32 m0(4 * i), {x, y, z, -0}
//! ```
//!
//! The cache takes about as long over a vector as over a scalar. Adding -0 changes nothing, so that stands in for a term that is missing.

use super::combine::{Affine, blocks_every_access};
use crate::ir::*;

/// Every buffer must start on a multiple of 16 bytes, and so ends within a whole vector. No addition's result may be used.
pub fn join(kernel: &Kernel) -> Kernel {
    Join.run(kernel)
}

struct Join;

/// Additions to one aligned vector, which have yet to be written.
struct Pending<'a> {
    memory: MemoryId,
    /// The index of its first scalar.
    start: Affine,
    components: Vec<Option<&'a Stmt>>,
}

impl<'a> Pending<'a> {
    /// `stmt` alone, if it adds to the scalars of a vector.
    fn of(kernel: &Kernel, stmt: &'a Stmt) -> Option<Self> {
        let Stmt::Atomic(_, AtomicOp::Add, access, term) = *stmt else { return None };
        let is_in_buffer = matches!(kernel[access.memory].space, Space::Buffer { .. });
        let mut start = Affine::of(kernel, access.at);
        let width = [4, 2].into_iter().find(|&width| start.steps_by(width))?;
        let own = start.constant % width;
        start.constant -= own;
        let components = (0..width).map(|component| (component == own).then_some(stmt)).collect();
        (is_in_buffer && kernel[term].ty == Ty::F32).then_some(Self {
            memory: access.memory,
            start,
            components,
        })
    }

    fn has_room_for(&self, other: &Self) -> bool {
        (self.memory, &self.start.terms, self.start.constant)
            == (other.memory, &other.start.terms, other.start.constant)
            && self.components.iter().zip(&other.components).all(|(own, new)| own.is_none() || new.is_none())
    }
}

impl Join {
    fn write(&mut self, r: &mut Rewriter, Pending { components, .. }: Pending) {
        if let [only] = Vec::from_iter(components.iter().flatten())[..] {
            return self.rewrite(r, only);
        }
        let nothing = r.b.float(Ty::F32, -0.0);
        let mut terms = vec![nothing; components.len()];
        let mut has_any = r.b.bool(false);
        let mut vector = None;
        for (component, stmt) in components.into_iter().enumerate() {
            let Some(Stmt::Atomic(_, _, access, term)) = stmt else { continue };
            let access = self.access(r, access);
            let term = self.value(r, *term);
            terms[component] = r.b.select(access.guard, term, nothing);
            has_any = r.b.or(has_any, access.guard);
            vector.get_or_insert_with(|| Access {
                at: r.b.with(BinOp::Sub, access.at, component as u64),
                ..access
            });
        }
        let always = r.b.bool(true);
        let vector = Access { guard: always, ..vector.expect("there are several terms") };
        add_vector(r.b, vector, has_any, terms);
    }
}

fn add_vector(b: &mut IrBuilder, access: Access, guard: Value, mut inputs: Vec<Value>) {
    let width = inputs.len();
    let words = |text: &str| Piece::Text(text.into());
    let mut text = vec![
        words("@"),
        Piece::Register(width),
        words(&format!(" red.global.add.v{width}.f32 [")),
        Piece::Memory,
    ];
    text.extend((0..width).flat_map(|k| [words(if k == 0 { "], {" } else { ", " }), Piece::Register(k)]));
    text.push(words("};"));
    inputs.push(guard);
    let bare = |kind| Inline {
        kind,
        text: [].into(),
        inputs: vec![],
        seeds: vec![],
        outputs: vec![],
        access: None,
        position: access.position,
    };
    b.push(Stmt::Inline(Box::new(bare(InlineKind::Require(Architecture::VECTOR_ATOMICS)))));
    b.push(Stmt::Inline(Box::new(Inline {
        text: text.into(),
        inputs,
        access: Some(access),
        ..bare(InlineKind::Instructions)
    })));
}

impl Pass for Join {
    fn stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        let mut pending: Option<Pending> = None;
        for stmt in stmts {
            let own = Pending::of(r.old, stmt);
            let is_due = |pending: &mut Pending| match &own {
                Some(own) => !pending.has_room_for(own),
                None => {
                    blocks_every_access(stmt)
                        || stmt.touches(pending.memory)
                        || matches!(stmt, Stmt::Break(_))
                }
            };
            if let Some(due) = pending.take_if(is_due) {
                self.write(r, due);
            }
            match (own, &mut pending) {
                (None, _) => self.rewrite(r, stmt),
                (own, None) => pending = own,
                (Some(own), Some(pending)) => {
                    pending
                        .components
                        .iter_mut()
                        .zip(own.components)
                        .for_each(|(known, new)| *known = known.or(new));
                }
            }
        }
        if let Some(due) = pending {
            self.write(r, due);
        }
    }
}
