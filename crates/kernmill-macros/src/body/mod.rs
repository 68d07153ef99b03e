//! One walk over a function's body, which writes its tree and its probed copy side by side.

mod arguments;
mod call;
mod control;
mod expr;
mod links;
mod macros;
mod method;
mod operands;
mod pattern;
mod scopes;
mod start;

use std::collections::HashSet;

use kernmill_tree::{self as tree, Inlining, Kind, NoteId, VariantPath};
use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::*;

pub use call::with_twin;
use operands::Operands;
use scopes::Scopes;

use crate::authorship::Author;
use crate::marking;
use crate::twin::hidden;

/// What holds for every body in a marked item.
#[derive(Clone, Default)]
pub struct Options {
    pub fast_math: bool,
    /// The `#[foreign]` modules whose twins it may call.
    pub with: Vec<Path>,
    pub author: Author,
}

impl Options {
    pub fn new(item: &TokenStream) -> Self {
        Self { author: Author::of(item), ..Self::default() }
    }

    /// From what stands in an attribute's parentheses.
    pub fn parse(list: TokenStream, item: &TokenStream) -> Result<Self> {
        let mut options = Self::new(item);
        let parser = meta::parser(|option| match options.accept(&option)? {
            true => Ok(()),
            false => Err(option.error("the options are `fast_math` and `with = module`")),
        });
        parse::Parser::parse2(parser, list)?;
        Ok(options)
    }

