//! Asking rustc about a path in a pattern.
//!
//! `Circle` may be an import of any variant, and only its type tells which. But outside its pattern nothing says what the
//! enum's generic arguments are. So the copy matches the same value once more for each such path, and *links* the two:
//!
//! ```text
//! match x { (0, Circle(r)) => .. }      if let (_, variant @ Circle(..)) = x { /* `Circle` makes a `variant` */ }
//! ```

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::Ident;

use super::Walker;
use crate::twin::hidden;

pub struct Link {
    /// What binds the variant. Each enclosing pattern wraps it in turn.
    pub pattern: TokenStream,
    statement: TokenStream,
}

fn variant(at: Span) -> Ident {
    hidden("__variant", at)
}

impl Walker {
    /// `call` is a method call on a probe of the type that `pattern` matches.
    pub(super) fn link(&mut self, pattern: TokenStream, call: TokenStream, at: Span) {
        let variant = variant(at);
        self.links.push(Link {
            pattern: quote_spanned!(at=> #variant @ #pattern),
            statement: quote_spanned!(at=> __km::Probe::of(&#variant).peel().peel().peel().peel().#call;),
        });
    }

    /// The copy of a place that is matched, with the `links` of its patterns.
    pub(super) fn linked(&mut self, place: TokenStream, links: Vec<Link>, at: Span) -> TokenStream {
        if links.is_empty() {
            return place;
        }
        let (probe, statements) = self.link_statements(place, links, at);
        quote_spanned!(at=> (*{ #statements #probe.place() }))
    }

    /// The same for an irrefutable pattern. That may leave out a variant with no values, but not behind a reference.
    pub(super) fn linked_by_value(&mut self, value: TokenStream, links: Vec<Link>, at: Span) -> TokenStream {
        if links.is_empty() {
            return value;
        }
        let (probe, statements) = self.link_statements(value, links, at);
        quote_spanned!(at=> ({ #statements #probe.get() }))
    }

    fn link_statements(&mut self, value: TokenStream, links: Vec<Link>, at: Span) -> (Ident, TokenStream) {
        let (probe, _) = self.probe(at);
        let matches = links.into_iter().map(|Link { pattern, statement }| {
            quote_spanned!(at=> if let #pattern = *#probe.place() { #statement })
        });
        let statements = quote_spanned!(at=> #probe.at(&(#value)); #(#matches)*);
        (probe, statements)
    }
}
