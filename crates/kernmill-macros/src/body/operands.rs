//! The probes of what stands on either side of an operator or an index.
//!
//! rustc's time goes with the number of calls in a twin, and most operands are locals. A local has one type, so only its
//! first use is probed, and what has been asked about two locals is not asked again.

use std::collections::{HashMap, HashSet};

use kernmill_tree::{Mention, NoteId};
use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::{Expr, Ident};

use super::{Walker, peel, probe_argument, probe_name, start};
use crate::twin::hidden;

#[derive(Default)]
pub struct Operands {
    /// The number of each local's probe, by its declaration.
    of_locals: HashMap<Mention, usize>,
    /// The probes of what is indexed.
    peeled: HashSet<usize>,
    /// For each of those, a `let` that takes off its references. They go after the copy.
    pub peeling: TokenStream,
    /// By the reader's name and its two probes.
    notes: HashMap<(String, usize, usize), NoteId>,
}

#[derive(Clone, Copy)]
pub struct Operand {
    probe: usize,
    /// An earlier use gives the probe its type.
    is_tied: bool,
    at: Span,
}

impl Operand {
    /// `copy`, tied to the probe and used as a value.
    pub fn value(self, copy: TokenStream) -> TokenStream {
        let probe = probe_name(self.probe, self.at);
        if self.is_tied { copy } else { quote_spanned!(self.at=> #probe.is(#copy)) }
    }

    /// The same as a place.
    pub fn place(self, copy: TokenStream) -> TokenStream {
        let probe = probe_name(self.probe, self.at);
        if self.is_tied { copy } else { quote_spanned!(self.at=> *#probe.at(&(#copy))) }
    }

    /// The same with the errors of its copy reported at `at`.
    pub fn reported_at(self, at: Span) -> Self {
        Self { at, ..self }
    }
}

impl Walker {
    pub(super) fn operand(&mut self, expr: &Expr) -> Operand {
        let name = if let Expr::Path(path) = peel(expr) { path.path.get_ident() } else { None };
        let Some(local) = name.and_then(|name| self.scopes.only(name)) else {
            return self.unshared_operand(expr);
        };
        if let Some(&probe) = self.operands.of_locals.get(&local) {
            return Operand { probe, is_tied: true, at: start::of(expr) };
        }
        let operand = self.unshared_operand(expr);
        self.operands.of_locals.insert(local, operand.probe);
        operand
    }

    /// One with a probe of its own. Even a local needs that on the right of `+` and its kin, where rustc may coerce a
    /// `&mut T` to a `&T`, so that the probe has another type than the local.
    pub(super) fn unshared_operand(&mut self, expr: &Expr) -> Operand {
        self.probes += 1;
        Operand { probe: self.probes - 1, is_tied: false, at: start::of(expr) }
    }

    /// The note that a function of `abi::note` makes of two operands.
    pub(super) fn read(&mut self, reader: &Ident, left: Operand, right: Operand) -> NoteId {
        let at = reader.span();
        let [first, second] = [left, right].map(|operand| probe_argument(operand.probe, at));
        self.note_once(reader, left, right, quote_spanned!(at=> __km::note::#reader(#first, #second)))
    }

    /// The note that a fallback makes of two operands.
    pub(super) fn ask(&mut self, question: &Ident, left: Operand, right: Operand) -> NoteId {
        let at = question.span();
        let [first, second] = [left, right].map(|operand| probe_name(operand.probe, at));
        self.note_once(question, left, right, quote_spanned!(at=> (&(#first, #second)).#question()))
    }

    /// The note of `base[index]`.
    pub(super) fn ask_indexing(&mut self, base: Operand, index: Operand, at: Span) -> NoteId {
        let referent = hidden(&format!("__referent{}", base.probe), at);
        if self.operands.peeled.insert(base.probe) {
            let probe = probe_name(base.probe, at);
            self.operands.peeling.extend(quote_spanned!(at=> let #referent = #probe.peel().peel().peel();));
        }
        let (question, second) = (Ident::new("indexing", at), probe_name(index.probe, at));
        self.note_once(&question, base, index, quote_spanned!(at=> (&(#referent, #second)).#question()))
    }

    fn note_once(&mut self, reader: &Ident, left: Operand, right: Operand, reading: TokenStream) -> NoteId {
        let key = (reader.to_string(), left.probe, right.probe);
        let note = self.operands.notes.get(&key).copied().unwrap_or_else(|| self.note(reading));
        self.operands.notes.insert(key, note);
        note
    }
}
