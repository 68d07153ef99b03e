//! Blocks, branches, loops and closures.

use kernmill_tree::{self as tree, Kind, Unroll};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::*;

use super::{Both, Walker};

const MOST_UNROLLED: u32 = 256;

impl Walker {
    /// The block as a kind of node, not yet given a position.
    pub(super) fn block(&mut self, block: &Block) -> Both<Kind> {
        self.scopes.open();
        let outer_probes = std::mem::take(&mut self.pattern_probes);
        let (mut trees, mut copies, mut tail) = (vec![], TokenStream::new(), None);
        for (k, statement) in block.stmts.iter().enumerate() {
            let (Both { tree, copy }, semicolon) = match statement {
                Stmt::Item(Item::Macro(item)) => {
                    (self.refuse(item, "define macros outside the kernel"), None)
                }
                Stmt::Item(item) => {
                    item.to_tokens(&mut copies);
                    self.scopes.item(item);
                    continue;
                }
                Stmt::Local(local) => (self.local(local), Some(local.semi_token)),
                Stmt::Expr(expr, semicolon) => {
                    self.refuse_cfg_on(expr);
                    (self.expr(expr), *semicolon)
                }
                Stmt::Macro(call) => {
                    self.refuse_cfg(&call.attrs);
                    (self.macro_call(&call.mac), call.semi_token)
                }
            };
            if semicolon.is_none() && k + 1 == block.stmts.len() {
                tail = Some(Box::new(tree));
                copies.extend(copy);
            } else {
                trees.push(tree);
                copies.extend(quote!(#copy;));
            }
        }
        self.scopes.close();
        let mut copy = TokenStream::new();
        let probes = std::mem::replace(&mut self.pattern_probes, outer_probes);
        block.brace_token.surround(&mut copy, |tokens| tokens.extend([probes, copies]));
        Both { tree: Kind::Block(trees, tail), copy }
    }

    fn block_node(&mut self, block: &Block) -> Both {
        let Both { tree, copy } = self.block(block);
        Both { tree: self.node(block.brace_token.span.open(), tree), copy }
    }

    fn local(&mut self, local: &Local) -> Both {
        let Local { attrs, let_token, pat, init, .. } = local;
        self.refuse_cfg(attrs);
        let (value, value_copy) = self.maybe(init.as_ref().map(|init| &*init.expr)).split();
        let diverge = init.as_ref().and_then(|init| init.diverge.as_ref());
        let (otherwise, otherwise_copy) = self.maybe(diverge.map(|(_, block)| &**block)).split();
        let (Both { tree: pattern, copy: pattern_copy }, links) = match init {
            Some(_) if diverge.is_some() => self.matched_pattern(pat, true),
            Some(_) => self.declaring_pattern(pat),
            None => (self.irrefutable(pat), vec![]),
        };
        let link = if diverge.is_some() { Self::linked } else { Self::linked_by_value };
        let value_copy = link(self, value_copy, links, pat.span());
        let (equals, else_token) = (init.as_ref().map(|init| init.eq_token), diverge.map(|(token, _)| token));
        Both {
            tree: self.node(pat.span(), Kind::Let(pattern, value, otherwise)),
            copy: quote!(#let_token #pattern_copy #equals #value_copy #else_token #otherwise_copy),
        }
    }

    pub(super) fn control(&mut self, expr: &Expr, at: Span) -> Both<Kind> {
        let (tree, copy) = match expr {
            Expr::Block(ExprBlock { label: None, block, .. }) => return self.block(block),
            Expr::Block(ExprBlock { label, block, .. }) => {
                let (tree, copy) = self.exitable(label, false, block).split();
                (Kind::Labelled(Box::new(tree)), quote!(#label #copy))
            }
            Expr::Unsafe(ExprUnsafe { unsafe_token, block, .. }) => {
                let outer = std::mem::replace(&mut self.is_unsafe, true);
                let (tree, copy) = self.block(block).split();
                self.is_unsafe = outer;
                (tree, quote!(#unsafe_token #copy))
            }
            Expr::If(ExprIf { if_token, cond, then_branch, else_branch, .. }) => {
                self.scopes.open();
                let ((test, a), (then, b)) = (self.expr(cond).split(), self.block_node(then_branch).split());
                self.scopes.close();
                let (otherwise, c) = self.maybe(else_branch.as_ref().map(|(_, branch)| &**branch)).split();
                let else_token = else_branch.as_ref().map(|(token, _)| token);
                (Kind::If(Box::new(test), Box::new(then), otherwise), quote!(#if_token #a #b #else_token #c))
            }
            Expr::Let(ExprLet { let_token, pat, eq_token, expr, .. }) => {
                let (value, b) = self.expr(expr).split();
                let (Both { tree: pattern, copy: a }, links) = self.matched_pattern(pat, true);
                let b = self.linked(b, links, expr.span());
                (Kind::Matches(pattern, Box::new(value)), quote!(#let_token #a #eq_token #b))
            }
            Expr::Match(matched) => return self.matched(matched, at),
            Expr::Loop(ExprLoop { attrs, label, loop_token, body }) => {
                let ((tree, copy), unroll) = (self.exitable(label, true, body).split(), self.unroll(attrs));
                (Kind::Loop(None, Box::new(tree), unroll), quote!(#label #loop_token #copy))
            }
            Expr::While(ExprWhile { attrs, label, while_token, cond, body }) => {
                self.scopes.open();
                self.enter(label, true);
                let ((test, a), (tree, b)) = (self.expr(cond).split(), self.block_node(body).split());
                self.exits.pop();
                self.scopes.close();
                let unroll = self.unroll(attrs);
                (Kind::Loop(Some(Box::new(test)), Box::new(tree), unroll), quote!(#label #while_token #a #b))
            }
            Expr::ForLoop(ExprForLoop { attrs, label, for_token, pat, in_token, expr, body }) => {
                let (items, b) = self.expr(expr).split();
                self.scopes.open();
                let ((pattern, a), (tree, c)) =
                    (self.irrefutable(pat).split(), self.exitable(label, true, body).split());
                self.scopes.close();
                let unroll = self.unroll(attrs);
                (
                    Kind::For(pattern, Box::new(items), Box::new(tree), unroll),
                    quote!(#label #for_token #a #in_token #b #c),
                )
            }
            Expr::Break(ExprBreak { break_token, label, expr, .. }) => {
                let ((tree, copy), out) = (self.maybe(expr.as_deref()).split(), self.levels_out(label));
                (Kind::Break(out, tree), quote!(#break_token #label #copy))
            }
            Expr::Continue(ExprContinue { continue_token, label, .. }) => {
                let out = self.levels_out(label);
                (Kind::Continue(out), quote!(#continue_token #label))
            }
            Expr::Return(ExprReturn { return_token, expr, .. }) => {
                self.may_return = true;
                let (tree, copy) = self.maybe(expr.as_deref()).split();
                (Kind::Return(tree), quote!(#return_token #copy))
            }
            Expr::Try(ExprTry { expr, question_token, .. }) => {
                self.may_return = true;
                let (tree, copy) = self.expr(expr).split();
                let at = question_token.span;
                let ((operand, first), (result, second)) = (self.probe(at), self.probe(at));
                let note = self.note(quote_spanned!(at=> (&(#first, #second)).conversion()));
                let probed = quote_spanned!(at=> ({ if false { return #result.get(); } #operand.is(#copy) }));
                (Kind::Try(Box::new(tree), note), quote!(#probed #question_token))
            }
            Expr::Closure(closure) => return self.closure(closure, None, at),
            _ => return self.refuse(expr, "this kind of expression cannot be used in a kernel"),
        };
        Both { tree, copy }
    }

    fn unroll(&mut self, attrs: &[Attribute]) -> Unroll {
        let mut hints = attrs.iter().filter(|attr| attr.path().is_ident("unroll"));
        let Some(hint) = hints.next() else { return Unroll::BySize };
        if let Some(second) = hints.next() {
            return self.refuse(second, "a loop takes one `#[unroll]`").tree;
        }
        parse_unroll(hint).unwrap_or_else(|| {
            let message = format!("write `#[unroll]`, `#[unroll(never)]`, or a count from 1 to {MOST_UNROLLED} as in `#[unroll(4)]`");
            self.refuse(hint, message).tree
        })
    }

    fn enter(&mut self, label: &Option<Label>, is_loop: bool) {
        let name = label.as_ref().map(|label| label.name.clone());
        // Labels are hygienic too, and one spelling could be two labels.
        if name.is_some() && self.exits.iter().any(|(outer, _)| *outer == name) {
            self.refuse::<()>(&name, "this label hides another of the same name: rename one");
        }
        self.exits.push((name, is_loop));
    }

    fn exitable(&mut self, label: &Option<Label>, is_loop: bool, body: &Block) -> Both {
        self.enter(label, is_loop);
        let body = self.block_node(body);
        self.exits.pop();
        body
    }

    /// How many loops and labelled blocks lie between here and the target. rustc reports a missing one.
    fn levels_out(&self, label: &Option<Lifetime>) -> u32 {
        let is_target = |(name, is_loop): &(_, bool)| if label.is_some() { name == label } else { *is_loop };
        self.exits.iter().rev().position(is_target).unwrap_or(0) as u32
    }

    fn matched(&mut self, matched: &ExprMatch, at: Span) -> Both<Kind> {
        let (value, value_copy) = self.expr(&matched.expr).split();
        let (mut trees, mut copies, mut links) = (vec![], vec![], vec![]);
        for Arm { attrs, pat, guard, fat_arrow_token, body, .. } in &matched.arms {
            self.refuse_cfg(attrs);
            self.scopes.open();
            let (Both { tree: pattern, copy: a }, own_links) = self.matched_pattern(pat, true);
            links.extend(own_links);
            let (test, b) = self.maybe(guard.as_ref().map(|(_, test)| &**test)).split();
            let ((body, c), if_token) = (self.expr(body).split(), guard.as_ref().map(|(token, _)| token));
            self.scopes.close();
            trees.push(tree::Arm { pattern, guard: test, body });
            copies.push(quote!(#a #if_token #b #fat_arrow_token #c));
        }
        let value_copy = self.linked(value_copy, links, matched.expr.span());
        Both {
            tree: Kind::Match(Box::new(value), trees),
            copy: quote_spanned!(at=> match #value_copy { #(#copies,)* }),
        }
    }

    /// `result` is a probe for the type that it returns.
    pub(super) fn closure(&mut self, closure: &ExprClosure, result: Option<&Ident>, at: Span) -> Both<Kind> {
        let ExprClosure { asyncness, capture, or1_token, inputs, or2_token, output, body, .. } = closure;
        if asyncness.is_some() {
            return self.refuse(asyncness, "`async` cannot be used in a kernel");
        }
        inputs.iter().for_each(|input| self.refuse_leading_cfg(input));
        let first = self.scopes.next();
        self.scopes.open();
        let (parameters, copies): (Vec<_>, Vec<_>) =
            inputs.iter().map(|input| self.irrefutable(input).split()).unzip();
        let outer = std::mem::take(&mut self.exits);
        let (body, copy) = self.expr(body).split();
        self.exits = outer;
        self.scopes.close();
        let (last, moves) = (self.scopes.next(), capture.is_some());
        let rebinds = self.rebinds.iter().copied().filter(|&mention| mention >= first).collect();
        let tie = result.map(|probe| quote_spanned!(at=> if false { return #probe.get(); }));
        Both {
            tree: Kind::Closure(Box::new(tree::Closure {
                parameters,
                body,
                first_mention: first,
                end_mention: last,
                rebinds,
                moves,
            })),
            // Each closure is borrow-checked by itself, unless it too is unreachable.
            copy: quote_spanned!(at=> #capture #or1_token #(#copies),* #or2_token #output { loop {}; #tie #copy }),
        }
    }
}

/// `None` if the attribute is none of `#[unroll]`, `#[unroll(4)]` and `#[unroll(never)]`.
fn parse_unroll(attr: &Attribute) -> Option<Unroll> {
    if let Meta::Path(_) = attr.meta {
        return Some(Unroll::Fully);
    }
    if attr.parse_args::<Ident>().is_ok_and(|word| word == "never") {
        return Some(Unroll::By(1));
    }
    let count = attr.parse_args::<LitInt>().and_then(|count| count.base10_parse()).ok()?;
    (1..=MOST_UNROLLED).contains(&count).then_some(Unroll::By(count))
}