    /// Says whether `option` is one of these.
    pub fn accept(&mut self, option: &meta::ParseNestedMeta) -> Result<bool> {
        if option.path.is_ident("fast_math") {
            self.fast_math = true;
        } else if option.path.is_ident("with") {
            self.with.push(option.value()?.parse()?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// A body to describe, and what it needs to know of its surroundings.
pub struct Source<'a> {
    name: Ident,
    block: &'a Block,
    /// Each parameter's pattern, and the probe that holds its type.
    pub parameters: Vec<(Pat, Ident)>,
    /// The probe of `self`.
    pub receiver: Option<Ident>,
    /// `-> R`, where the result's type can be named.
    pub returns: TokenStream,
    /// The probe of the result's type, where it cannot. An untied copy would fall back to `f64`.
    pub tie: Option<Ident>,
    /// Unknown names are captured variables.
    pub captures: bool,
    pub track_caller: bool,
    pub inlining: Inlining,
    pub options: Options,
    /// It stands in for another crate's function, and the host never runs it, so its calls have nothing to agree with.
    pub has_no_host: bool,
    pub on_primitive: bool,
    pub is_unsafe: bool,
    pub is_kernel: bool,
}

impl<'a> Source<'a> {
    pub fn function(name: &Ident, block: &'a Block) -> Self {
        Self {
            name: name.clone(),
            block,
            parameters: vec![],
            receiver: None,
            returns: TokenStream::new(),
            tie: None,
            captures: false,
            track_caller: false,
            inlining: Inlining::BySize,
            options: Options::default(),
            has_no_host: false,
            on_primitive: false,
            is_unsafe: false,
            is_kernel: false,
        }
    }
}

pub struct Described {
    /// An expression of type `Description`.
    pub description: TokenStream,
    /// The probes that it expects for captured variables, and those variables.
    pub captured: Vec<(Ident, Ident)>,
}

pub fn describe(source: Source) -> Described {
    let mut walker = Walker {
        captured: source.captures.then(Vec::new),
        primitive_method: source.on_primitive.then(|| source.name.clone()),
        is_unsafe: source.is_unsafe,
        has_no_host: source.has_no_host,
        options: source.options.clone(),
        ..Walker::default()
    };
    let (mut patterns, mut lets) = (vec![], TokenStream::new());
    for (pattern, probe) in &source.parameters {
        let (Both { tree, copy }, links) = walker.declaring_pattern(pattern);
        patterns.push(tree);
        let value = walker.linked_by_value(quote!(#probe.get()), links, pattern.span());
        lets.extend(quote!(let #copy = #value;));
    }
    lets.extend(std::mem::take(&mut walker.pattern_probes));
    walker.launch_arguments = if source.is_kernel { walker.scopes.next() } else { 0 };
    let Both { tree, copy } = walker.block(source.block);
    let body = walker.node(source.name.span(), tree);
    let captured = walker.captured.take().unwrap_or_default();
    if let Some(error) = walker.error {
        let errors = error.into_compile_error();
        return Described {
            description: quote!({ #errors ::kernmill::__private::never() }),
            captured: vec![],
        };
    }

    // `loop {}` makes the copy unreachable, so it is type-checked but not borrow-checked.
    let Source { name, returns, track_caller, options: Options { fast_math, .. }, .. } = &source;
    let copy = quote!({ loop {}; #lets #copy });
    let copy = match &source.tie {
        Some(result) => quote!(#result.returns(move || #copy);),
        // A closure that captures every probe is costly, and is there only to be returned from.
        None if returns.is_empty() && !walker.may_return => quote!(if false { let _ = #copy; }),
        None => quote!(let _ = move || #returns #copy;),
    };
    let probes = (0..walker.probes).map(|k| probe_name(k, Span::call_site()));
    let receiver = source.receiver.iter().map(|probe| quote!(.receiver(#probe)));
    let refusal = walker.needs_lints.then(|| walker.options.author.refusal(name)).flatten();
    let refusal = refusal.into_iter().map(|reason| quote!(.refusal(#reason)));
    let advice = method::advice(&walker.called_twins);
    let with = &source.options.with;
    let library_methods = source.has_no_host.then(|| quote!(LibraryMethods as _));
    let captures =
        captured.iter().map(|(probe, name)| quote_spanned!(name.span()=> .captures(__km::id(#probe))));
    let thread = walker.uses_thread.then(|| {
        quote!(
            use ::kernmill::thread;
        )
    });
    let function = tree::Function {
        name: name.unraw().to_string(),
        parameters: patterns,
        body,
        files: walker.files,
        spans: walker.spans,
        track_caller: *track_caller,
        fast_math: *fast_math,
        inlining: source.inlining,
    };
    let bytes = Literal::byte_string(&function.to_bytes());
    let declarations = walker.scopes.finish();
    let Walker { notes, large_notes, operands: Operands { peeling, .. }, .. } = walker;
    let description = quote!({
        use ::kernmill::__private::{self as __km, fallbacks::*, methods::*, #library_methods};
        #(use #with::__methods::*;)*
        #advice
        #thread
        #(let #probes = __km::Probe::New;)*
        #copy
        #peeling
        const __DECLARATIONS: &[u32] = &#declarations;
        static __TREE: __km::Tree = __km::Tree::new(#bytes, __DECLARATIONS);
        let mut __description = __km::Description::new(&__TREE, &[#(#notes),*]);
        #(__description.large_note(#large_notes);)*
        __description #(#receiver)* #(#refusal)* #(#captures)*
    });
    Described { description, captured }
}

/// A piece of syntax in both forms.
#[derive(Default)]
struct Both<T = tree::Expr> {
    tree: T,
    copy: TokenStream,
}

impl<T> Both<T> {
    fn split(self) -> (T, TokenStream) {
        (self.tree, self.copy)
    }
}

#[derive(Default)]
struct Walker {
    probes: usize,
    /// Expressions that read the probes. The tree refers to them by number.
    notes: Vec<TokenStream>,
    /// The same for the notes that own memory, which are numbered apart.
    large_notes: Vec<TokenStream>,
    operands: Operands,
    scopes: Scopes,
    /// The enclosing loops and labelled blocks, innermost last: the label, and whether it is a loop.
    exits: Vec<(Option<Lifetime>, bool)>,
    /// Probes for the constants in patterns, which go at the top of the enclosing block.
    pattern_probes: TokenStream,
    /// Those of the pattern that is being walked.
    links: Vec<links::Link>,
    files: Vec<String>,
    spans: Vec<tree::SourceSpan>,
    captured: Option<Vec<(Ident, Ident)>>,
    /// The method being described, when it belongs to a trait's impl for a primitive type.
    primitive_method: Option<Ident>,
    uses_thread: bool,
    /// The body has a `return` or a `?`.
    may_return: bool,
    /// The mentions at which a whole variable may be given a new value.
    rebinds: Vec<tree::Mention>,
    is_unsafe: bool,
    has_no_host: bool,
    options: Options,
    /// The twins of the methods and associated functions that the body calls.
    called_twins: Vec<Ident>,
    /// The mentions before this one declare a kernel's parameters.
    launch_arguments: tree::Mention,
    /// The fields that have a reader, each as a local and the names that lead from it.
    fields_read: HashSet<(tree::Mention, Vec<String>)>,
    /// Some call in the body is checked by a lint.
    needs_lints: bool,
    error: Option<Error>,
}

fn probe_name(k: usize, at: Span) -> Ident {
    hidden(&format!("__probe{k}"), at)
}

/// A bare name as an argument would move errors to the attribute. This has the span `at`, and costs less than a call.
fn probe_argument(k: usize, at: Span) -> TokenStream {
    let name = probe_name(k, at);
    let first = Index { index: 0, span: at };
    quote_spanned!(at=> (#name,).#first)
}

impl Walker {
    /// A new probe, as a name and as an argument.
    fn probe(&mut self, at: Span) -> (Ident, TokenStream) {
        self.probes += 1;
        (probe_name(self.probes - 1, at), probe_argument(self.probes - 1, at))
    }

    fn note(&mut self, reading: TokenStream) -> NoteId {
        self.notes.push(reading);
        self.notes.len() as NoteId - 1
    }

    fn large_note(&mut self, reading: TokenStream) -> NoteId {
        self.large_notes.push(reading);
        self.large_notes.len() as NoteId - 1
    }

    /// A new probe that `reader` reads, and its note's number.
    fn noted(&mut self, at: Span, reader: &str) -> (Ident, NoteId) {
        let ((name, argument), reader) = (self.probe(at), Ident::new(reader, at));
        (name, self.note(quote_spanned!(at=> __km::note::#reader(#argument))))
    }

    /// A node of the tree: `kind` at a source position.
    fn node(&mut self, at: Span, kind: Kind) -> tree::Expr {
        let at = at.unwrap();
        let name = at.file();
        let file = self.files.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.files.push(name);
            self.files.len() - 1
        });
        self.spans.push(tree::SourceSpan {
            file: file as u16,
            line: at.line() as u32,
            column: at.column() as u32,
        });
        tree::Expr { kind, span: self.spans.len() as u32 - 1 }
    }

    fn refuse<T: Default>(&mut self, what: impl ToTokens, message: impl std::fmt::Display) -> Both<T> {
        self.fail(Error::new_spanned(what, message))
    }

    fn fail<T: Default>(&mut self, error: Error) -> Both<T> {
        match &mut self.error {
            Some(first) => first.combine(error),
            None => self.error = Some(error),
        }
        Both::default()
    }

    /// The tree is written before `cfg` is applied, so it would hold code that rustc leaves out.
    fn refuse_cfg(&mut self, attrs: &[Attribute]) {
        for attr in attrs.iter().filter(|attr| marking::applies(attr, "cfg")) {
            self.refuse::<()>(attr, "`#[cfg]` cannot be used inside a kernel: write `if cfg!(..)`");
        }
    }

    fn refuse_cfg_on(&mut self, expr: &Expr) {
        if start::plainly(expr).is_none() {
            self.refuse_leading_cfg(expr);
        }
    }

    fn refuse_leading_cfg(&mut self, syntax: &impl ToTokens) {
        let leading = |input: parse::ParseStream| {
            let attrs = input.call(Attribute::parse_outer)?;
            input.parse::<TokenStream>().map(|_| attrs)
        };
        self.refuse_cfg(&parse::Parser::parse2(leading, syntax.to_token_stream()).unwrap_or_default());
    }
}

/// Looks through parentheses, and through the groups that wrap a macro's `$e`.
pub fn peel(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(ExprGroup { expr, .. }) | Expr::Paren(ExprParen { expr, .. }) => peel(expr),
        _ => expr,
    }
}

pub fn peel_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(TypeGroup { elem, .. }) | Type::Paren(TypeParen { elem, .. }) => peel_type(elem),
        _ => ty,
    }
}

/// Case is all that tells a constant from a local, and a type from a module.
fn is_capitalised(ident: &Ident) -> bool {
    ident.unraw().to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}

/// Whether `path` names a variant with its enum, as `Shape::Circle` does. `Self::Output` is a type.
fn is_qualified(path: &Path) -> bool {
    let outer = path.segments.iter().rev().nth(1);
    outer.is_some_and(|outer| is_capitalised(&outer.ident)) && last_name(path) != "Output"
}

/// A call on a probe of the enum, which rustc refuses if `path` goes through a module that is only named like one.
fn names_its_enum(path: &Path) -> Option<TokenStream> {
    let mut outer = path.clone();
    outer.segments.pop();
    let is_self = path.segments.len() == 2 && path.segments[0].ident == "Self";
    (is_qualified(path) && !is_self)
        .then(|| quote_spanned!(path.span()=> is_named_by(#outer kernels_take_this_for_an_enum)))
}

/// A `VariantPath` of the tree, for a path of which rustc is not asked.
fn variant_path(path: &Path) -> VariantPath {
    let name = last_name(path).unraw().to_string();
    if is_qualified(path) { VariantPath::Qualified(name) } else { VariantPath::Bare(name) }
}

pub fn is_primitive(ident: &Ident) -> bool {
    "bool u8 i8 u16 i16 u32 i32 u64 i64 usize isize f16 bf16 f32 f64".split(' ').any(|name| ident == name)
}

pub fn is_thread_function(path: &Path) -> bool {
    let is_ours = |name: &Ident| name == "index" || name == "position" || name == "extent";
    path.leading_colon.is_none()
        && path.segments.len() == 2
        && path.segments[0].ident == "thread"
        && is_ours(&path.segments[1].ident)
}

pub fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

fn last_name(path: &Path) -> Ident {
    path.segments.last().map_or_else(|| Ident::new("_", path.span()), |segment| segment.ident.clone())
}
