//! A call's arguments, which the copy passes twice: to the twin, and then to the function that the host calls.
//!
//! The second time a probe stands for each, so that nothing is written twice.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::*;

use super::{Walker, peel, start};

pub struct ProbedArguments {
    pub tree: Vec<kernmill_tree::Expr>,
    pub for_twin: TokenStream,
    pub for_host: TokenStream,
    /// Whether the two have the same types, and so the two results do.
    pub same_types: bool,
}

impl ProbedArguments {
    /// The method of `Called` that takes the result of the host's call.
    pub fn joiner(&self, at: Span) -> Ident {
        Ident::new(if self.same_types { "same_as" } else { "beside" }, at)
    }
}

impl Walker {
    pub(super) fn arguments(&mut self, arguments: &Punctuated<Expr, Token![,]>) -> ProbedArguments {
        let (mut trees, mut for_twin, mut for_host) = (vec![], vec![], vec![]);
        let mut same_types = true;
        for (k, argument) in arguments.iter().enumerate() {
            self.refuse_cfg_on(argument);
            let at = start::of(argument);
            if self.is_local(argument) {
                let (tree, copy) = self.expr(argument).split();
                trees.push(tree);
                for_twin.push(copy.clone());
                for_host.push(copy);
                continue;
            }
            let (probe, _) = self.probe(at);
            let others_follow =
                arguments.iter().skip(k).any(|later| !matches!(peel(later), Expr::Closure(_)));
            match peel(argument) {
                // rustc infers a closure's parameters from later arguments only if nothing is wrapped around it.
                // So its type cannot be probed, and the host's call gets a closure of the same signature.
                Expr::Closure(closure) if others_follow => {
                    let (kind, copy) = self.closure(closure, Some(&probe), at).split();
                    trees.push(self.node(at, kind));
                    for_twin.push(copy);
                    for_host.push(with_same_signature(closure, &probe));
                    same_types = false;
                }
                other => {
                    let (tree, copy) = self.expr(argument).split();
                    let label = Lifetime::new("'__argument", at.resolved_at(Span::mixed_site()));
                    trees.push(tree);
                    for_twin.push(match other {
                        // A call around a closure would hide its parameter's bounds from it. A block does not.
                        Expr::Closure(_) => {
                            quote_spanned!(at=> #label: { if false { break #label #probe.get(); } #copy })
                        }
                        _ => quote_spanned!(at=> #probe.is(#copy)),
                    });
                    for_host.push(quote_spanned!(at=> #probe.get()));
                }
            }
        }
        ProbedArguments {
            tree: trees,
            for_twin: quote!(#(#for_twin,)*),
            for_host: quote!(#(#for_host,)*),
            same_types,
        }
    }

    pub(super) fn is_local(&self, expr: &Expr) -> bool {
        matches!(peel(expr), Expr::Path(path) if path.path.get_ident().is_some_and(|name| self.scopes.knows(name)))
    }
}

fn with_same_signature(closure: &ExprClosure, result: &Ident) -> TokenStream {
    let parameters = closure.inputs.iter().map(|input| match input {
        Pat::Type(PatType { ty, .. }) => quote!(_: #ty),
        _ => quote!(_),
    });
    quote_spanned!(closure.span()=> |#(#parameters),*| { loop {}; #result.get() })
}
