//! Replaces breaks by flags, so that each statement has one way out and can be run backwards.
//!
//! ```text
//! loop l0                        loop l0
//!   if(c)                          set x9(false)
//!     break l0                     if(c)
//!   store m0(..)                     set x9(true)
//!                                  else
//!                                    store m0(..)
//!                                  if(get x9)
//!                                    break l0
//! ```
//!
//! No `Block` is left, and the only break is that of a loop's last statement, its *exit*. Values, variables and the labels
//! of loops keep their numbers.

use crate::ir::*;

/// For each loop: the statements around it that it may leave, each with the flag that it then sets.
pub type OuterExits = IdMap<Label, Vec<(Label, Var)>>;

pub fn remove_breaks(kernel: &mut Kernel) -> OuterExits {
    let body = std::mem::take(&mut kernel.body);
    let mut pass = Flags { kernel, flags: IdMap::default(), outer: IdMap::default() };
    let (body, _) = pass.body(body);
    let outer = pass.outer;
    kernel.body = body;
    outer
}

/// A loop's body without its exit, and the condition of that exit.
pub fn split_exit(stmt: &Stmt) -> (&[Stmt], Option<Value>) {
    let body = stmt.bodies().next().expect("a loop has a body");
    match body.split_last() {
        Some((Stmt::If(condition, then, _), rest)) if matches!(then[..], [Stmt::Break(_)]) => {
            (rest, Some(*condition))
        }
        _ => (body, None),
    }
}

struct Flags<'a> {
    kernel: &'a mut Kernel,
    flags: IdMap<Label, Var>,
    outer: OuterExits,
}

impl Flags<'_> {
    /// The new body, and the labels whose flags it may leave set.
    fn body(&mut self, old: Body) -> (Body, Vec<Label>) {
        let mut new = vec![];
        let mut rest = old.into_iter();
        while let Some(mut stmt) = rest.next() {
            // What follows a branch of which one side always breaks belongs in its other side.
            if let Stmt::If(_, then, otherwise) = &mut stmt
                && leaves(then) != leaves(otherwise)
            {
                if leaves(then) { otherwise.extend(&mut rest) } else { then.extend(&mut rest) }
            }
            let mut exits = self.stmt(stmt, &mut new);
            if exits.is_empty() {
                continue;
            }
            if rest.len() > 0 {
                let has_left = self.any_is_set(&exits, &mut new);
                let (rest, later_exits) = self.body(rest.collect());
                new.push(Stmt::If(has_left, vec![], rest));
                add_new(&mut exits, later_exits);
            }
            return (new, exits);
        }
        (new, vec![])
    }

    fn stmt(&mut self, mut stmt: Stmt, new: &mut Body) -> Vec<Label> {
        if let Stmt::Break(label) = stmt {
            new.push(self.set(label, true));
            return vec![label];
        }
        let mut exits = vec![];
        for body in stmt.bodies_mut() {
            let (inner, inner_exits) = self.body(std::mem::take(body));
            *body = inner;
            add_new(&mut exits, inner_exits);
        }
        let is_loop = stmt.is_loop();
        if let (Some(label), Some(body)) = (stmt.label(), stmt.bodies_mut().next()) {
            if exits.contains(&label) {
                body.insert(0, self.set(label, false));
            }
            if is_loop && !exits.is_empty() {
                let has_left = self.any_is_set(&exits, body);
                body.push(Stmt::If(has_left, vec![Stmt::Break(label)], vec![]));
            }
            exits.retain(|&exit| exit != label);
            self.outer.insert(label, exits.iter().map(|&exit| (exit, self.flags[exit])).collect());
        }
        match stmt {
            Stmt::Block(_, body) => new.extend(body),
            other => new.push(other),
        }
        exits
    }

    fn set(&mut self, label: Label, truth: bool) -> Stmt {
        let flag = *self.flags.get_or_insert_with(label, || {
            self.kernel.vars.push(Ty::Bool);
            self.kernel.var_names.push(None);
            Var(self.kernel.vars.len() as u32 - 1)
        });
        Stmt::Set(flag, self.bool(Op::Const(truth.into())))
    }

    fn any_is_set(&mut self, labels: &[Label], body: &mut Body) -> Value {
        let (&last, others) = labels.split_last().expect("there is some label");
        let is_set = self.bool(Op::Result);
        body.push(Stmt::Get(is_set, self.flags[last]));
        if others.is_empty() {
            return is_set;
        }
        let another_is_set = self.any_is_set(others, body);
        let any = self.bool(Op::Binary(BinOp::Or, is_set, another_is_set));
        body.push(Stmt::Let(any));
        any
    }

    fn bool(&mut self, op: Op) -> Value {
        self.kernel.values.push(Def { ty: Ty::Bool, op, position: self.kernel.position, name: None });
        Value(self.kernel.values.len() as u32 - 1)
    }
}

fn add_new(labels: &mut Vec<Label>, more: Vec<Label>) {
    for label in more {
        if !labels.contains(&label) {
            labels.push(label);
        }
    }
}
