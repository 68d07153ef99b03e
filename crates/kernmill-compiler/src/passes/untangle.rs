//! Turns breaks out of a block into plain branches, so that `return`, `continue` and `match` cost no more than `if` and
//! `else`.
//!
//! ```text
//! block l0
//!   if(c)                        if(c)
//!     break l0                   else
//!   store m0(Index, x)             store m0(Index, x)
//! ```

use crate::ir::*;

/// Shader compilers limit how deeply statements may nest.
const DEEPEST: usize = 12;

pub fn untangle(body: &mut Body) {
    within(body, 0);
}

fn within(body: &mut Body, depth: usize) {
    for mut stmt in std::mem::take(body) {
        if let Stmt::Block(label, inner) = &mut stmt {
            remove_breaks(inner, *label, depth);
        }
        stmt.bodies_mut().for_each(|inner| within(inner, depth + 1));
        match stmt {
            Stmt::Block(label, inner) if !breaks_to(&inner, label) && !leaves(&inner) => body.extend(inner),
            _ => body.push(stmt),
        }
    }
}

/// For a body whose end is also the end of the block `label`, so that a break there is needless.
fn remove_breaks(body: &mut Body, label: Label, depth: usize) {
    let exits = |body: &Body| matches!(body.last(), Some(Stmt::Break(target)) if *target == label);
    if exits(body) {
        body.pop();
    }
    // What follows a branch of which one side breaks belongs in its other side.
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
    // Leaving a last loop is as good as leaving the block.
    match last.label().filter(|_| last.is_loop()) {
        Some(loop_label) => retarget(last, label, loop_label),
        None => last.bodies_mut().for_each(|inner| remove_breaks(inner, label, depth + 1)),
    }
}

fn retarget(stmt: &mut Stmt, from: Label, to: Label) {
    match stmt {
        Stmt::Break(target) if *target == from => *target = to,
        _ => stmt.bodies_mut().flatten().for_each(|inner| retarget(inner, from, to)),
    }
}
