//! `device_fn!`: a function or closure as a kernel's argument.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use crate::body::{self, Options, Source};
use crate::twin::{self, hidden};
use crate::{grouping, host_body};

/// The library has one constructor for each number of parameters up to this.
const MOST_PARAMETERS: usize = 8;

pub fn expand(input: TokenStream) -> Result<TokenStream> {
    let options = Options::new(&input);
    let input = grouping::expr(parse2(input)?);
    let quiet = twin::quiet();
    let made = hidden("__made", Span::call_site());
    let value = match body::peel(&input) {
        Expr::Path(path) => {
            let tied = body::with_twin(
                path,
                None,
                &options,
                |twin| quote!(::kernmill::__private::function(#path, #twin)),
            );
            quote!({ use ::kernmill::__private::methods::*; #tied })
        }
        Expr::Closure(closure) => from_closure(closure.clone(), options)?,
        other => {
            return Err(Error::new_spanned(
                other,
                "`device_fn!` takes a `#[device]` function's name or a closure",
            ));
        }
    };
    Ok(quote!({ #quiet let #made = #value; #made }))
}

fn from_closure(mut closure: ExprClosure, options: Options) -> Result<TokenStream> {
    if closure.inputs.len() > MOST_PARAMETERS {
        let message =
            format!("`device_fn!` takes at most {MOST_PARAMETERS} parameters: group some in a tuple");
        return Err(Error::new_spanned(&closure.inputs, message));
    }
    let body = &closure.body;
    let mut block: Block = parse_quote!({ #body });
    let mut source = Source::function(&Ident::new("closure", closure.span()), &block);
    let result = hidden("__result", closure.span());
    source.tie = Some(result.clone());
    source.captures = true;
    source.options = options;
    for (k, input) in closure.inputs.iter().enumerate() {
        source.parameters.push((input.clone(), hidden(&format!("__parameter{k}"), input.span())));
    }
    let parameters: Vec<_> = source.parameters.iter().map(|(_, probe)| probe.clone()).collect();
    let body::Described { description, captured } = body::describe(source);
    let (probes, values): (Vec<_>, Vec<_>) = captured.into_iter().unzip();
    let captures = values.iter().map(|value| quote_spanned!(value.span()=> .capture(&#value)));

    host_body::prepare(&mut block);
    *closure.body = Expr::Verbatim(block.to_token_stream());
    let constructor = format_ident!("closure{}", parameters.len());
    Ok(quote!(::kernmill::__private::#constructor(#closure, |#(#parameters,)* #result| {
        #(let #probes = ::kernmill::__private::Probe::of(&#values);)*
        ::kernmill::__private::Closure::new(move || #description) #(#captures)*
    })))
}
