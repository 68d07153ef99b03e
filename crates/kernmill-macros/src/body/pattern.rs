//! Patterns, which declare locals. The copy keeps them as they are.

use kernmill_tree::{Bound, Literal, Pattern, VariantPath};
use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::*;

use super::links::Link;
use super::{Both, Walker, is_capitalised, last_name, member_name, names_its_enum, scopes, variant_path};

#[derive(Clone, Copy)]
struct PatternContext {
    /// A capitalised name is a constant here, not a binding.
    refutable: bool,
    /// False in the later alternatives of `a | b`, whose names the first has declared.
    declares: bool,
    /// The matched value is at hand, so paths can be [linked](super::links) to it.
    links: bool,
}

impl Walker {
    /// A pattern of a `match`, an `if let` or their kin.
    pub(super) fn matched_pattern(&mut self, pattern: &Pat, refutable: bool) -> (Both<Pattern>, Vec<Link>) {
        let both = self.whole_pattern(pattern, PatternContext { refutable, declares: true, links: true });
        (both, std::mem::take(&mut self.links))
    }

    /// The pattern of a plain `let` or a parameter. It is linked only if it may name a variant, as in `let Ok(x) = ..`.
    pub(super) fn declaring_pattern(&mut self, pattern: &Pat) -> (Both<Pattern>, Vec<Link>) {
        if may_name_variant(pattern.to_token_stream()) {
            self.matched_pattern(pattern, false)
        } else {
            (self.irrefutable(pattern), vec![])
        }
    }

    pub(super) fn irrefutable(&mut self, pattern: &Pat) -> Both<Pattern> {
        self.whole_pattern(pattern, PatternContext { refutable: false, declares: true, links: false })
    }

    fn whole_pattern(&mut self, pattern: &Pat, context: PatternContext) -> Both<Pattern> {
        let tree = self.subpattern(pattern, context);
        let mut copy = pattern.clone();
        if let Pat::Ident(binding) = &mut copy {
            binding.ident = scopes::spelling(&binding.ident);
        }
        Both { tree, copy: copy.to_token_stream() }
    }

