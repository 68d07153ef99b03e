//! `#[kernel]`: the host function that gathers a call's arguments.
//!
//! ```text
//! #[kernel]                                fn scale<'call>(x: &'call mut Slice<f32>, by: f32) -> Call<'call> {
//! fn scale(x: &mut [f32], by: f32) {           fn as_written(x: &mut [f32], by: f32) { x[thread::index()] *= by; }
//!     x[thread::index()] *= by;                let mut call = call(|| the body's description, None);
//! }                                            pass_slice_mut(&mut call, "x", x);
//!                                              pass_value(&mut call, "by", by);
//!                                              call
//!                                          }
//! ```

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::*;

use crate::body::{self, Source};
use crate::kernel_parameter::{KernelParameter, take_function_generics};
use crate::twin::{self, hidden};
use crate::{grouping, host_body};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let body_options = body::Options::new(&item);
    let real = match grouping::item(parse2(item)?) {
        Item::Fn(function) => function,
        other => return Err(Error::new_spanned(other, "`#[kernel]` goes on a function")),
    };
    let stand_in = stand_in(&real);
    Ok(host_function(options, real, body_options)
        .unwrap_or_else(|error| [error.into_compile_error(), stand_in].into_iter().collect()))
}

/// What a refused kernel leaves behind, so that its callers get no errors of their own.
fn stand_in(ItemFn { vis, sig, .. }: &ItemFn) -> TokenStream {
    let name = &sig.ident;
    let quiet = twin::quiet();
    let parameters = sig.inputs.iter().map(|_| quote!(_: impl Sized));
    quote! {
        #quiet #vis fn #name(#(#parameters),*) -> ::kernmill::Call<'static> { ::kernmill::__private::never() }
    }
}

fn host_function(
    options: TokenStream,
    mut real: ItemFn,
    mut body_options: body::Options,
) -> Result<TokenStream> {
    let workgroup = parse_options(options, &mut body_options)?;
    twin::check_signature(&real.sig)?;
    if let ReturnType::Type(_, ty) = &real.sig.output {
        return Err(Error::new_spanned(ty, "a kernel returns nothing: write its results to a `&mut [T]`"));
    }

    let mut host = real.sig.clone();
    let functions = take_function_generics(&mut host.generics);
    let call = hidden("__call", Span::call_site());
    let mut source = Source::function(&real.sig.ident, &real.block);
    source.options = body_options;
    let mut probes = TokenStream::new();
    let mut gather = TokenStream::new();
    for (k, input) in host.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel is a free function: it cannot take `self`"));
        };
        let parameter = KernelParameter::of(input, &functions, &real.sig.generics)?;
        let name = match &*input.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            other => hidden(&format!("argument{k}"), other.span()),
        };
        let probe = hidden(&format!("__parameter{k}"), input.span());
        let KernelParameter { host, inside, pass } = &parameter;
        probes.extend(quote!(let #probe = ::kernmill::__private::Probe::<#inside>::New;));
        let label = name.to_string();
        gather.extend(
            quote_spanned!(input.ty.span()=> ::kernmill::__private::#pass(&mut #call, #label, #name);),
        );
        source.parameters.push(((*input.pat).clone(), probe));
        *input = parse_quote!(#name: #host);
    }
    let bounds = twin::twin_bounds(&host.generics);
    host.generics.make_where_clause().predicates.extend(bounds);
    host.generics.params.insert(0, parse_quote!('call));
    host.output = parse_quote!(-> ::kernmill::Call<'call>);
    host.constness = None;
    source.is_kernel = true;
    let description = body::describe(source).description;

    host_body::prepare(&mut real.block);
    for input in &mut real.sig.inputs {
        if let FnArg::Typed(input) = input {
            input.attrs.retain(|attr| !attr.path().is_ident("constant"));
        }
    }
    let ItemFn { attrs, vis, sig: mut checked, block } = real;
    checked.ident = Ident::new("as_written", checked.ident.span());
    let quiet = twin::quiet();
    Ok(quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments, clippy::multiple_bound_locations)]
        #vis #host {
            // Never called: rustc checks the body here, in its usual words.
            #[allow(dead_code, deprecated_in_future)]
            #checked #block
            #quiet
            let mut #call = { #probes ::kernmill::__private::call(move || #description, #workgroup) };
            #gather
            #call
        }
    })
}

/// Parses what stands in the parentheses of `#[kernel(..)]`, and gives an `Option` expression for the workgroup's size.
fn parse_options(tokens: TokenStream, options: &mut body::Options) -> Result<TokenStream> {
    let mut workgroup = quote!(::core::option::Option::None);
    let parser = meta::parser(|option| {
        if option.path.is_ident("workgroup") {
            let size = grouping::expr(option.value()?.parse()?);
            workgroup = quote_spanned!(size.span()=> ::kernmill::__private::workgroup_size(#size));
        } else if !options.accept(&option)? {
            return Err(option.error(
                "the options are `workgroup = 256`, `workgroup = [16, 16]`, `fast_math` and `with = module`",
            ));
        }
        Ok(())
    });
    parser.parse2(tokens)?;
    Ok(workgroup)
}
