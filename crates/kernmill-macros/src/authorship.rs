//! Where a lint about a marked item must stand for rustc to report it.
//!
//! Method calls are [checked by lints](crate::marking), and rustc drops most lints that arise in another crate's macro.
//! Ours therefore borrow the context of a token that the macro's caller wrote. Without one, the calls are refused.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::quote;

/// Who wrote the tokens of a marked item.
#[derive(Clone, Copy, Default)]
pub enum Author {
    /// These macros, whose own calls need no check.
    #[default]
    Library,
    /// This token stands in the file that has the item's attribute, perhaps within a `macro_rules!`.
    SameFile(Span),
    /// A `macro_rules!` wrote the item, and was given this token from another file.
    MacroCaller(Span),
    /// A procedural macro wrote every token.
    Generator,
}

impl Author {
    pub fn of(item: &TokenStream) -> Self {
        let own_file = own_file();
        match find(item.clone(), &|word| word.span().unwrap().file() != own_file) {
            Some(token) => Self::MacroCaller(token),
            None => find(item.clone(), &is_in_source).map_or(Self::Generator, Self::SameFile),
        }
    }

    /// The span for a lint about the token at `at`.
    pub fn lint_span(self, at: Span) -> Span {
        match self {
            Self::SameFile(token) | Self::MacroCaller(token) if at.unwrap().file() == own_file() => {
                at.resolved_at(token)
            }
            _ => at,
        }
    }

    /// An `Option<String>` expression: why the lints in `function` may have been dropped.
    pub fn refusal(self, function: &Ident) -> Option<TokenStream> {
        let is_unchecked = match self {
            Self::Generator => quote!(true),
            Self::SameFile(_) if exports_a_macro() => {
                // `file!` gives the file of the outermost macro call.
                let own_file = own_file();
                quote!((::core::file!() != #own_file))
            }
            _ => return None,
        };
        let reason = format!(
            "the method calls in `{function}` cannot be checked, since all of it comes from another crate's \
             macro: let that macro take the function's name from its caller"
        );
        Some(quote!(#is_unchecked.then(|| ::std::string::String::from(#reason))))
    }
}

/// The file that has the attribute which is being expanded.
fn own_file() -> String {
    Span::call_site().unwrap().file()
}

/// The first name or literal that passes `test`.
fn find(tokens: TokenStream, test: &dyn Fn(&TokenTree) -> bool) -> Option<Span> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => find(group.stream(), test),
        TokenTree::Punct(_) => None,
        word => test(&word).then(|| word.span()),
    })
}

/// In place of a token that a procedural macro made, the source has that macro's call.
fn is_in_source(word: &TokenTree) -> bool {
    word.span().source_text().is_none_or(|text| text == word.to_string())
}

/// Whether that file may export a macro, which another crate could then expand.
fn exports_a_macro() -> bool {
    let source = Span::call_site().unwrap().local_file().and_then(|path| std::fs::read_to_string(path).ok());
    source.is_some_and(|source| source.contains("macro_export"))
}
