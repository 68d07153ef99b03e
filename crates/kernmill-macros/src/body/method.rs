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
use super::{Both, Walker};
use crate::{marking, std_methods, twin};

impl Walker {
    /// `path` is how the call was written, if it was not written as a method's.
    pub(super) fn method_call(&mut self, call: &ExprMethodCall, path: Option<&ExprPath>) -> Both<Kind> {
        let ExprMethodCall { receiver, method, turbofish, args, .. } = call;
        let (at, twin, name) = (method.span(), twin::name(method), method.unraw().to_string());
        let (receiver, value) = self.expr(receiver).split();
        if self.has_no_host {
            let ((arguments, copies), (probe, note)) = (self.list(args).split(), self.noted(at, "callee"));
            return Both {
                tree: Kind::Method(Box::new(receiver), arguments, note),
                copy: quote_spanned!(at=> __km::InKernel::of(&#value).#twin #turbofish(#copies).note(#probe)),
            };
        }

        self.needs_lints = true;
        let arguments = self.arguments(args);
        let ProbedArguments { for_twin, for_host, .. } = &arguments;
        let ((this, _), (probe, note)) = (self.probe(at), self.noted(at, "callee"));
        let (expect_tag, joiner) =
            (marking::expect_tag(method, self.author.lint_span(at)), arguments.joiner(at));
        let called = if name == "into" && args.is_empty() {
            let host = self.check_into(&this, at);
            quote_spanned!(at=> __km::InKernel::of(#this.at(&#value)).#twin #turbofish().same_as(#host))
        } else if std_methods::contains(method) {
            let same_place = self.check_same_place(call, &this);
            let as_written = path.map(|path| quote_spanned!(at=> let _ = #path(#this.get(), #for_host);));
            quote_spanned!(at=> __km::InKernel::of(#this.at(&#value)).#twin #turbofish(#for_twin).#joiner({
                #as_written
                #same_place
                {
                    use __km::decoys::*;
                    __km::id(#expect_tag #this.wrapped_for_decoys().#method #turbofish(#for_host))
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
            "clone" if call.args.is_empty() => {
                let import = self.import_that_must_be_used(quote!(::core::clone::Clone), "clone", at);
                Some(quote_spanned!(at=> { #import let _ = (&#this).if_derived().clone(); }))
            }
            "cast" => Some(imported("if_number", "kernels_need_number_in_scope")),
            "erf" => Some(imported("if_float", "kernels_need_float_in_scope")),
            name if std_methods::half_has_from_float(name) => {
                Some(imported("if_half", "kernels_need_float_in_scope"))
            }
            _ => None,
        }
    }

    /// `Into::into` is on the first type that rustc tries, so only an inherent method can beat it.
    fn check_into(&mut self, this: &Ident, at: Span) -> TokenStream {
        let (result, _) = self.probe(at);
        let import = self.import_that_must_be_used(quote!(::core::convert::Into), "into", at);
        let (source, target) = (twin::hidden("__source", at), twin::hidden("__target", at));
        quote_spanned!(at=> {
            #import
            let (#source, #target) = #this.get().conversion_to_check(#result);
            let _ = #target.is(#source.into());
            #result.get()
        })
    }

    /// The import counts as used only if a call resolves to the trait's method.
    fn import_that_must_be_used(&self, path: TokenStream, method: &str, at: Span) -> TokenStream {
        let at = self.author.lint_span(at);
        let reason = format!(
            "the host calls an inherent `{method}` here, and a kernel would call std's: rename the method, or mark it \
             `#[device]` and write `Type::{method}(x)`"
        );
        let path = path.into_iter().map(|mut token| {
            token.set_span(at);
            token
        });
        quote_spanned!(at=> #[deny(unused_imports, reason = #reason)] use #(#path)* as _;)
    }
}
