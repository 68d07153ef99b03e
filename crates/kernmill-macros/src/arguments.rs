//! `#[derive(Arguments)]`: the host's counterpart of a struct of slices.
//!
//! ```text
//! #[derive(Arguments)]             struct SceneArguments<'call> {
//! struct Scene<'a> {                   spheres: &'call Slice<Sphere>,
//!     spheres: &'a [Sphere],           samples: u32,
//!     samples: u32,                }
//! }                                impl Parameter for Scene<'_> { passes each field, and then their number }
//! ```

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use crate::kernel_parameter::KernelParameter;

/// The name of a struct's counterpart.
pub fn host_name(name: &Ident) -> Ident {
    format_ident!("{name}Arguments")
}

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let DeriveInput { vis, ident: name, mut generics, data, .. } =
        crate::grouping::derive_input(parse2(item)?);
    let Data::Struct(DataStruct { mut fields, semi_token, .. }) = data else {
        return Err(Error::new(name.span(), "only a struct can derive `Arguments`"));
    };
    if generics.lifetimes().next().is_none() {
        return Err(Error::new(
            name.span(),
            "`Arguments` is for a struct with slices in it: derive `Element`",
        ));
    }
    for param in generics.type_params_mut() {
        param.bounds.push(parse_quote!(::kernmill::Element));
    }

    let mut passes = TokenStream::new();
    for (member, field) in Vec::from_iter(fields.members()).into_iter().zip(&mut fields) {
        let KernelParameter { host, pass, .. } = KernelParameter::of_field(&field.ty)?;
        let label = crate::body::member_name(&member);
        passes.extend(
            quote_spanned!(field.ty.span()=> ::kernmill::__private::#pass(call, #label, host.#member);),
        );
        field.ty = parse2(host)?;
        field.attrs.retain(|attr| attr.path().is_ident("doc"));
    }

    let host_name = host_name(&name);
    let host_generics = with_one_lifetime(&generics);
    let (host_parameters, host_arguments, host_clause) = host_generics.split_for_impl();
    let host = quote!(#host_name #host_arguments);
    let body = match fields {
        Fields::Named(_) => quote!(#host_clause #fields),
        _ => quote!(#fields #host_clause #semi_token),
    };
    // It is `Copy` unless it has something writable in it, which only rustc can tell of a nested struct.
    let mut copied = host_generics.clone();
    let is_copy = |Field { ty, .. }: &Field| -> WherePredicate { parse_quote!(#ty: ::core::marker::Copy) };
    copied.make_where_clause().predicates.extend(fields.iter().map(is_copy));
    let copy_clause = &copied.where_clause;

    let (parameters, arguments, clause) = generics.split_for_impl();
    let doc = format!("What the host passes for a kernel's `{name}`.");
    let label = name.to_string();
    let count = fields.len();
    let at_call = generics.params.iter().map(|param| match param {
        GenericParam::Lifetime(_) => quote!('call),
        GenericParam::Type(TypeParam { ident, .. }) | GenericParam::Const(ConstParam { ident, .. }) => {
            quote!(#ident)
        }
    });
    let in_kernel = quote!(#name<#(#at_call),*>);
    let impls = crate::derives::impls(&quote!(__km::Probe::<#in_kernel>::new()));
    let has_drop = format!("`{name}` cannot be used in a kernel: it has a `Drop`, which would not run");
    Ok(quote! {
        #[doc = #doc]
        #[allow(dead_code)]
        #vis struct #host_name #host_generics #body

        #[automatically_derived]
        impl #host_parameters ::core::clone::Clone for #host #copy_clause {
            fn clone(&self) -> Self {
                *self
            }
        }

        #[automatically_derived]
        impl #host_parameters ::core::marker::Copy for #host #copy_clause {}

        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #host_parameters ::kernmill::__private::Argument<'call> for #host #host_clause {
            fn pass(self, call: &mut ::kernmill::Call<'call>, name: &'static str) {
                const { ::core::assert!(!::core::mem::needs_drop::<#in_kernel>(), #has_drop) };
                let host = self;
                #passes
                use ::kernmill::__private::{self as __km, fallbacks::*};
                __km::end_struct(call, name, #label, #count, || #impls);
            }
        }

        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters ::kernmill::__private::Parameter for #name #arguments #clause {
            type Host<'call> = #host;
        }

        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters ::kernmill::__private::BorrowedParameter for #name #arguments #clause {
            type Host<'call> = #host;
        }
    })
}

/// `'call` in place of all of a struct's own lifetimes.
fn with_one_lifetime(generics: &Generics) -> Generics {
    let is_lifetime = |bound: &TypeParamBound| matches!(bound, TypeParamBound::Lifetime(_));
    let mut host: Generics = parse_quote!(<'call>);
    for mut param in generics.params.iter().cloned() {
        match &mut param {
            GenericParam::Lifetime(_) => continue,
            GenericParam::Type(ty) => {
                ty.bounds = ty.bounds.iter().filter(|b| !is_lifetime(b)).cloned().collect()
            }
            GenericParam::Const(_) => {}
        }
        host.params.push(param);
    }
    for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
        if let WherePredicate::Type(mut predicate) = predicate.clone() {
            predicate.bounds = predicate.bounds.into_iter().filter(|bound| !is_lifetime(bound)).collect();
            host.make_where_clause().predicates.push(predicate.into());
        }
    }
    host
}
