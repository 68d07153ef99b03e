//! `#[twins(Type)]`, with which the library writes std's methods in the kernel language.
//!
//! It goes on a trait. Each method is replaced by its twin, in whose body `self` is a `Type`, and
//! the trait is implemented for `Type`. A method with no body is built into the compiler under its
//! name; `#[typed]` hands the compiler its result's type too. `#[twins(Type, fast_math)]` means what it
//! does for `#[device]`.
//!
//! | Attribute | Meaning |
//! |---|---|
//! | `#[on_host(T: Bound)]`, on the trait or a method | The original exists only where this holds. |
//! | `#[refusal(expression)]`, on a method | If this is `Some(message)`, the instance is refused. |
//! | `#[library_only]`, on the trait | It has no originals, and only other twins can call it. |

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::*;

use crate::device::asks_for_fast_math;
use crate::twin::{self, Twin};
use crate::{decoys, marking};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let parser = |input: ParseStream| {
        let target = input.parse::<Type>()?;
        input.parse::<Option<Token![,]>>()?;
        Ok((target, asks_for_fast_math(input.parse()?)?))
    };
    let (target, fast_math) = parser.parse2(options)?;
    let definition: ItemTrait = parse2(item)?;
    let has_originals = !definition.attrs.iter().any(|attr| attr.path().is_ident("library_only"));
    let decoys = has_originals.then(|| decoys::module(&target, &definition)).transpose()?;
    let ItemTrait { mut attrs, vis, ident, generics, supertraits, items, .. } = definition;
    attrs.retain(|attr| !attr.path().is_ident("on_host") && !attr.path().is_ident("library_only"));
    let quiet = twin::quiet();
    let mut twins = TokenStream::new();
    for item in &items {
        let TraitItem::Fn(method) = item else { return Err(Error::new_spanned(item, "expected a method")) };
        let mut sig = method.sig.clone();
        let bound = match sig.inputs.first_mut() {
            Some(FnArg::Receiver(Receiver { reference: Some((_, lifetime)), .. })) => {
                *lifetime = Some(parse_quote!('this));
                sig.generics.params.insert(0, parse_quote!('this));
                parse_quote!(#target: 'this)
            }
            _ => parse_quote!(Self: Sized),
        };
        let mut twin = Twin::new(&sig, &method.attrs, method.default.as_ref());
        twin.bounds.push(bound);
        twin.options.fast_math = fast_math;
        twin.receiver = Some(target.to_token_stream());
        let refusal = method.attrs.iter().find(|attr| attr.path().is_ident("refusal"));
        twin.refusal = refusal.map(Attribute::parse_args).transpose()?;
        twins.extend(match (&method.default, &method.sig.output) {
            (Some(_), _) => twin.expand(&Visibility::Inherited)?,
            (None, output) => {
                let typed = method.attrs.iter().any(|attr| attr.path().is_ident("typed"));
                let sig = twin.signature(match output {
                    ReturnType::Type(_, ty) if typed => quote!(::kernmill::__private::Typed<#ty>),
                    _ => quote!(::kernmill::__private::Builtin),
                });
                quote!(#quiet #sig { ::kernmill::__private::never() })
            }
        });
    }
    let (parameters, arguments, clause) = generics.split_for_impl();
    Ok(quote! {
        #(#attrs)* #[doc(hidden)] #vis trait #ident #generics: #supertraits #clause { #twins }
        #[doc(hidden)] impl #parameters #ident #arguments for #target #clause {}
        #decoys
    })
}

pub fn built_in(item: TokenStream) -> Result<TokenStream> {
    let mut definition: ItemTrait = parse2(item)?;
    let quiet = twin::quiet();
    let mut twins = TokenStream::new();
    for item in &mut definition.items {
        let TraitItem::Fn(method) = item else { continue };
        let mut twin = Twin::new(&method.sig, &[], None);
        twin.bounds.push(parse_quote!(Self: Sized));
        let sig = twin.signature(quote!(::kernmill::__private::Builtin));
        twins.extend(quote!(#[doc(hidden)] #quiet #sig { ::kernmill::__private::never() }));
        marking::tag_method(&method.sig, &mut method.attrs);
    }
    definition.items.push(TraitItem::Verbatim(twins));
    Ok(definition.into_token_stream())
}
