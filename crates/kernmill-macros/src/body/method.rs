//! Method calls. The copy calls the twin, and then checks that the host's call resolves to its original.
//!
//! A marked method and its twin have the same receiver, in the same `impl` or trait, so rustc ranks the twins as it
//! ranks the marked methods. If the host's call resolves to any marked method, it is therefore the twin's own.

use kernmill_tree::Kind;
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::*;

use super::arguments::ProbedArguments;
use super::{Both, Walker, peel};
use crate::{marking, std_methods, twin};

impl Walker {
    /// `path` is how the call was written, if it was not written as a method's.
    pub(super) fn method_call(&mut self, call: &ExprMethodCall, path: Option<&ExprPath>) -> Both<Kind> {
        let ExprMethodCall { receiver, method, turbofish, args, .. } = call;
        let (at, twin, name) = (method.span(), twin::name(method), method.unraw().to_string());
        // A slice cannot be taken by value, so rustc converts a reference to it.
        let converts_a_slice = name == "try_into" && is_sliced(receiver);
        let (receiver, value) = match converts_a_slice {
            true => self.expr(&parse_quote_spanned!(at=> &#receiver)).split(),
            false => self.expr(receiver).split(),
        };
        if self.has_no_host {
            let ((arguments, copies), (probe, note)) = (self.list(args).split(), self.noted(at, "callee"));
            return Both {
                tree: Kind::Method(Box::new(receiver), arguments, note),
                copy: quote_spanned!(at=> __km::InKernel::of(&#value).#twin #turbofish(#copies).note(#probe)),
            };
        }

        self.needs_lints = true;
        self.called_twins.push(twin.clone());
        let arguments = self.arguments(args);
        let ProbedArguments { for_twin, for_host, .. } = &arguments;
        let ((this, _), (probe, note)) = (self.probe(at), self.noted(at, "callee"));
        let (expect_tag, joiner) =
            (marking::expect_tag(method, self.options.author.lint_span(at)), arguments.joiner(at));
        let called = if (name == "into" || name == "try_into") && args.is_empty() {
            let host = self.check_conversion(&this, method);
            let is_a_slice = converts_a_slice.then(|| quote_spanned!(at=> #this.refers_to_a_slice();));
            quote_spanned!(at=> __km::InKernel::of(#this.at(&#value)).#twin #turbofish().same_as({ #is_a_slice #host }))
        } else if std_methods::contains(method) || !self.options.with.is_empty() {
            let same_place = self.check_same_place(call, &this);
            let as_written = path.map(|path| quote_spanned!(at=> let _ = #path(#this.get(), #for_host);));
            let wrapped =
                Ident::new(if name == "clone" { "wrapped_for_clone" } else { "wrapped_for_decoys" }, at);
            let mut against_decoys = quote_spanned!(at=> #this.#wrapped().#method #turbofish(#for_host));
            if ["min", "max", "clamp"].contains(&&*name) {
                against_decoys = quote_spanned!(at=> #probe.vouch_for(#against_decoys));
            }
            let of_trait = std_methods::is_of_a_trait(&name).then(|| {
                let check = self.check_trait(&this, &probe, method);
                quote_spanned!(at=> .tell(#probe).#joiner({ #check (*#this.place()).#method #turbofish(#for_host) }))
            });
            let with = &self.options.with;
            quote_spanned!(at=> __km::InKernel::of(#this.at(&#value)).#twin #turbofish(#for_twin) #of_trait.#joiner({
                #as_written
                #same_place
                {
                    use __km::decoys::*;
                    #(use #with::__decoys::*;)*
                    __km::id(#expect_tag #against_decoys)
                }
            }))
        } else {
            quote_spanned!(at=> (*#this.at(&#value)).#twin #turbofish(#for_twin)
                .#joiner(#expect_tag (*#this.place()).#method #turbofish(#for_host)))
        };
        Both {
            tree: Kind::Method(Box::new(receiver), arguments.tree, note),
            copy: quote_spanned!(at=> #called.note(#probe)),
        }
    }

    /// A decoy vouches for the types before std's method. Where that method is a trait's, another may beat it on its
    /// own type: an inherent one, or any other trait's if it is not in scope.
    fn check_same_place(&self, call: &ExprMethodCall, this: &Ident) -> Option<TokenStream> {
        let at = call.method.span();
        let imported = |question: &str, requirement: &str| {
            let (question, requirement) = (Ident::new(question, at), Ident::new(requirement, at));
            quote_spanned!(at=> (&#this).#question().#requirement();)
        };
        match &*call.method.unraw().to_string() {
            "cast" => Some(imported("if_number", "kernels_need_number_in_scope")),
            "erf" => Some(imported("if_float", "kernels_need_float_in_scope")),
            name if std_methods::half_has_from_float(name) => {
                Some(imported("if_half", "kernels_need_float_in_scope"))
            }
            name if std_methods::is_swizzle(name) && call.args.is_empty() => {
                let ExprMethodCall { method, turbofish, .. } = call;
                Some(
                    quote_spanned!(at=> { use __km::swizzles_in_scope::*; (*#this.place()).#method #turbofish(); }),
                )
            }
            _ => None,
        }
    }

    /// Statements that go before the host's call of a method that `Iterator`, `Ord`, `PartialOrd` or `Clone` has too.
    /// `abi/trait_methods.rs` explains them.
    fn check_trait(&self, this: &Ident, callee: &Ident, method: &Ident) -> TokenStream {
        let at = method.span();
        let import =
            self.import_that_must_be_used(quote!(::kernmill::__private::trait_methods::imports::*), method);
        quote_spanned!(at=> #import (&&(#this.peel().peel(), #callee)).witness().clone();)
    }

    /// `into` and `try_into` are on the first type that rustc tries, so only an inherent method can beat them.
    fn check_conversion(&mut self, this: &Ident, method: &Ident) -> TokenStream {
        let at = method.span();
        let (result, _) = self.probe(at);
        let (import, to_check) = match method == "into" {
            true => (quote!(::core::convert::Into as _), Ident::new("conversion_to_check", at)),
            false => (quote!(::core::convert::TryInto as _), Ident::new("attempt_to_check", at)),
        };
        let import = self.import_that_must_be_used(import, method);
        let (source, target) = (twin::hidden("__source", at), twin::hidden("__target", at));
        quote_spanned!(at=> {
            #import
            let (#source, #target) = #this.get().#to_check(#result);
            let _ = #target.is(#source.#method());
            #result.get()
        })
    }

    /// The import counts as used only if a call resolves to the trait's method.
    fn import_that_must_be_used(&self, path: TokenStream, method: &Ident) -> TokenStream {
        let at = self.options.author.lint_span(method.span());
        let reason = format!(
            "the host calls an inherent `{method}` here, and a kernel would call std's: rename the method, or mark it \
             `#[device]` and write `Type::{method}(x)`"
        );
        let path = path.into_iter().map(|mut token| {
            token.set_span(at);
            token
        });
        quote_spanned!(at=> #[deny(unused_imports, reason = #reason)] use #(#path)*;)
    }
}

/// Whether it is written as `base[a..b]`.
fn is_sliced(expr: &Expr) -> bool {
    matches!(peel(expr), Expr::Index(indexed) if matches!(peel(&indexed.index), Expr::Range(_)))
}

/// A trait that has each of these twins, under a bound that nothing meets. Where rustc finds no other twin, it then gives that
/// bound's message, and suggests no similar name. With a plain `self`, it would suggest implementing this trait.
pub(super) fn advice(twins: &[Ident]) -> Option<TokenStream> {
    let names = std::collections::BTreeSet::from_iter(twins.iter().map(Ident::to_string));
    let names = names.iter().map(|name| Ident::new(name, Span::call_site()));
    (!twins.is_empty()).then(|| {
        quote! {
            trait __Twins { #(fn #names(self: Self) where Self: Sized {})* }
            impl<T: __km::MarkedDevice> __Twins for T {}
        }
    })
}
