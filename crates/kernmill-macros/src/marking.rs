//! What lets a copy tell a marked item from an unmarked one, and std's from a user's of the same name.
//!
//! No type says which method `x.m()` calls, but a lint does. Each marked method carries a *tag*, a deprecation
//! that never takes effect, and the copy repeats the host's call where the tag's lint is expected. If rustc
//! chooses an unmarked method, the expectation is unfulfilled, and that is an error on the user's line.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::*;

/// The attributes that leave a function's body as it is, and the tools whose attributes do.
const INERT: &str = "allow cfg cfg_attr cold deny deprecated doc expect export_name forbid inline \
    link_section must_use no_mangle target_feature test track_caller unsafe warn clippy diagnostic \
    rustfmt";

/// The tag. It is left out for editors and docs.rs, which would show it as a real deprecation.
pub fn tag() -> Option<Attribute> {
    let in_editor =
        std::env::current_exe().is_ok_and(|program| program.to_string_lossy().contains("rust-analyzer"));
    let on_docs_rs = std::env::var_os("DOCS_RS").is_some();
    let note = "not deprecated: this is how kernels recognise a `#[device]` method";
    (!in_editor && !on_docs_rs)
        .then(|| parse_quote!(#[cfg_attr(not(doc), deprecated(since = "TBD", note = #note))]))
}

/// Tags a function that can be called as a method. One that is really deprecated has no room for a tag.
pub fn tag_method(sig: &Signature, attrs: &mut Vec<Attribute>) {
    if sig.receiver().is_some() && !attrs.iter().any(|attr| applies(attr, "deprecated")) {
        attrs.extend(tag());
    }
}

/// The attributes for a call that must resolve to a tagged method.
pub fn expect_tag(method: &Ident, at: Span) -> TokenStream {
    let reason = format!(
        "the `{method}` that the host calls here is not marked `#[device]`: mark its `impl` block, or name \
         the method that you mean, as in `Type::{method}(x)` or `Trait::{method}(x)`"
    );
    quote_spanned! {at=>
        #[deny(unfulfilled_lint_expectations)]
        #[expect(deprecated_in_future, reason = #reason)]
    }
}

/// An item that fails to compile unless `path` names the macro or trait of std that has its last name.
///
/// An import may not choose between a name from a glob and a different item from an outer scope.
pub fn assert_is_stds(path: &Path, is_macro: bool) -> TokenStream {
    let (Some(root), Some(last)) = (path.segments.first(), path.segments.last()) else {
        return TokenStream::new();
    };
    if root.ident == "std" || root.ident == "core" {
        return TokenStream::new();
    }
    let name = &last.ident;
    let mut bare = path.clone();
    bare.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
    let import = (path.segments.len() > 1).then(|| quote!(use #bare;));
    // A variable or a type may share a macro's name, and must not be what is imported. rustc looks past one
    // cover for a variable, so there are two.
    let cover = is_macro.then(|| quote!(struct #name;));
    let quiet = crate::twin::quiet();
    quote_spanned! {name.span()=>
        #quiet
        const _: () = {
            #import
            {
                #cover
                {
                    use ::kernmill::__private::kernels_need_the_one_from_std::*;
                    #cover
                    use #name as _;
                }
            }
        };
    }
}

/// Whether `attr` is `#[name]`, or a `#[cfg_attr]` that may become it.
pub fn applies(attr: &Attribute, name: &str) -> bool {
    fn mentions(tokens: TokenStream, name: &str) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(ident) => ident == name,
            TokenTree::Group(group) => mentions(group.stream(), name),
            _ => false,
        })
    }
    attr.path().is_ident(name)
        || attr.path().is_ident("cfg_attr") && mentions(attr.meta.to_token_stream(), name)
}

/// Refuses the attributes that would change or remove a function after its twin is written.
pub fn check_attributes(attrs: &[Attribute]) -> Result<()> {
    for attr in attrs {
        if attr.path().is_ident("cfg_attr") && applies(attr, "cfg") {
            return Err(Error::new_spanned(
                attr,
                "kernels cannot follow a `cfg` inside `cfg_attr`: write `#[cfg(..)]`",
            ));
        }
        let root = attr.path().segments.first().map(|segment| segment.ident.to_string()).unwrap_or_default();
        if !INERT.split_whitespace().any(|name| name == root) {
            let message = "this attribute may change the function for the host and not for kernels: \
                           put it above `#[device]`, or on a function that calls this one";
            return Err(Error::new_spanned(attr, message));
        }
    }
    Ok(())
}
