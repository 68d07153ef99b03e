//! Which variable each name means.
//!
//! A `macro_rules!` kernel can hold two different locals with one spelling, and only rustc can tell
//! them apart. So each mention of a local gets a number, and a skeleton of the scopes, written with
//! the user's own tokens, computes at compile time which mention declared it.

use kernmill_tree::Mention;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Ident, Item};

use crate::twin::hidden;

#[derive(Default)]
struct Scope {
    /// Each with the mention that declared it.
    names: Vec<(Ident, Mention)>,
    skeleton: TokenStream,
}

#[derive(Default)]
pub struct Scopes {
    outer: Vec<Scope>,
    current: Scope,
    mentions: Mention,
}

/// `self` cannot be declared with `let`.
pub fn spelling(name: &Ident) -> Ident {
    if name == "self" { hidden("__self", name.span()) } else { name.clone() }
}

impl Scopes {
    pub fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.current));
    }

    pub fn close(&mut self) {
        let inner = std::mem::replace(&mut self.current, self.outer.pop().unwrap_or_default()).skeleton;
        self.current.skeleton.extend(quote!({ #inner }));
    }

    /// The number that the next mention will get.
    pub fn next(&self) -> Mention {
        self.mentions
    }

    pub fn knows(&self, name: &Ident) -> bool {
        self.latest(name).is_some()
    }

    /// The last declaration of this spelling that is in scope. Under a `macro_rules!`, the name may mean an earlier one.
    pub fn latest(&self, name: &Ident) -> Option<Mention> {
        let name = name.unraw();
        let declarations = self.outer.iter().chain([&self.current]).flat_map(|scope| &scope.names);
        declarations.rev().find(|(known, _)| *known == name).map(|&(_, mention)| mention)
    }

    pub fn declare(&mut self, name: &Ident) -> Mention {
        let (number, spelt) = (self.mentions, spelling(name));
        self.current.names.push((name.unraw(), number));
        self.current.skeleton.extend(quote!(let #spelt = __km::LocalVariable { declared_at: #number };));
        self.mention(name)
    }

    /// An item hides an outer local of its name. A mention of it then fails to compile, and is not taken for the local.
    pub fn item(&mut self, item: &Item) {
        self.current.skeleton.extend(quote!(#item));
    }

    pub fn mention(&mut self, name: &Ident) -> Mention {
        let (table, number, spelt) = (table(), self.mentions as usize, spelling(name));
        self.current.skeleton.extend(quote!(#table[#number] = #spelt.declared_at;));
        self.mentions += 1;
        self.mentions - 1
    }

    /// A constant expression: for each mention, the mention that declared its variable.
    pub fn finish(self) -> TokenStream {
        let (table, count, skeleton) = (table(), self.mentions as usize, self.current.skeleton);
        quote!({ let mut #table = [0u32; #count]; #skeleton #table })
    }
}

fn table() -> Ident {
    hidden("__locals", Span::call_site())
}
