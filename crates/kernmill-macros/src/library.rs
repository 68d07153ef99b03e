//! `#[twins(Type)]`, with which the library writes std's methods in the kernel language.
//!
//! It goes on a trait. Each method is replaced by its twin, in whose body `self` is a `Type`, and
//! the trait is implemented for `Type`. A method with no body is built into the compiler under its
//! name; `#[typed]` hands the compiler its result's type too. `#[twins(Type, fast_math)]` means what it
//! does for `#[device]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::*;

use crate::device::asks_for_fast_math;
use crate::twin::{self, Twin};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let parser = |input: ParseStream| {
        let target = input.parse::<Type>()?.into_token_stream();
        input.parse::<Option<Token![,]>>()?;
        Ok((target, asks_for_fast_math(input.parse()?)?))
    };
    let (target, fast_math) = parser.parse2(options)?;
    let ItemTrait { attrs, vis, ident, generics, supertraits, items, .. } = parse2(item)?;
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
        twin.fast_math = fast_math;
        twin.receiver = Some(target.clone());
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
    })
}
