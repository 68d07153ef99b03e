//! Patterns, which declare locals. The copy keeps them as they are.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::*;

use super::{Both, Walker, is_capitalised, last_name, member_name, optional, scopes};

#[derive(Clone, Copy)]
struct Context {
    /// A capitalised name is a constant here, not a binding.
    refutable: bool,
    /// False in the later alternatives of `a | b`, whose names the first has declared.
    declares: bool,
}

impl Walker {
    pub(super) fn pattern(&mut self, pattern: &Pat) -> Both {
        self.whole_pattern(pattern, true)
    }

    pub(super) fn irrefutable(&mut self, pattern: &Pat) -> Both {
        self.whole_pattern(pattern, false)
    }

    fn whole_pattern(&mut self, pattern: &Pat, refutable: bool) -> Both {
        let tree = self.subpattern(pattern, Context { refutable, declares: true });
        let mut copy = pattern.clone();
        if let Pat::Ident(binding) = &mut copy {
            binding.ident = scopes::spelling(&binding.ident);
        }
        Both { tree, copy: copy.to_token_stream() }
    }

    fn subpattern(&mut self, pattern: &Pat, context: Context) -> TokenStream {
        match pattern {
            Pat::Wild(_) => quote!(P::Any),
            Pat::Rest(_) => quote!(P::Rest),
            Pat::Paren(PatParen { pat, .. }) | Pat::Type(PatType { pat, .. }) => {
                self.subpattern(pat, context)
            }
            Pat::Ident(PatIdent { ident, by_ref: None, mutability: None, subpat: None, .. })
                if context.refutable && is_capitalised(ident) =>
            {
                self.named_constant(pattern, ident == "None")
            }
            Pat::Ident(PatIdent { ident, by_ref, mutability, subpat, .. }) => {
                let inner = optional(subpat.as_ref().map(|(_, inner)| self.subpattern(inner, context)));
                let mention =
                    if context.declares { self.scopes.declare(ident) } else { self.scopes.mention(ident) };
                let (by_ref, mutable) = (by_ref.is_some(), mutability.is_some());
                quote!(P::Bind { mention: #mention, by_ref: #by_ref, mutable: #mutable, inner: #inner })
            }
            Pat::Path(ExprPath { path, .. }) => {
                let outer = path.segments.iter().rev().nth(1);
                self.named_constant(
                    pattern,
                    last_name(path) == "None" && outer.is_none_or(|outer| outer.ident == "Option"),
                )
            }
            Pat::Lit(literal) => {
                let bound = self.bound(&Expr::Lit(literal.clone()));
                quote!(P::Equals(#bound))
            }
            Pat::Range(ExprRange { start, limits, end, .. }) => {
                let [start, end] = [start, end].map(|end| optional(end.as_ref().map(|end| self.bound(end))));
                let inclusive = matches!(limits, RangeLimits::Closed(_));
                quote!(P::Range(#start, #end, #inclusive))
            }
            Pat::Reference(PatReference { pat, .. }) => {
                let inner = self.subpattern(pat, context);
                quote!(P::Deref(&#inner))
            }
            Pat::Or(PatOr { cases, .. }) => {
                let case = |(k, case)| {
                    self.subpattern(case, Context { declares: context.declares && k == 0, ..context })
                };
                let cases: Vec<_> = cases.iter().enumerate().map(case).collect();
                quote!(P::Either(&[#(#cases),*]))
            }
            Pat::Tuple(PatTuple { elems, .. }) | Pat::TupleStruct(PatTupleStruct { elems, .. }) => {
                let parts: Vec<_> = elems.iter().map(|part| self.subpattern(part, context)).collect();
                quote!(P::Tuple(&[#(#parts),*]))
            }
            Pat::Slice(PatSlice { elems, .. }) => {
                let parts: Vec<_> = elems.iter().map(|part| self.subpattern(part, context)).collect();
                quote!(P::Slice(&[#(#parts),*]))
            }
            Pat::Struct(PatStruct { path, fields, .. }) => {
                let mut parts = vec![];
                for FieldPat { attrs, member, pat, .. } in fields {
                    self.refuse_cfg(attrs);
                    let (name, part) = (member_name(member), self.subpattern(pat, context));
                    parts.push(quote!((#name, #part)));
                }
                let written = last_name(path).to_string();
                quote!(P::Struct(#written, &[#(#parts),*]))
            }
            _ => self.refuse(pattern, "this kind of pattern cannot be used in a kernel").tree,
        }
    }

    fn named_constant(&mut self, pattern: &Pat, is_none: bool) -> TokenStream {
        // Outside its pattern, nothing would say which `Option` it is.
        if is_none {
            return quote!(P::None);
        }
        let bound = self.bound(&parse_quote!(#pattern));
        quote!(P::Equals(#bound))
    }

    /// A literal, which takes its type from the value that it is matched with, or a constant.
    fn bound(&mut self, expr: &Expr) -> TokenStream {
        let text = match super::peel(expr) {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_digits().to_string(),
            Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => number.base10_digits().to_string(),
            Expr::Lit(ExprLit { lit: Lit::Byte(byte), .. }) => byte.value().to_string(),
            Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. }) => u8::from(flag.value).to_string(),
            Expr::Lit(_) => return self.refuse(expr, "this kind of literal cannot be used in a kernel").tree,
            _ => {
                let (note, copy) = self.noted_constant(expr, expr.span());
                self.pattern_probes.extend(quote!(#copy;));
                return quote!(t::Bound::Constant(#note));
            }
        };
        quote!(t::Bound::Number(#text))
    }
}
