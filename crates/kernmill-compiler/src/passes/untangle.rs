//! Turns breaks out of a block into plain branches, so that `return`, `continue` and `match` cost
//! no more than `if` and `else`.

use crate::ir::*;

/// Shader compilers limit how deeply statements may nest.
const DEEPEST: usize = 12;

pub fn untangle(body: &mut Body) {
    within(body, 0);
}

fn within(body: &mut Body, depth: usize) {
    for stmt in body {
        if let Stmt::Block(label, inner) = stmt {
            tail(inner, *label, depth);
        }
        stmt.bodies_mut().for_each(|inner| within(inner, depth + 1));
    }
}

/// The end of `body` is the end of the block `label`.
fn tail(body: &mut Body, label: Label, depth: usize) {
    let exits = |body: &Body| matches!(body.last(), Some(Stmt::Break(target)) if *target == label);
    if exits(body) {
        body.pop();
    }
    let early = body.iter().position(|stmt| matches!(stmt, Stmt::If(_, a, b) if exits(a) != exits(b)));
    if let Some(k) = early.filter(|_| depth < DEEPEST) {
        let mut rest = body.split_off(k + 1);
        if let Stmt::If(_, then, otherwise) = &mut body[k] {
            let stays = if exits(then) { otherwise } else { then };
            if !leaves(stays) {
                stays.append(&mut rest);
            }
        }
    }
    let Some(last) = body.last_mut() else { return };
    match last.label().filter(|_| last.is_loop()) {
        Some(own) => retarget(last, label, own),
        None => last.bodies_mut().for_each(|inner| tail(inner, label, depth + 1)),
    }
}

fn retarget(stmt: &mut Stmt, from: Label, to: Label) {
    match stmt {
        Stmt::Break(target) if *target == from => *target = to,
        _ => stmt.bodies_mut().flatten().for_each(|inner| retarget(inner, from, to)),
    }
}
