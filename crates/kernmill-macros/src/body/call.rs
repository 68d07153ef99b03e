//! Calls by a path. The copy calls the twin and the host's function, and notes the types of both, by which the
//! compiler tells whether they belong together.

use kernmill_tree::Kind;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use super::arguments::ProbedArguments;
use super::expr::marked_if_qualified;
use super::{Both, Options, Walker, is_capitalised, is_primitive, is_thread_function, last_name, peel};
use crate::{std_methods, std_traits, twin};

/// The free functions of std that have twins in the library.
const STD_FUNCTIONS: [&str; 7] = ["swap", "replace", "take", "from_fn", "min", "max", "zip"];

impl Walker {
    pub(super) fn call(&mut self, call: &ExprCall, at: Span) -> Both<Kind> {
        let path = match peel(&call.func) {
            Expr::Path(path) if !path.path.get_ident().is_some_and(|name| self.scopes.knows(name)) => path,
            _ => {
                let ((callee, value), (arguments, copies)) =
                    (self.expr(&call.func).split(), self.list(&call.args).split());
                return Both {
                    tree: Kind::Invoke(Box::new(callee), arguments),
                    copy: quote_spanned!(at=> #value(#copies)),
                };
            }
        };
        let name = last_name(&path.path);
        if call.args.is_empty() && (name == "size_of" || name == "align_of") {
            return self.constant(&quote_spanned!(at=> const { #call }), at);
        }
        if is_associated(path) && !is_capitalised(&name) {
            self.called_twins.push(twin::name(&name));
        }
        if let Some(method) = self.inherent_on_primitive(path, call) {
            return self.method_call(&method, Some(path));
        }
        if is_capitalised(&name) {
            let (arguments, copies) = self.list(&call.args).split();
            let (constructor, argument) = self.probe(at);
            let (probe, note) = self.record(at, quote!(::core::option::Option::Some(__km::name(#argument))));
            let probe = marked_if_qualified(&probe, &path.path);
            let copy = quote_spanned!(at=> #probe.is(#constructor.is(#path)(#copies)));
            return Both { tree: Kind::Construct(arguments, note), copy };
        }
        self.uses_thread |= is_thread_function(&path.path);
        let arity = Some(call.args.len());
        if self.has_no_host {
            let ((arguments, copies), (probe, note)) =
                (self.list(&call.args).split(), self.noted(at, "callee"));
            let copy = with_twin(
                path,
                arity,
                &self.options,
                |twin| quote_spanned!(at=> #twin(#copies).note(#probe)),
            );
            return Both { tree: Kind::Call(arguments, note), copy };
        }
        let arguments = self.arguments(&call.args);
        let ProbedArguments { for_twin, for_host, .. } = &arguments;
        let (probe, note) =
            self.noted(at, if arguments.same_types { "function" } else { "function_by_name" });
        let joiner = arguments.joiner(at);
        let host = quote_spanned!(at=> #probe.host(#path)(#for_host));
        let copy = with_twin(path, arity, &self.options, |twin| {
            if is_associated(path) || is_thread_function(&path.path) {
                return quote_spanned!(at=> #probe.twin(#twin)(#for_twin).#joiner(#host).note(#probe.called()));
            }
            // A probe around the twin would repeat the error for an unmarked function, so the type that holds it is noted.
            let called = quote_spanned!(at=> #probe.called_in(__km::Probe::<__Callee>::New));
            quote_spanned!(at=> #twin(#for_twin).#joiner(#host).note(#called))
        });
        Both { tree: Kind::Call(arguments.tree, note), copy }
    }

    /// In `impl Trait for f32 { fn abs(self) -> f32 { f32::abs(self) } }` the call means the inherent
    /// method, but its twin's path would be ambiguous with the trait's. As a method call it is not.
    fn inherent_on_primitive(&self, path: &ExprPath, call: &ExprCall) -> Option<ExprMethodCall> {
        let method = last_name(&path.path);
        let names_type = match (&path.qself, &path.path.segments.iter().collect::<Vec<_>>()[..]) {
            (Some(qself), _) => qself.position == 0,
            (None, [ty, _]) => is_primitive(&ty.ident) || ty.ident == "Self",
            _ => false,
        };
        let mut arguments = call.args.iter();
        let is_own = self.primitive_method.as_ref() == Some(&method) && std_methods::contains(&method);
        let receiver = arguments.next().filter(|_| names_type && is_own)?;
        Some(parse_quote!((#receiver).#method(#(#arguments),*)))
    }

    /// A function that is named but not called.
    pub(super) fn function_value(&mut self, path: &ExprPath, at: Span) -> Both<Kind> {
        let (probe, note) = self.noted(at, "function");
        self.uses_thread |= is_thread_function(&path.path);
        let copy =
            with_twin(path, None, &self.options, |twin| quote_spanned!(at=> #probe.function(#path, #twin)));
        Both { tree: Kind::Function(note), copy }
    }
}

/// `Type::function`, as opposed to `module::function`.
fn is_associated(path: &ExprPath) -> bool {
    let outer = path.path.segments.iter().rev().nth(1);
    path.qself.is_some()
        || outer.is_some_and(|outer| is_capitalised(&outer.ident) || is_primitive(&outer.ident))
}

fn is_std_function(path: &ExprPath) -> bool {
    !is_associated(path) && STD_FUNCTIONS.iter().any(|name| last_name(&path.path) == name)
}

/// `Default::f` and `<T as Add>::f` name a trait of std, whose twins are in the library's subtrait.
fn through_twin_trait(path: ExprPath) -> TokenStream {
    let mut outer = path.path.clone();
    let function = outer.segments.pop();
    match (std_traits::of_bound(&outer), &path.qself) {
        (Some(twin), Some(QSelf { ty, position: 1.., .. })) => {
            quote_spanned!(path.span()=> <#ty as #twin>::#function)
        }
        (Some(twin), None) => quote_spanned!(path.span()=> #twin::#function),
        _ => path.to_token_stream(),
    }
}

/// An expression that `using` makes of the path of the twin of `path`.
pub fn with_twin(
    path: &ExprPath,
    arity: Option<usize>,
    options: &Options,
    using: impl FnOnce(TokenStream) -> TokenStream,
) -> TokenStream {
    let (at, name, mut renamed) = (path.span(), last_name(&path.path), path.clone());
    let Some(last) = renamed.path.segments.last_mut() else { return TokenStream::new() };
    if is_associated(path) {
        last.ident = twin::name(&name);
        return using(through_twin_trait(renamed));
    }
    let generics = std::mem::take(&mut last.arguments);
    // These are known to be marked, which spares nearly every kernel the items below.
    if is_thread_function(&path.path) {
        return using(quote_spanned!(at=> #renamed::twin #generics));
    }
    let expression = using(quote_spanned!(at=> __Callee::twin #generics));
    // An outer `__Callee` is found only when the inner `use` brings in no type.
    let call = quote_spanned!(at=> { use #renamed as __Callee; #expression });
    if is_std_function(path) {
        return quote_spanned!(at=> ({ use ::kernmill::__private::functions::#name as __Callee; #call }));
    }
    let unmarked = unmarked(&name, &generics, arity, at);
    let mut modules = Vec::from_iter(options.with.iter().map(|module| quote!(#module::__functions)));
    if cfg!(any(feature = "glam", feature = "libm")) {
        modules.push(quote!(::kernmill::__private::functions_of_crates));
    }
    if modules.is_empty() {
        return quote_spanned!(at=> ({ #unmarked type __Callee = __Unmarked; #call }));
    }
    let foreign = twin::name(&name);
    quote_spanned!(at=> ({
        #unmarked
        type #foreign = __Unmarked;
        { #(use #modules::*;)* type __Callee = #foreign; #call }
    }))
}

/// A type `__Unmarked` whose twin fits the call, so that the only error is the one that names the function.
/// Where the function is not called, `TwinOf` gives that error.
fn unmarked(name: &Ident, turbofish: &PathArguments, arity: Option<usize>, at: Span) -> TokenStream {
    let written = match turbofish {
        PathArguments::AngleBracketed(list) => list.args.iter().collect(),
        _ => vec![],
    };
    let generics = written.iter().enumerate().map(|(k, argument)| {
        let name = quote::format_ident!("G{k}");
        if let GenericArgument::Const(_) = argument { quote!(const #name: usize) } else { quote!(#name) }
    });
    let parameters = vec![quote!(_: impl Sized); arity.unwrap_or(0)];
    let bound = arity.map(|_| quote_spanned!(at=> where for<'a> &'a (): __MarkedDevice));
    let message = format!("`{name}` cannot be called from a kernel");
    quote_spanned! {at=>
        #[diagnostic::on_unimplemented(message = #message, label = "not marked `#[device]`")]
        trait __MarkedDevice {}
        struct __Unmarked;
        impl __Unmarked {
            fn twin<#(#generics),*>(#(#parameters),*) -> ::kernmill::__private::Unmarked #bound { loop {} }
        }
    }
}