    fn subpattern(&mut self, pattern: &Pat, context: PatternContext) -> Pattern {
        match pattern {
            Pat::Wild(_) => Pattern::Any,
            Pat::Rest(_) => Pattern::Rest,
            Pat::Paren(PatParen { pat, .. }) | Pat::Type(PatType { pat, .. }) => {
                self.subpattern(pat, context)
            }
            Pat::Ident(PatIdent { ident, by_ref: None, mutability: None, subpat: None, .. })
                if context.refutable && is_capitalised(ident) =>
            {
                self.named_constant(pattern, &ident.clone().into(), context)
            }
            Pat::Ident(PatIdent { ident, by_ref, mutability, subpat, .. }) => {
                let inner = subpat.as_ref().map(|(_, inner)| Box::new(self.subpattern(inner, context)));
                let mention =
                    if context.declares { self.scopes.declare(ident) } else { self.scopes.mention(ident) };
                let (by_ref, mutable) = (by_ref.is_some(), mutability.is_some());
                let name = ident.unraw().to_string();
                Pattern::Bind { name, mention, by_ref, mutable, inner }
            }
            Pat::Path(ExprPath { path, .. }) => self.named_constant(pattern, path, context),
            Pat::Lit(literal) => {
                let bound = self.bound(&Expr::Lit(literal.clone()));
                Pattern::Equals(bound)
            }
            Pat::Range(ExprRange { start, limits, end, .. }) => {
                let [start, end] = [start, end].map(|end| end.as_ref().map(|end| self.bound(end)));
                let inclusive = matches!(limits, RangeLimits::Closed(_));
                Pattern::Range(start, end, inclusive)
            }
            Pat::Reference(PatReference { and_token, mutability, pat, .. }) => {
                let inner = self.part(pat, context, &|inner| quote!(#and_token #mutability (#inner)));
                Pattern::Deref(Box::new(inner))
            }
            Pat::Or(PatOr { cases, .. }) => {
                let case = |(k, case)| {
                    self.subpattern(case, PatternContext { declares: context.declares && k == 0, ..context })
                };
                let cases: Vec<_> = cases.iter().enumerate().map(case).collect();
                Pattern::Either(cases)
            }
            Pat::Tuple(PatTuple { elems, .. }) => {
                let parts = self.parts(elems, context, &|parts| quote!((#parts)));
                Pattern::Tuple(parts)
            }
            Pat::TupleStruct(PatTupleStruct { path, elems, .. }) => {
                let parts = self.parts(elems, context, &|parts| quote!(#path(#parts)));
                let path = self.constructor(path, context);
                Pattern::TupleStruct(path, parts)
            }
            Pat::Slice(PatSlice { elems, .. }) => {
                let parts = self.parts(elems, context, &|parts| quote!([#parts]));
                Pattern::Slice(parts)
            }
            Pat::Struct(PatStruct { path, fields, .. }) => {
                let mut parts = vec![];
                for FieldPat { attrs, member, pat, .. } in fields {
                    self.refuse_cfg(attrs);
                    let name = member_name(member);
                    let part = self.part(pat, context, &|inner| quote!(#path { #member: #inner, .. }));
                    parts.push((name, part));
                }
                if let Some(check) = names_its_enum(path).filter(|_| context.links) {
                    self.link(quote!(#path { .. }), check, path.span());
                }
                let written = variant_path(path);
                Pattern::Struct(written, parts)
            }
            _ => self.refuse(pattern, "this kind of pattern cannot be used in a kernel").tree,
        }
    }

    /// A pattern within another, around whose links `wrap` puts the rest of that other.
    fn part(
        &mut self,
        part: &Pat,
        context: PatternContext,
        wrap: &dyn Fn(&TokenStream) -> TokenStream,
    ) -> Pattern {
        let earlier = self.links.len();
        let tree = self.subpattern(part, context);
        self.links[earlier..].iter_mut().for_each(|link| link.pattern = wrap(&link.pattern));
        tree
    }

    fn parts(
        &mut self,
        parts: &Punctuated<Pat, Token![,]>,
        context: PatternContext,
        wrap: &dyn Fn(TokenStream) -> TokenStream,
    ) -> Vec<Pattern> {
        let blanks =
            Vec::from_iter(parts.iter().map(|part| if is_rest(part) { quote!(..) } else { quote!(_) }));
        let trees = parts.iter().enumerate().map(|(k, part)| {
            let (before, after) = (&blanks[..k], &blanks[k + 1..]);
            self.part(part, context, &|inner| wrap(quote!(#(#before,)* #inner, #(#after),*)))
        });
        trees.collect()
    }

    fn constructor(&mut self, path: &Path, context: PatternContext) -> VariantPath {
        // An `Option` has no other variant that `Some(..)` could be, and rustc is spared a probe.
        if !context.links || path.is_ident("Some") || path.is_ident("Self") {
            return variant_path(path);
        }
        let at = path.span();
        let (probe, note) = self.noted(at, "constructor");
        self.link(quote!(#path(..)), quote_spanned!(at=> is_made_by(#probe.is(#path))), at);
        VariantPath::Constructor(note)
    }

    fn named_constant(&mut self, pattern: &Pat, path: &Path, context: PatternContext) -> Pattern {
        let name = last_name(path);
        let outer = path.segments.iter().rev().nth(1);
        if name == "None" && outer.is_none_or(|outer| outer.ident == "Option") {
            return Pattern::None;
        }
        // A constant is in capitals, and has a type of its own. A variant may be a generic enum's.
        if context.links && name.to_string().contains(char::is_lowercase) {
            let at = pattern.span();
            let (note, copy) = self.noted_constant(pattern, at);
            self.link(pattern.to_token_stream(), quote_spanned!(at=> is(#copy)), at);
            return Pattern::Equals(Bound::Constant(note));
        }
        let bound = self.bound(&parse_quote!(#pattern));
        Pattern::Equals(bound)
    }

    /// A literal, which takes its type from the value that it is matched with, or a constant.
    fn bound(&mut self, expr: &Expr) -> Bound {
        let text = match super::peel(expr) {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_digits().to_string(),
            Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => number.base10_digits().to_string(),
            Expr::Lit(ExprLit { lit: Lit::Byte(byte), .. }) => byte.value().to_string(),
            Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. }) => u8::from(flag.value).to_string(),
            Expr::Lit(ExprLit { lit, .. }) if !matches!(lit, Lit::ByteStr(_)) => {
                self.refuse(expr, "this kind of literal cannot be used in a kernel").tree
            }
            _ => {
                let (note, copy) = self.noted_constant(expr, expr.span());
                self.pattern_probes.extend(quote!(#copy;));
                return Bound::Constant(note);
            }
        };
        Bound::Number(Literal::new(&text))
    }
}

/// Whether an irrefutable pattern has a `|`, or has `Ok` or `Err`, whose other variant may have no values.
fn may_name_variant(pattern: TokenStream) -> bool {
    pattern.into_iter().any(|token| match token {
        TokenTree::Punct(punct) => punct.as_char() == '|',
        TokenTree::Ident(name) => name == "Ok" || name == "Err",
        TokenTree::Group(group) => may_name_variant(group.stream()),
        TokenTree::Literal(_) => false,
    })
}

fn is_rest(pattern: &Pat) -> bool {
    match pattern {
        Pat::Ident(PatIdent { subpat: Some((_, inner)), .. }) => is_rest(inner),
        other => matches!(other, Pat::Rest(_)),
    }
}
