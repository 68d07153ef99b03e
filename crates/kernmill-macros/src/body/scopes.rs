//! Which variable each name means.
//!
//! A `macro_rules!` kernel can hold two different locals with one spelling, and only rustc can tell
//! them apart. So each mention of a local gets a number, and a skeleton of the scopes, written with
//! the user's own tokens, computes at compile time which mention declared it. Where one declaration is the only
//! candidate, the skeleton just checks that the name means a local.

use kernmill_tree::Mention;
use proc_macro2::{Literal, Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Ident, Item};

use crate::twin::hidden;

#[derive(Default)]
struct Scope {
    /// Each with the mention that declared it.
    names: Vec<(String, Mention)>,
    skeleton: TokenStream,
}

#[derive(Default)]
pub struct Scopes {
    outer: Vec<Scope>,
    current: Scope,
    /// For each mention, its declaration. Where several have its spelling, the skeleton corrects this.
    declarations: Vec<Mention>,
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
        self.declarations.len() as Mention
    }

    pub fn knows(&self, name: &Ident) -> bool {
        self.latest(name).is_some()
    }

    /// The last declaration of this spelling that is in scope. Under a `macro_rules!`, the name may mean an earlier one.
    pub fn latest(&self, name: &Ident) -> Option<Mention> {
        self.candidates(name).next()
    }

    /// The declaration of this spelling, if just one is in scope. The name means that, or the skeleton fails to compile.
    pub fn only(&self, name: &Ident) -> Option<Mention> {
        let mut candidates = self.candidates(name);
        candidates.next().filter(|_| candidates.next().is_none())
    }

    /// The declarations of this spelling that are in scope, from the last to the first.
    fn candidates(&self, name: &Ident) -> impl Iterator<Item = Mention> {
        let name = name.unraw().to_string();
        let declarations = self.outer.iter().chain([&self.current]).flat_map(|scope| &scope.names);
        declarations.rev().filter(move |(known, _)| *known == name).map(|&(_, mention)| mention)
    }

    pub fn declare(&mut self, name: &Ident) -> Mention {
        let (number, spelt) = (self.next(), spelling(name));
        self.current.names.push((name.unraw().to_string(), number));
        self.current.skeleton.extend(quote!(let #spelt = __km::LocalVariable { declared_at: #number };));
        self.declarations.push(number);
        number
    }

    /// An item hides an outer local of its name. A mention of it then fails to compile, and is not taken for the local.
    pub fn item(&mut self, item: &Item) {
        self.current.skeleton.extend(quote!(#item));
    }

    pub fn mention(&mut self, name: &Ident) -> Mention {
        let (number, spelt, only) = (self.next(), spelling(name), self.only(name));
        let (table, entry) = (table(), number as usize);
        self.current.skeleton.extend(match only {
            Some(_) => quote!(let _ = #spelt.declared_at;),
            None => quote!(#table[#entry] = #spelt.declared_at;),
        });
        self.declarations.push(only.unwrap_or(number));
        number
    }

    /// A constant expression: for each mention, the mention that declared its variable.
    pub fn finish(&self) -> TokenStream {
        let (table, skeleton) = (table(), &self.current.skeleton);
        let entries = self.declarations.iter().copied().map(Literal::u32_suffixed);
        quote!({ let mut #table = [#(#entries),*]; #skeleton #table })
    }
}

fn table() -> Ident {
    hidden("__locals", Span::call_site())
}
