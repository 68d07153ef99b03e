//! Expressions other than calls, control flow and macros.

use kernmill_tree::{self as tree, Comparison, Kind, NoteId, Operator};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use super::{
    Both, Walker, is_capitalised, is_qualified, last_name, member_name, names_its_enum, peel, scopes, start,
    variant_path,
};
use crate::derives;
use crate::twin::hidden;

impl Walker {
    pub(super) fn expr(&mut self, expr: &Expr) -> Both {
        let at = match expr {
            Expr::Group(ExprGroup { expr: inner, .. }) | Expr::Paren(ExprParen { expr: inner, .. }) => {
                let Both { tree, copy } = self.expr(inner);
                return Both { tree, copy: quote_spanned!(start::of(expr)=> (#copy)) };
            }
            Expr::Macro(call) => return self.macro_call(&call.mac),
            Expr::MethodCall(call) => call.method.span(),
            _ => start::of(expr),
        };
        let Both { tree, copy } = self.kind(expr, at);
        Both { tree: self.node(at, tree), copy }
    }

    pub(super) fn list<'a>(&mut self, items: impl IntoIterator<Item = &'a Expr>) -> Both<Vec<tree::Expr>> {
        let item = |item| {
            self.refuse_cfg_on(item);
            self.expr(item).split()
        };
        let (trees, copies): (Vec<_>, Vec<_>) = items.into_iter().map(item).unzip();
        Both { tree: trees, copy: quote!(#(#copies,)*) }
    }

    pub(super) fn maybe(&mut self, expr: Option<&Expr>) -> Both<Option<Box<tree::Expr>>> {
        let (tree, copy) = expr.map(|expr| self.expr(expr).split()).unzip();
        Both { tree: tree.map(Box::new), copy: copy.unwrap_or_default() }
    }

    fn kind(&mut self, expr: &Expr, at: Span) -> Both<Kind> {
        let (tree, copy) = match expr {
            Expr::Lit(literal) => return self.literal(&literal.lit, false, expr, at),
            Expr::Path(path) => return self.path(path, at),
            Expr::Const(_) => return self.constant(expr, at),
            Expr::Unary(unary) => return self.unary(unary, at),
            Expr::Binary(binary) => return self.binary(binary),
            Expr::Cast(cast) => return self.cast(cast, at),
            Expr::Struct(literal) => return self.struct_literal(literal, at),
            Expr::Call(call) => return self.call(call, at),
            Expr::MethodCall(call) => return self.method_call(call, None),
            Expr::Infer(token) => (Kind::Discard, token.to_token_stream()),
            Expr::Assign(ExprAssign { left, eq_token, right, .. }) => {
                let ((left, place), (right, value)) = (self.assignee(left).split(), self.expr(right).split());
                (Kind::Assign(Box::new(left), Box::new(right)), quote!(#place #eq_token #value))
            }
            Expr::Reference(ExprReference { and_token, mutability, expr, .. }) => {
                if mutability.is_some() {
                    self.note_rebind(expr);
                }
                let ((tree, copy), mutable) = (self.expr(expr).split(), mutability.is_some());
                (Kind::Borrow(Box::new(tree), mutable), quote!(#and_token #mutability #copy))
            }
            Expr::Field(field) => return self.field(field, at),
            Expr::Index(index) => return self.index(index, at),
            Expr::Range(ExprRange { start, limits, end, .. }) => {
                let (start, from) = self.maybe(start.as_deref()).split();
                let (end, to) = self.maybe(end.as_deref()).split();
                let inclusive = matches!(limits, RangeLimits::Closed(_));
                (Kind::Range(start, end, inclusive), quote!(#from #limits #to))
            }
            Expr::Tuple(tuple) => {
                let (tree, copy) = self.list(&tuple.elems).split();
                (Kind::Tuple(tree), quote_spanned!(at=> (#copy)))
            }
            Expr::Array(array) => {
                let (tree, copy) = self.list(&array.elems).split();
                (Kind::Array(tree), quote_spanned!(at=> [#copy]))
            }
            Expr::Repeat(ExprRepeat { expr, len, .. }) => {
                let ((tree, copy), (probe, note)) = (self.expr(expr).split(), self.noted(at, "len"));
                (Kind::Repeat(Box::new(tree), note), quote_spanned!(at=> #probe.is([#copy; #len])))
            }
            Expr::Async(_) | Expr::Await(_) => {
                return self.refuse(expr, "`async` cannot be used in a kernel");
            }
            Expr::RawAddr(_) => return self.refuse(expr, "raw pointers cannot be used in a kernel"),
            _ => return self.control(expr, at),
        };
        Both { tree, copy }
    }

    /// The note reads this field of any constant that has the base's type.
    fn field(&mut self, ExprField { base, dot_token, member, .. }: &ExprField, at: Span) -> Both<Kind> {
        let (tree, mut copy) = self.expr(base).split();
        let name = member_name(member);
        if self.needs_field_reader(base, &name) {
            let (probe, argument) = self.probe(at);
            let [owner, projection, field] =
                ["__owner", "__projection", "__field"].map(|name| hidden(name, at));
            self.large_note(quote_spanned!(at=> {
                let #owner = #argument.peel().peel();
                let (#projection, #field) = #owner.project(|#owner| &raw const #owner.#member);
                __km::note::LargeNote::Field(#projection.reader(#name, (&#owner).derefs(), (&&&#field).reader()))
            }));
            copy = quote_spanned!(at=> (*#probe.at(&#copy)));
        }
        Both { tree: Kind::Field(Box::new(tree), name), copy: quote!(#copy #dot_token #member) }
    }

    /// A reader costs rustc more than any other note, so there is none where the base cannot be a constant, or seems to have
    /// one already. A wrong guess only has a constant refused.
    fn needs_field_reader(&mut self, base: &Expr, field: &str) -> bool {
        if self.has_no_host {
            return false;
        }
        let (mut root, mut steps) = (peel(base), vec![field.to_string()]);
        loop {
            root = peel(match root {
                Expr::Field(ExprField { base, member, .. }) => {
                    steps.push(member_name(member));
                    base
                }
                Expr::Index(ExprIndex { expr, .. }) => expr,
                _ => break,
            });
        }
        let Expr::Path(ExprPath { path, .. }) = root else { return true };
        let Some(local) = path.get_ident().and_then(|name| self.scopes.latest(name)) else { return true };
        local >= self.launch_arguments && self.fields_read.insert((local, steps))
    }

    fn index(&mut self, ExprIndex { expr, bracket_token, index, .. }: &ExprIndex, at: Span) -> Both<Kind> {
        let (base, base_copy) = self.expr(expr).split();
        let (position, index_copy) = self.expr(index).split();
        let [first, second] = [expr, index].map(|side| self.operand(side).reported_at(at));
        let note = self.ask_indexing(first, second, at);
        let place = first.place(base_copy);
        let mut copy = quote_spanned!(at=> (#place));
        bracket_token.surround(&mut copy, |tokens| tokens.extend(second.value(index_copy)));
        Both { tree: Kind::Index(Box::new(base), Box::new(position), note), copy }
    }

    fn note_rebind(&mut self, place: &Expr) {
        if self.is_local(place) {
            self.rebinds.push(self.scopes.next());
        }
    }

    /// The left of `=`, where tuples, arrays and constructors take a value apart.
    fn assignee(&mut self, expr: &Expr) -> Both {
        let at = start::of(expr);
        let mut parts = |parts: Vec<&Expr>| -> (Vec<_>, Vec<_>) {
            let part = |part: &Expr| match peel(part) {
                Expr::Range(_) => {
                    self.refuse(part, "`..` cannot be assigned to in a kernel: write `_` for each part")
                }
                _ => self.assignee(part),
            };
            parts.into_iter().map(part).map(Both::split).unzip()
        };
        let (trees, copy) = match peel(expr) {
            Expr::Tuple(tuple) => {
                let (trees, copies) = parts(tuple.elems.iter().collect());
                (trees, quote_spanned!(at=> (#(#copies,)*)))
            }
            Expr::Array(array) => {
                let (trees, copies) = parts(array.elems.iter().collect());
                (trees, quote_spanned!(at=> [#(#copies),*]))
            }
            Expr::Call(ExprCall { func, args, .. }) => {
                let (trees, copies) = parts(args.iter().collect());
                (trees, quote_spanned!(at=> #func(#(#copies),*)))
            }
            Expr::Struct(ExprStruct { path, fields, dot2_token, .. }) => {
                let (trees, copies) = parts(fields.iter().map(|field| &field.expr).collect());
                let members: Vec<_> = fields.iter().map(|field| &field.member).collect();
                let names = members.iter().map(|member| member_name(member));
                let tree = self.node(at, Kind::Parts(names.zip(trees).collect()));
                return Both {
                    tree,
                    copy: quote_spanned!(at=> #path { #(#members: #copies,)* #dot2_token }),
                };
            }
            _ => {
                self.note_rebind(expr);
                return self.expr(expr);
            }
        };
        let names = (0..trees.len()).map(|k| k.to_string());
        Both { tree: self.node(at, Kind::Parts(names.zip(trees).collect())), copy }
    }

    /// `whole` is the literal with its sign, since `-2147483648` is only valid as one piece.
    fn literal(&mut self, literal: &Lit, negative: bool, whole: &dyn ToTokens, at: Span) -> Both<Kind> {
        let digits = match literal {
            Lit::Bool(LitBool { value, .. }) => {
                return Both { tree: Kind::Bool(*value), copy: whole.to_token_stream() };
            }
            Lit::Str(text) => return Both { tree: Kind::Text(text.value()), copy: whole.to_token_stream() },
            Lit::ByteStr(_) => return self.constant(literal, at),
            Lit::Int(number) => number.base10_digits().to_string(),
            Lit::Float(number) => number.base10_digits().to_string(),
            Lit::Byte(byte) => byte.value().to_string(),
            _ => return self.refuse(literal, "this kind of literal cannot be used in a kernel"),
        };
        let digits = match digits.strip_prefix('-') {
            _ if !negative => digits,
            Some(magnitude) => magnitude.to_string(),
            None => format!("-{digits}"),
        };
        let (probe, note) = self.noted(at, "ty");
        Both {
            tree: Kind::Number(tree::Literal::new(&digits), note),
            copy: quote_spanned!(at=> #probe.is(#whole)),
        }
    }

    /// An expression that rustc evaluates for us.
    pub(super) fn constant(&mut self, expr: &dyn ToTokens, at: Span) -> Both<Kind> {
        let (note, copy) = self.noted_constant(expr, at);
        Both { tree: Kind::Constant(note), copy }
    }

    pub(super) fn noted_constant(&mut self, expr: &dyn ToTokens, at: Span) -> (NoteId, TokenStream) {
        let (probe, argument) = self.probe(at);
        let note = self.large_note(quote_spanned!(at=>
            __km::note::LargeNote::Constant(#argument.evaluate((&&&#argument.value()).reader()))));
        (note, quote_spanned!(at=> #probe.constant(|| #expr)))
    }

    fn path(&mut self, path: &ExprPath, at: Span) -> Both<Kind> {
        let single = path.path.get_ident().filter(|_| path.qself.is_none());
        if let Some(name) = single.filter(|name| self.scopes.knows(name)) {
            let mention = self.scopes.mention(name);
            return Both { tree: Kind::Local(mention), copy: scopes::spelling(name).to_token_stream() };
        }
        if is_capitalised(&last_name(&path.path)) {
            // A `static mut` would be read once and for all. In a `const` block, rustc refuses it.
            if self.is_unsafe {
                return self.constant(&quote_spanned!(at=> const { #path }), at);
            }
            return self.constant(path, at);
        }
        if let (Some(name), Some(captured)) = (single, &mut self.captured) {
            let number = captured.len();
            let probe = hidden(&format!("__captured{number}"), at);
            captured.push((probe.clone(), name.clone()));
            return Both { tree: Kind::Captured(number as u32), copy: quote_spanned!(at=> #probe.get()) };
        }
        self.function_value(path, at)
    }

    fn unary(&mut self, unary: &ExprUnary, at: Span) -> Both<Kind> {
        let op = unary.op;
        if let (UnOp::Neg(_), Expr::Lit(literal)) = (op, peel(&unary.expr)) {
            return self.literal(&literal.lit, true, unary, at);
        }
        let (tree, copy) = self.expr(&unary.expr).split();
        let (kind, reader): (fn(_, _) -> _, _) = match op {
            UnOp::Neg(_) => (Kind::Negate, "neg"),
            UnOp::Not(_) => (Kind::Not, "not"),
            _ => {
                // A coercion may have removed references unseen, so the probe says how many are left.
                let (probe, note) = self.noted(at, "references");
                let copy = quote_spanned!(at=> #op #probe.at(&#op #copy));
                return Both { tree: Kind::Deref(Box::new(tree), note), copy };
            }
        };
        let (probe, note) = self.noted(at, reader);
        Both { tree: kind(Box::new(tree), note), copy: quote_spanned!(at=> #op #probe.is(#copy)) }
    }

    fn binary(&mut self, binary: &ExprBinary) -> Both<Kind> {
        let (op, at) = (binary.op, binary.op.span());
        let ((left, a), (right, b)) = (self.expr(&binary.left).split(), self.expr(&binary.right).split());
        let symbol = op.to_token_stream().to_string();
        match &*symbol {
            "&&" => {
                return Both { tree: Kind::And(Box::new(left), Box::new(right)), copy: quote!(#a #op #b) };
            }
            "||" => return Both { tree: Kind::Or(Box::new(left), Box::new(right)), copy: quote!(#a #op #b) },
            _ => {}
        }
        let first = self.operand(&binary.left);

        const COMPARISONS: [(&str, Comparison); 6] = [
            ("==", Comparison::Eq),
            ("!=", Comparison::Ne),
            ("<", Comparison::Lt),
            ("<=", Comparison::Le),
            (">", Comparison::Gt),
            (">=", Comparison::Ge),
        ];
        if let Some(&(_, comparison)) = COMPARISONS.iter().find(|(known, _)| *known == symbol) {
            let second = self.operand(&binary.right);
            let is_equality = matches!(comparison, Comparison::Eq | Comparison::Ne);
            let note =
                self.ask(&Ident::new(if is_equality { "equality" } else { "ordering" }, at), first, second);
            let tree = Kind::Compare(comparison, Box::new(left), Box::new(right), note);
            let (a, b) = (first.place(a), second.place(b));
            return Both { tree, copy: quote!(#a #op #b) };
        }
        const OPERATORS: [(&str, Operator); 10] = [
            ("+", Operator::Add),
            ("-", Operator::Sub),
            ("*", Operator::Mul),
            ("/", Operator::Div),
            ("%", Operator::Rem),
            ("&", Operator::BitAnd),
            ("|", Operator::BitOr),
            ("^", Operator::BitXor),
            ("<<", Operator::Shl),
            (">>", Operator::Shr),
        ];
        let Some(&(_, operator)) = OPERATORS.iter().find(|(known, _)| *known == symbol.trim_end_matches('='))
        else {
            return self.refuse(op, "this operator cannot be used in a kernel");
        };
        let assigns = symbol.ends_with('=');
        let reader = format_ident!(
            "{}{}",
            format!("{operator:?}").to_lowercase(),
            if assigns { "_assign" } else { "" },
            span = at
        );
        let second = self.unshared_operand(&binary.right);
        let note = self.read(&reader, first, second);
        let a = if assigns { first.place(a) } else { first.value(a) };
        let b = second.value(b);
        let copy = quote!(#a #op #b);
        if !assigns {
            return Both { tree: Kind::Binary(Box::new(left), Box::new(right), note), copy };
        }
        let order = order_can_matter(&binary.left, &binary.right)
            .then(|| self.ask(&Ident::new("order", at), first, second));
        Both { tree: Kind::Update(operator, Box::new(left), Box::new(right), note, order), copy }
    }

    /// A literal takes its type from a cast around it, which a probe between them would hide. So
    /// rustc evaluates such a cast whole.
    fn cast(&mut self, cast: &ExprCast, at: Span) -> Both<Kind> {
        let ExprCast { expr, as_token, ty, .. } = cast;
        if ends_in_literal(expr, false) {
            return self.constant(cast, at);
        }
        if ends_in_literal(expr, true) {
            if let Expr::Block(ExprBlock { label: None, block, .. }) = peel(expr)
                && let [before @ .., tail] = &block.stmts[..]
            {
                let (tree, copy) = self.block(&parse_quote!({ #(#before)* (#tail) #as_token #ty })).split();
                return Both { tree, copy: quote_spanned!(at=> (#copy)) };
            }
            return self.refuse(cast, "give the literal at the end of this block a type suffix");
        }
        let ((tree, copy), (probe, note)) = (self.expr(expr).split(), self.noted(at, "ty"));
        Both {
            tree: Kind::Cast(Box::new(tree), note),
            copy: quote_spanned!(at=> #probe.is(#copy #as_token #ty)),
        }
    }

    fn struct_literal(&mut self, literal: &ExprStruct, at: Span) -> Both<Kind> {
        let ExprStruct { path, fields, dot2_token, rest, .. } = literal;
        let written = variant_path(path);
        let mut trees = vec![];
        let mut copies = TokenStream::new();
        for FieldValue { attrs, member, expr, .. } in fields {
            self.refuse_cfg(attrs);
            let ((tree, copy), name) = (self.expr(expr).split(), member_name(member));
            trees.push((name, tree));
            copies.extend(quote_spanned!(member.span()=> #member: #copy,));
        }
        let (rest, base) = self.maybe(rest.as_deref()).split();
        let (probe, note) = self.record(at, quote!(::core::option::Option::None));
        let probe = marked_if_qualified(&probe, path);
        let check = names_its_enum(path).into_iter();
        Both {
            tree: Kind::Struct(written, trees, rest, note),
            copy: quote_spanned!(at=> #probe #(.#check)*.is(#path { #copies #dot2_token #base })),
        }
    }

    /// A probe for a struct's type, which tells which traits it has, and whether it is an enum.
    pub(super) fn record(&mut self, at: Span, constructor: TokenStream) -> (Ident, NoteId) {
        let (probe, argument) = self.probe(at);
        let impls = derives::impls(&argument);
        let note = quote_spanned!(at=> __km::note::record(#argument, #impls, (&#argument).definition(), #constructor));
        (probe, self.large_note(note))
    }
}

/// `probe`, which rustc refuses if `path` is plainly a variant of an unmarked enum.
pub(super) fn marked_if_qualified(probe: &Ident, path: &Path) -> TokenStream {
    let check = is_qualified(path).then(|| quote_spanned!(path.span()=> .is_marked_enum()));
    quote!(#probe #check)
}

/// Whether a cast's type would reach a literal in `expr`, with or without passing `statements`.
fn ends_in_literal(expr: &Expr, statements: bool) -> bool {
    match peel(expr) {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => !statements || number.suffix().is_empty(),
        Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => !statements || number.suffix().is_empty(),
        Expr::Lit(_) => !statements,
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && ends_in_literal(&unary.expr, statements),
        Expr::Block(ExprBlock { block, .. }) | Expr::Unsafe(ExprUnsafe { block, .. }) => {
            match &block.stmts[..] {
                [before @ .., Stmt::Expr(tail, None)] => {
                    (statements || before.is_empty()) && ends_in_literal(tail, statements)
                }
                _ => false,
            }
        }
        _ => false,
    }
}

/// Whether either side of `place += value` may change what the other means. Most cannot, and rustc is spared a note.
fn order_can_matter(place: &Expr, value: &Expr) -> bool {
    !(matches!(peel(place), Expr::Path(_)) || only_reads(place) && only_reads(value))
}

fn only_reads(expr: &Expr) -> bool {
    match peel(expr) {
        Expr::Lit(_) | Expr::Path(_) => true,
        Expr::Field(ExprField { base: inner, .. })
        | Expr::Cast(ExprCast { expr: inner, .. })
        | Expr::Unary(ExprUnary { expr: inner, .. }) => only_reads(inner),
        Expr::Index(ExprIndex { expr: a, index: b, .. })
        | Expr::Binary(ExprBinary { left: a, right: b, .. }) => only_reads(a) && only_reads(b),
        Expr::Array(array) => array.elems.iter().all(only_reads),
        _ => false,
    }
}
