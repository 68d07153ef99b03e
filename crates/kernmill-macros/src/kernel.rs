//! `#[kernel]`: the host function that gathers a call's arguments.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::*;

use crate::authorship::Author;
use crate::body::{self, Source, peel_type};
use crate::grouping;
use crate::twin::{self, hidden};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let author = Author::of(&item);
    let real = match grouping::item(parse2(item)?) {
        Item::Fn(function) => function,
        other => return Err(Error::new_spanned(other, "`#[kernel]` goes on a function")),
    };
    let stand_in = stand_in(&real);
    Ok(host_function(options, real, author)
        .unwrap_or_else(|error| [error.into_compile_error(), stand_in].into_iter().collect()))
}

/// What a refused kernel leaves behind, so that its callers get no errors of their own.
fn stand_in(ItemFn { vis, sig, .. }: &ItemFn) -> TokenStream {
    let (name, quiet) = (&sig.ident, twin::quiet());
    let parameters = sig.inputs.iter().map(|_| quote!(_: impl Sized));
    quote!(#quiet #vis fn #name(#(#parameters),*) -> ::kernmill::Call<'static> { ::kernmill::__private::never() })
}

fn host_function(options: TokenStream, mut real: ItemFn, author: Author) -> Result<TokenStream> {
    let Options { workgroup, fast_math } = Options::parse(options)?;
    twin::check_signature(&real.sig)?;
    if let ReturnType::Type(_, ty) = &real.sig.output {
        return Err(Error::new_spanned(ty, "a kernel returns nothing: write its results to a `&mut [T]`"));
    }

    let mut host = real.sig.clone();
    let functions = take_function_generics(&mut host.generics);
    let call = hidden("__call", Span::call_site());
    let mut source = Source::function(&real.sig.ident, &real.block);
    source.options = body::Options { fast_math, author };
    let (mut probes, mut gather) = (TokenStream::new(), TokenStream::new());
    for (k, input) in host.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel is a free function: it cannot take `self`"));
        };
        let parameter = Parameter::of(input, &functions)?;
        let name = match &*input.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            other => hidden(&format!("argument{k}"), other.span()),
        };
        let probe = hidden(&format!("__parameter{k}"), input.span());
        let Parameter { host, inside, pass } = &parameter;
        probes.extend(quote!(let #probe = ::kernmill::__private::Probe::<#inside>::new();));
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
    let description = body::describe(source).description;

    twin::real_body(&mut real.block);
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
        #[allow(clippy::too_many_arguments)]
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

/// What stands in the parentheses of `#[kernel(..)]`.
struct Options {
    /// An expression for the workgroup's size, if one is given.
    workgroup: TokenStream,
    fast_math: bool,
}

impl Options {
    fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self { workgroup: quote!(::core::option::Option::None), fast_math: false };
        let parser = meta::parser(|option| {
            if option.path.is_ident("workgroup") {
                let size = grouping::expr(option.value()?.parse()?);
                options.workgroup =
                    quote_spanned!(size.span()=> ::kernmill::__private::workgroup_size(#size));
            } else if option.path.is_ident("fast_math") {
                options.fast_math = true;
            } else {
                return Err(
                    option.error("the options are `workgroup = 256`, `workgroup = [16, 16]` and `fast_math`")
                );
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }
}

/// How one parameter looks from each side.
struct Parameter {
    host: TokenStream,
    inside: TokenStream,
    /// The function that adds it to the call.
    pass: Ident,
}

impl Parameter {
    fn of(input: &PatType, functions: &[(Ident, TokenStream)]) -> Result<Self> {
        let ty = peel_type(&input.ty);
        let span = ty.span();
        let new = |host, inside, pass| Self { host, inside, pass: Ident::new(pass, span) };
        let function = match ty {
            Type::ImplTrait(ty) => Some(function_pointer(&ty.bounds).ok_or_else(|| {
                Error::new_spanned(ty, "the only `impl` parameter that a kernel takes is `impl Fn(..)`")
            })?),
            Type::Path(ty) => functions.iter().find(|(name, _)| ty.path.is_ident(name)).map(|f| f.1.clone()),
            _ => None,
        };
        let parameter = if let Some(pointer) = function {
            new(quote!(::kernmill::DeviceFn<#pointer>), pointer, "pass_function")
        } else if let Type::Reference(reference) = ty {
            let Type::Slice(TypeSlice { elem, .. }) = peel_type(&reference.elem) else {
                return Err(Error::new_spanned(
                    ty,
                    "a kernel borrows only slices: take this by value, or as `&[T]`",
                ));
            };
            let mutability = reference.mutability;
            let (host, pass) = match (arguments_of(elem, "Atomic"), mutability) {
                (Some(inner), _) => (quote!(mut ::kernmill::Slice<#inner>), "pass_atomics"),
                (None, Some(_)) => (quote_spanned!(span=> mut ::kernmill::Slice<#elem>), "pass_slice_mut"),
                (None, None) => (quote_spanned!(span=> ::kernmill::Slice<#elem>), "pass_slice"),
            };
            new(quote!(&'call #host), quote!(&#mutability [#elem]), pass)
        } else if let Some(inner) = arguments_of(ty, "View") {
            new(quote!(::kernmill::SliceView<'call, #inner>), quote!(::kernmill::View<#inner>), "pass_view")
        } else if let Some(inner) = arguments_of(ty, "ViewMut") {
            let host = quote!(::kernmill::SliceViewMut<'call, #inner>);
            new(host, quote!(::kernmill::ViewMut<#inner>), "pass_view_mut")
        } else {
            new(quote!(#ty), quote!(#ty), "pass_value")
        };
        match input.attrs.iter().find(|attr| attr.path().is_ident("constant")) {
            None => Ok(parameter),
            Some(_) if parameter.pass == "pass_value" => {
                Ok(new(parameter.host, parameter.inside, "pass_constant"))
            }
            Some(attr) => {
                Err(Error::new_spanned(attr, "`#[constant]` goes on a parameter that is taken by value"))
            }
        }
    }
}

/// The generic arguments of `ty`, less its lifetimes, if it is called `name`.
fn arguments_of(ty: &Type, name: &str) -> Option<TokenStream> {
    let Type::Path(ty) = peel_type(ty) else { return None };
    let last = ty.path.segments.last().filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    let arguments = list.args.iter().filter(|argument| !matches!(argument, GenericArgument::Lifetime(_)));
    Some(quote!(#(#arguments),*))
}

/// `fn(A) -> R` for a bound `Fn(A) -> R`.
fn function_pointer<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<TokenStream> {
    // A pointer with elided lifetimes is higher-ranked, which `device_fn!` could not produce.
    struct Static;
    impl VisitMut for Static {
        fn visit_type_reference_mut(&mut self, ty: &mut TypeReference) {
            ty.lifetime = Some(parse_quote!('static));
            visit_mut::visit_type_reference_mut(self, ty);
        }
    }
    bounds.into_iter().find_map(|bound| {
        let TypeParamBound::Trait(bound) = bound else { return None };
        let PathArguments::Parenthesized(mut signature) = bound.path.segments.last()?.arguments.clone()
        else {
            return None;
        };
        Static.visit_parenthesized_generic_arguments_mut(&mut signature);
        Some(quote!(fn #signature))
    })
}

/// Removes each `F: Fn(..)`, since the host passes a `DeviceFn` in its place.
fn take_function_generics(generics: &mut Generics) -> Vec<(Ident, TokenStream)> {
    let bounds_of = |name: &Ident, predicate: &WherePredicate| match predicate {
        WherePredicate::Type(p) if *name == p.bounded_ty.to_token_stream().to_string() => {
            Some(p.bounds.clone())
        }
        _ => None,
    };
    let predicates = std::mem::take(&mut generics.make_where_clause().predicates);
    let function = |param: &TypeParam| {
        let listed: Vec<_> = predicates.iter().filter_map(|p| bounds_of(&param.ident, p)).flatten().collect();
        Some((param.ident.clone(), function_pointer(param.bounds.iter().chain(&listed))?))
    };
    let functions: Vec<_> = generics.type_params().filter_map(function).collect();
    generics.params = std::mem::take(&mut generics.params)
        .into_iter()
        .filter(|param| !matches!(param, GenericParam::Type(p) if functions.iter().any(|f| f.0 == p.ident)))
        .collect();
    generics.make_where_clause().predicates =
        predicates.into_iter().filter(|p| functions.iter().all(|f| bounds_of(&f.0, p).is_none())).collect();
    functions
}
