//! From the macro's tree and its notes to the [HIR](crate::hir). No later stage looks at a note.
//!
//! ```text
//! -x as u8     tree:   Cast(Negate(Local(3), note 0), note 1)
//!              notes:  [Callee(Neg), Type(u8)]
//!              HIR:    Cast(Call(Neg, [Local(x)]), U8)
//! ```

mod constants;
mod expr;
mod pattern;
mod records;
pub mod unsupported;

use std::rc::Rc;

use constants::OpaqueConstants;
use kernmill_lang::abi::description::{Describer, Description};
use kernmill_lang::abi::note::Note;
use kernmill_lang::abi::tree::Mention;
use rustc_hash::FxHashMap;

use crate::hir::{Function, LocalId, Receiver};

/// The functions of one kernel. Each is resolved when it is first called.
#[derive(Default)]
pub struct Resolver {
    /// By the addresses of their describers.
    functions: FxHashMap<usize, Rc<Function>>,
    opaque_constants: OpaqueConstants,
}

impl Resolver {
    pub fn function(&mut self, describer: Describer) -> Rc<Function> {
        let resolve = || Rc::new(resolve(&describer(), &mut self.opaque_constants));
        self.functions.entry(describer as usize).or_insert_with(resolve).clone()
    }
}

fn resolve(description: &Description, opaque_constants: &mut OpaqueConstants) -> Function {
    let tree = description.function;
    let mut reader = TreeReader { notes: &description.notes, declarations: tree.locals, opaque_constants };
    // A trait for every type is found on the wrapper around the receiver, and so before the host's choice.
    let is_ambiguous = description.receiver.is_some_and(|ty| ty.is_receiver_wrapper());
    let ambiguity = is_ambiguous.then(|| {
        format!(
            "a trait for every type has a method `{0}`, as std does: write `Trait::{0}(x)`, or rename it",
            tree.name
        )
    });
    Function {
        name: tree.name,
        parameters: reader.patterns(tree.parameters),
        body: reader.expr(&tree.body),
        receiver: description
            .receiver
            .map(|ty| Receiver { references: ty.references(), is_mutable: ty.is_mutable_reference() }),
        captured: description.captured.clone(),
        refusal: description.refusal.clone().or(ambiguity),
        track_caller: tree.track_caller,
        fast_math: tree.fast_math,
        inlining: tree.inlining,
    }
}

/// The walk over one function's tree.
struct TreeReader<'a> {
    notes: &'a [Note],
    /// For each mention of a local, the mention that declared it.
    declarations: &'static [u32],
    opaque_constants: &'a mut OpaqueConstants,
}

impl TreeReader<'_> {
    fn local(&self, mention: Mention) -> LocalId {
        LocalId(self.declarations[mention])
    }
}

/// Each kind of node names one kind of note, and the manifest holds the macros to this very version.
fn mismatched_note() -> ! {
    unreachable!("the macro wrote another kind of note here")
}
