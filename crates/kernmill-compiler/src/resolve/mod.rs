//! From the macro's tree and its notes to the [HIR](crate::hir). No later stage looks at a note.
//!
//! ```text
//! -x as u8     tree:   Cast(Negate(Local(3), note 0), note 1)
//!              notes:  [Callee(Neg), Type(u8)]
//!              HIR:    Cast(Call(Neg, [Local(x)]), U8)
//! ```

mod expr;
mod guards;
mod pattern;
mod plain;
mod records;
pub mod unsupported;

use std::rc::Rc;

use kernmill_lang::abi::description::{Describer, Description};
use kernmill_lang::abi::note::{LargeNote, Note};
use kernmill_lang::abi::tree::Tree;
use kernmill_tree::{Mention, NoteId};
pub use plain::PlainTypes;
use rustc_hash::FxHashMap;

use crate::hir::{Function, LocalId, Receiver};

/// The functions of one kernel. Each is resolved when it is first called.
#[derive(Default)]
pub struct Resolver {
    /// By the addresses of their describers.
    functions: FxHashMap<usize, Rc<Function>>,
    pub plain_types: PlainTypes,
}

impl Resolver {
    /// The function, or why a kernel may not call it.
    pub fn function(&mut self, describer: Describer) -> Result<Rc<Function>, String> {
        if let Some(known) = self.functions.get(&(describer as usize)) {
            return Ok(known.clone());
        }
        let function = Rc::new(resolve(describer(), &mut self.plain_types)?);
        self.functions.insert(describer as usize, function.clone());
        Ok(function)
    }
}

fn resolve(description: Description, plain_types: &mut PlainTypes) -> Result<Function, String> {
    let Description { tree, notes, large_notes, receiver, captured, refusal } = description;
    let (Some(tree), None) = (tree, &refusal) else { return Err(refusal.unwrap_or_default()) };
    let written = tree.function();
    // A trait for every type is found on the wrapper around the receiver, and so before the host's choice.
    if receiver.is_some_and(|ty| ty.is_receiver_wrapper()) {
        return Err(format!(
            "a trait for every type has a method `{0}`, as std does: write `Trait::{0}(x)`, or rename it",
            written.name
        ));
    }
    for note in &large_notes {
        if let LargeNote::Field(field) = note {
            plain_types.learn(field);
        }
    }
    let mut reader = TreeReader { tree, notes: &notes, large_notes: &large_notes };
    Ok(Function {
        name: &written.name,
        parameters: reader.patterns(&written.parameters),
        body: reader.expr(&written.body),
        receiver: receiver
            .map(|ty| Receiver { references: ty.references(), is_mutable: ty.is_mutable_reference() }),
        captured,
        track_caller: written.track_caller,
        fast_math: written.fast_math,
        inlining: written.inlining,
    })
}

/// The walk over one function's tree.
struct TreeReader<'a> {
    tree: &'static Tree,
    notes: &'a [Note],
    large_notes: &'a [LargeNote],
}

impl<'a> TreeReader<'a> {
    fn note(&self, note: NoteId) -> &'a Note {
        &self.notes[note as usize]
    }

    fn large_note(&self, note: NoteId) -> &'a LargeNote {
        &self.large_notes[note as usize]
    }

    fn local(&self, mention: Mention) -> LocalId {
        LocalId(self.tree.declaration(mention))
    }
}

/// Each kind of node names one kind of note, and the manifest holds the macros to this very version.
fn mismatched_note() -> ! {
    unreachable!("the macro wrote another kind of note here")
}
