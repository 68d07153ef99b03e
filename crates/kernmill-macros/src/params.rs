//! `#[derive(Params)]`: a walk over a struct's fields.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let DeriveInput { ident: name, mut generics, data, .. } = crate::grouping::derive_input(parse2(item)?);
    let Data::Struct(DataStruct { fields, .. }) = data else {
        return Err(Error::new(name.span(), "only a struct can derive `Params`"));
    };
    let mut visits = vec![];
    let mut changes = vec![];
    for (member, Field { ty, .. }) in fields.members().zip(&fields) {
        let label = crate::body::member_name(&member);
        visits.push(quote_spanned!(ty.span()=> __parts.add::<#ty>(#label, &self.#member);));
        changes.push(quote_spanned! {ty.span()=>
            #member: <#ty as ::kernmill::Params>::__changed(&self.#member, __change)
        });
        if !generics.params.is_empty() {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: ::kernmill::Params));
        }
    }
    let (parameters, arguments, clause) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters ::kernmill::Params for #name #arguments #clause {
            fn __visit<'__own>(&'__own self, __parts: &mut ::kernmill::__private::Parts<'__own>) {
                #(#visits)*
            }

            fn __changed(&self, __change: &mut ::kernmill::__private::Change) -> Self {
                Self { #(#changes),* }
            }
        }
    })
}
