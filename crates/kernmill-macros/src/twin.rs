//! A function's twin: the same receiver, generics and parameters, so that rustc resolves it as it
//! resolves the original, and a return type that carries the description.

use kernmill_tree::Inlining;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::*;

use crate::body::{self, Options, Source};
use crate::{marking, std_traits};

/// The name of a method's twin.
pub fn name(original: &Ident) -> Ident {
    format_ident!("{}__in_kernels", original, span = original.span())
}

/// A name that the user's code cannot see or shadow.
pub fn hidden(name: &str, at: Span) -> Ident {
    Ident::new(name, at.resolved_at(Span::mixed_site()))
}

/// An attribute that silences every lint in generated code.
pub fn quiet() -> TokenStream {
    quote!(#[allow(
        warnings, unused, deprecated_in_future, nonstandard_style, overflowing_literals,
        clippy::all, clippy::pedantic, clippy::restriction
    )])
}

/// Gives each bound on one of std's operator traits its twin.
pub fn add_std_bounds(bounds: &mut Punctuated<TypeParamBound, Token![+]>) {
    for twin in std_bounds(&*bounds) {
        bounds.push(parse_quote!(#twin));
    }
}

fn std_bounds<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Vec<Path> {
    let twin = |bound: &TypeParamBound| match bound {
        TypeParamBound::Trait(bound) if bound.lifetimes.is_none() => {
            std_traits::of_bound(&bound.path).or_else(|| of_num_traits(&bound.path))
        }
        _ => None,
    };
    bounds.into_iter().filter_map(twin).collect()
}

/// The twin of the bound `num_traits::Float`. A bare `Float` is taken for kernmill's.
fn of_num_traits(bound: &Path) -> Option<Path> {
    let (root, last) = (&bound.segments.first()?.ident, &bound.segments.last()?.ident);
    let is_it = cfg!(feature = "num-traits") && (root == "num_traits" || root == "num") && last == "Float";
    is_it.then(|| parse_quote_spanned!(last.span()=> ::kernmill::__private::NumFloat))
}

/// `T: operators::Add` for each `T: Add`, and so on.
pub fn twin_bounds(generics: &Generics) -> Vec<WherePredicate> {
    let inline = generics.type_params().map(|param| (param.ident.to_token_stream(), &param.bounds));
    let clauses =
        generics.where_clause.iter().flat_map(|clause| &clause.predicates).filter_map(|p| match p {
            WherePredicate::Type(PredicateType { lifetimes, bounded_ty, bounds, .. }) => {
                Some((quote!(#lifetimes #bounded_ty), bounds))
            }
            _ => None,
        });
    inline
        .chain(clauses)
        .flat_map(|(ty, bounds)| std_bounds(bounds).into_iter().map(move |twin| parse_quote!(#ty: #twin)))
        .collect()
}

/// Refuses a function that no kernel could call.
pub fn check_signature(sig: &Signature) -> Result<()> {
    if let Some(token) = sig.asyncness {
        return Err(Error::new(token.span, "an `async` function cannot be used in a kernel"));
    }
    match &sig.output {
        ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)) => Err(Error::new_spanned(
            ty,
            "a function that returns `!` cannot be used in a kernel: a fault does not end its thread",
        )),
        _ => Ok(()),
    }
}

/// All that goes into a twin. Its signature, attributes and body are the original's.
pub struct Twin<'a> {
    pub sig: &'a Signature,
    pub attrs: &'a [Attribute],
    pub body: Option<&'a Block>,
    pub name: Ident,
    /// What it needs beyond the original's own bounds.
    pub bounds: Vec<WherePredicate>,
    /// The type of `self` in the body, where that is not the receiver's own.
    pub receiver: Option<TokenStream>,
    /// It stands in for another crate's function, so the host never runs its body.
    pub is_foreign: bool,
    /// The path of the function that the host calls, where a call by a path is checked against that.
    pub original: Option<TokenStream>,
    /// It is the library's twin of a method of one of std's traits, which has this tag.
    pub of_trait: Option<Ident>,
    /// The body belongs to a trait's impl for a primitive type.
    pub on_primitive: bool,
    pub options: Options,
}

impl<'a> Twin<'a> {
    pub fn new(sig: &'a Signature, attrs: &'a [Attribute], body: Option<&'a Block>) -> Self {
        let name = name(&sig.ident);
        Self {
            sig,
            attrs,
            body,
            name,
            bounds: vec![],
            receiver: None,
            is_foreign: false,
            original: None,
            of_trait: None,
            on_primitive: false,
            options: Options::default(),
        }
    }

    /// The twin's signature, with `describe` as the type that carries its description.
    pub fn signature(&self, describe: TokenStream) -> Signature {
        let mut sig = self.sig.clone();
        sig.ident = self.name.clone();
        sig.constness = None;
        sig.abi = None;
        let bounds = twin_bounds(&sig.generics).into_iter().chain(self.bounds.iter().cloned());
        sig.generics.make_where_clause().predicates.extend(bounds);
        for (k, input) in sig.inputs.iter_mut().enumerate() {
            match input {
                FnArg::Receiver(receiver) if receiver.reference.is_none() => receiver.mutability = None,
                FnArg::Receiver(_) => {}
                FnArg::Typed(typed) => {
                    let name = hidden(&format!("__argument{k}"), typed.pat.span());
                    *typed.pat = parse_quote!(#name);
                    if let Type::ImplTrait(ty) = &mut *typed.ty {
                        add_std_bounds(&mut ty.bounds);
                    }
                }
            }
        }
        let result = self.result();
        let describe = match &self.of_trait {
            Some(tag) => {
                let module = quote!(::kernmill::__private::trait_methods);
                quote!(#module::OfTrait<#module::tags::#tag, #describe>)
            }
            None => describe,
        };
        let unlike_the_original = mentions_impl(result.clone()).then(|| quote!(, impl Sized));
        sig.output = parse_quote!(-> ::kernmill::__private::Called<#result, #describe #unlike_the_original>);
        sig
    }

    fn result(&self) -> TokenStream {
        match &self.sig.output {
            ReturnType::Default => quote!(()),
            ReturnType::Type(_, ty) => ty.to_token_stream(),
        }
    }

    pub fn expand(&self, vis: &Visibility) -> Result<TokenStream> {
        check_signature(self.sig)?;
        if !self.is_foreign {
            marking::check_attributes(self.attrs)?;
        }
        let sig = self.signature(quote!(impl ::kernmill::__private::Describe));
        let cfgs = self.attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
        let quiet = quiet();
        let head = quote!(#(#cfgs)* #[doc(hidden)] #quiet #vis #sig);
        let Some(block) = self.body else { return Ok(quote!(#head;)) };

        let mut source = Source::function(&self.sig.ident, block);
        let mut probes = TokenStream::new();
        for (k, input) in self.sig.inputs.iter().enumerate() {
            let probe = hidden(&format!("__parameter{k}"), input.span());
            let (pattern, value) = match input {
                FnArg::Receiver(Receiver { self_token, reference, mutability, .. }) => {
                    source.receiver = Some(probe.clone());
                    let by_value = mutability.filter(|_| reference.is_none());
                    let borrow = reference.as_ref().map(|(_, lifetime)| quote!(& #lifetime #mutability));
                    let value = match &self.receiver {
                        Some(ty) => quote!(<#borrow #ty>::new()),
                        None => quote!(of(&#self_token)),
                    };
                    (parse_quote!(#by_value #self_token), value)
                }
                FnArg::Typed(typed) => {
                    let name = hidden(&format!("__argument{k}"), typed.pat.span());
                    ((*typed.pat).clone(), quote!(of(&#name)))
                }
            };
            probes.extend(quote!(let #probe = ::kernmill::__private::Probe::#value;));
            source.parameters.push((pattern, probe));
        }
        let result = hidden("__result", self.sig.ident.span());
        let mut early_tie = None;
        if mentions_impl(self.result()) {
            source.tie = Some(result.clone());
            // This tells the copy the result's bounds, from which a returned closure's parameters are inferred.
            let called = quote!(::kernmill::__private::Called::new(#result, ::kernmill::__private::never()));
            early_tie = Some(quote!(if false { return #called; }));
        } else {
            source.returns = self.sig.output.to_token_stream();
        }
        source.track_caller =
            self.is_foreign || self.attrs.iter().any(|attr| attr.path().is_ident("track_caller"));
        source.inlining = inlining(self.attrs);
        source.has_no_host = self.is_foreign;
        source.on_primitive = self.on_primitive;
        source.options = self.options.clone();
        source.is_unsafe = self.sig.unsafety.is_some();
        let original = self.original.as_ref().map(|path| self.original(path, &source));
        let description = body::describe(source).description;
        let describer = match original {
            Some(original) => quote!((move || #description, #original)),
            None => quote!(move || #description),
        };
        let describer = match &self.of_trait {
            Some(tag) => {
                let module = quote!(::kernmill::__private::trait_methods);
                quote!(#module::OfTrait(#module::tags::#tag, #describer))
            }
            None => describer,
        };
        Ok(quote!(#head {
            #probes
            let #result = ::kernmill::__private::Probe::New;
            #early_tie
            ::kernmill::__private::Called::new(#result, #describer)
        }))
    }

    /// A closure that gives the `TypeId` of the function at `path`, whose twin this is.
    fn original(&self, path: &TokenStream, source: &Source) -> TokenStream {
        let generics = parameter_names(&self.sig.generics);
        let probe = hidden("__original", Span::call_site());
        let parameters = source.parameters.iter().map(|(_, probe)| probe);
        quote!(move || {
            let #probe = ::kernmill::__private::Probe::New;
            if false {
                loop {}
                let _ = #probe.is(#path::<#(#generics),*>)(#(#parameters.get()),*);
            }
            #probe.type_id()
        })
    }
}

/// The names of the type and const parameters.
pub fn parameter_names(generics: &Generics) -> impl Iterator<Item = &Ident> {
    generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(TypeParam { ident, .. }) | GenericParam::Const(ConstParam { ident, .. }) => {
            Some(ident)
        }
        GenericParam::Lifetime(_) => None,
    })
}

fn inlining(attrs: &[Attribute]) -> Inlining {
    let hint = attrs
        .iter()
        .filter(|attr| attr.path().is_ident("inline"))
        .find_map(|attr| attr.parse_args::<Ident>().ok());
    match hint {
        Some(hint) if hint == "always" => Inlining::Always,
        Some(hint) if hint == "never" => Inlining::Never,
        _ => Inlining::BySize,
    }
}

fn mentions_impl(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == "impl",
        TokenTree::Group(group) => mentions_impl(group.stream()),
        _ => false,
    })
}
