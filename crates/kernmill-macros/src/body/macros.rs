//! The macros of std that kernels may use. Most are rewritten as plainer Rust and walked again.

use kernmill_tree::{self as tree, Kind, NoteId};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::*;

use super::{Both, Walker, last_name, peel};
use crate::twin::hidden;
use crate::{grouping, marking};

impl Walker {
    pub(super) fn macro_call(&mut self, call: &Macro) -> Both {
        let Both { tree, copy } = self.expand(call).unwrap_or_else(|error| self.fail(error));
        // rustc itself expands `cfg!`, whoever wrote it.
        if self.has_no_host || last_name(&call.path) == "cfg" {
            return Both { tree, copy };
        }
        let is_stds = marking::assert_is_stds(&call.path, true);
        Both { tree, copy: quote_spanned!(call.span()=> ({ #is_stds #copy })) }
    }

    fn expand(&mut self, call: &Macro) -> Result<Both> {
        let (name, at) = (last_name(&call.path).to_string(), call.span());
        let arguments = || {
            let list = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
            list.map(|list| Vec::from_iter(list.into_iter().map(grouping::expr)))
        };
        let (kind, copy) = match &*name {
            "cfg" => self.constant(call, at).split(),
            "matches" => {
                return Ok(self.expr(&call.parse_body_with(|input: ParseStream| matches(input, at))?));
            }
            "assert" | "assert_eq" | "assert_ne" => {
                return Ok(self.expr(&assertion(&name, &arguments()?, at)?));
            }
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                let (tree, copy) = self.expr(&assertion(&name["debug_".len()..], &arguments()?, at)?).split();
                (Kind::WhenChecking(Box::new(tree)), copy)
            }
            "print" | "println" => {
                let ((values, note), copy) =
                    self.message("", arguments()?, if name == "print" { "" } else { "\n" }, at)?.split();
                (Kind::Print(values, note), quote_spanned!(at=> ({ #copy })))
            }
            "panic" | "unreachable" | "todo" | "unimplemented" => {
                let arguments = arguments()?;
                let prefix = match (&*name, arguments.is_empty()) {
                    ("panic", true) => "explicit panic",
                    ("panic", false) => "",
                    ("unreachable", true) => "entered unreachable code",
                    ("unreachable", false) => "entered unreachable code: ",
                    ("todo", true) => "not yet implemented",
                    ("todo", false) => "not yet implemented: ",
                    (_, true) => "not implemented",
                    (_, false) => "not implemented: ",
                };
                let ((values, note), copy) = self.message(prefix, arguments, "", at)?.split();
                (Kind::Panic(values, note), quote_spanned!(at=> ({ #copy loop {} })))
            }
            _ => return Ok(self.refuse(call, format!("`{name}!` cannot be used in a kernel"))),
        };
        Ok(Both { tree: self.node(at, kind), copy })
    }

    /// The values travel to the host, where a real `format!` in the note prints them.
    fn message(
        &mut self,
        prefix: &str,
        arguments: Vec<Expr>,
        suffix: &str,
        at: Span,
    ) -> Result<Both<(Vec<tree::Expr>, NoteId)>> {
        let mut arguments = arguments.into_iter();
        let template = match arguments.next().as_ref().map(peel) {
            None => LitStr::new("", at),
            Some(Expr::Lit(ExprLit { lit: Lit::Str(text), .. })) => text.clone(),
            Some(other) => return Err(Error::new_spanned(other, "the format must be a string literal")),
        };
        let mut values: Vec<(Option<Ident>, Expr)> = arguments
            .map(|argument| match argument {
                Expr::Assign(ExprAssign { left, right, .. }) => (parse2(left.to_token_stream()).ok(), *right),
                _ => (None, argument),
            })
            .collect();
        for name in inline_names(&template) {
            if !values.iter().any(|(known, _)| known.as_ref() == Some(&name)) {
                values.push((Some(name.clone()), parse_quote!(#name)));
            }
        }

        let reader = hidden("__reader", at);
        let (mut trees, mut types, mut formatted, mut copies) = (vec![], vec![], vec![], TokenStream::new());
        for (name, value) in values {
            let name = name.map(|name| quote!(#name =));
            if matches!(peel(&value), Expr::Lit(ExprLit { lit: Lit::Str(_) | Lit::Char(_), .. })) {
                formatted.push(quote!(#name #value));
                continue;
            }
            let at = value.span();
            let ((tree, copy), (probe, argument)) = (self.expr(&value).split(), self.probe(at));
            trees.push(tree);
            types.push(quote_spanned!(at=> __km::printed_type(#argument)));
            formatted.push(quote_spanned!(at=> #name __km::printed_value(#argument, #reader)));
            copies.extend(quote_spanned!(at=> #probe.at(&(#copy));));
        }
        let note = self.large_note(quote!(__km::note::format(::std::vec![#(#types),*], move |#reader| {
            ::std::format!("{}{}{}", #prefix, ::core::format_args!(#template, #(#formatted),*), #suffix)
        })));
        Ok(Both { tree: (trees, note), copy: copies })
    }
}

/// The variables that a format names itself, as in `{x:width$}`.
fn inline_names(template: &LitStr) -> Vec<Ident> {
    let text = template.value().replace("{{", "");
    let mut names = vec![];
    for hole in text.split('{').skip(1).filter_map(|rest| rest.split('}').next()) {
        let (name, spec) = hole.split_once(':').unwrap_or((hole, ""));
        names.push(name.trim());
        for (end, _) in spec.match_indices('$') {
            let word = spec[..end].rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
            names.push(word.trim_start_matches('0'));
        }
    }
    let names = names.into_iter().filter(|name| parse_str::<Ident>(name).is_ok() && !name.starts_with("r#"));
    names.map(|name| Ident::new(name, template.span())).collect()
}

fn matches(input: ParseStream, at: Span) -> Result<Expr> {
    let value: Expr = input.parse()?;
    input.parse::<Token![,]>()?;
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let if_token: Option<Token![if]> = input.parse()?;
    let guard: Option<Expr> = if_token.map(|_| input.parse()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    parse2(quote_spanned!(at=> (match (#value) { #pattern #if_token #guard => true, _ => false })))
        .map(grouping::expr)
}

fn assertion(name: &str, arguments: &[Expr], at: Span) -> Result<Expr> {
    parse2(match (name, arguments) {
        ("assert", [test]) => {
            let text = test
                .span()
                .source_text()
                .filter(|text| parse_str::<Expr>(text).is_ok() && text.contains(' '));
            let text = text.unwrap_or_else(|| test.to_token_stream().to_string());
            quote_spanned!(at=> (if !(#test) { ::std::panic!("assertion failed: {}", #text) }))
        }
        ("assert", [test, message @ ..]) => {
            quote_spanned!(at=> (if !(#test) { ::std::panic!(#(#message),*) }))
        }
        (_, [left, right, message @ ..]) => {
            let op = if name == "assert_eq" { quote_spanned!(at=> ==) } else { quote_spanned!(at=> !=) };
            let (own, own_at, values) = match message {
                [] => (String::new(), at, message),
                [Expr::Lit(ExprLit { lit: Lit::Str(text), .. }), values @ ..] => {
                    (format!(": {}", text.value()), text.span(), values)
                }
                [other, ..] => return Err(Error::new_spanned(other, "the format must be a string literal")),
            };
            let text =
                format!("assertion `left {op} right` failed{own} (left: {{__left:?}}, right: {{__right:?}})");
            let (template, a, b) = (LitStr::new(&text, own_at), hidden("__left", at), hidden("__right", at));
            quote_spanned!(at=> (match (&(#left), &(#right)) {
                (#a, #b) => if !(*#a #op *#b) { ::std::panic!(#template, #(#values,)* __left = #a, __right = #b) }
            }))
        }
        _ => return Err(Error::new(at, format!("`{name}!` needs more arguments"))),
    })
}
