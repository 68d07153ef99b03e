//! Differentiation in forward mode. Each value gets a *tangent* for each input, which is its derivative with respect to
//! that input. The tangents go through the same branches and loops as the values, so nothing has to be remembered, and
//! a loop of any length is exact.
//!
//! With `x` and `y` as the inputs, or *directions*:
//!
//! ```text
//!                      along x               along y
//! v0 = Mul(x, y)       y                     x
//! v1 = Add(v0, x)      t1 = Add(y, 1.0)      x
//! v2 = Mul(v1, 3.0)    t2 = Mul(t1, 3.0)     t3 = Mul(x, 3.0)
//! ```
//!
//! The tangents of an `f16` or a `bf16`, which is kept as its bits, are `F32`s.

mod dependence;
mod rules;
mod tangent;

pub use tangent::Tangent;

use kernmill_lang::abi::description::Describer;

use self::dependence::{Activity, Dependence, converted_half};
use self::rules::{ChainRule, Primal};
use crate::ir::*;
use crate::{Refusal, Result};

/// Writes the body of a function of scalars, and gives its result.
pub type Inliner = fn(&mut IrBuilder, Describer, &[Value]) -> Result<Option<Value>>;

/// Writes `body`, which was taken from `b`, back into it with the tangents of its values.
///
/// Each of `inputs` is one direction. It is a stand-in that the body uses and nothing defines, and then the real value.
///
/// It gives the tangents of each of `outputs`, one for each direction.
pub fn write(
    b: &mut IrBuilder,
    body: &[Stmt],
    inputs: &[[Value; 2]],
    outputs: &[Value],
    inliner: Inliner,
) -> Result<Vec<Vec<Tangent>>> {
    let old = b.kernel.clone();
    let mut pass = Forward {
        inliner,
        directions: inputs.len(),
        activity: Activity::of(&old, body, inputs.iter().map(|&[stand_in, _]| stand_in)),
        tangents: IdMap::default(),
        vars: vec![vec![]; old.vars.len()],
        memories: vec![vec![]; old.memories.len()],
        refusal: None,
    };
    let mut r = Rewriter::new(&old, b);
    // The old kernel is the builder's own, so a value from outside the body stays what it is.
    old.value_ids().filter(|&value| !old[value].op.is_global()).for_each(|value| r.define(value, value));
    for (direction, &[stand_in, actual]) in inputs.iter().enumerate() {
        let unit = |along| Tangent {
            value: r.b.float(tangent_ty(old[stand_in].ty), f64::from(along == direction)),
            is_live: r.b.bool(along == direction),
        };
        pass.tangents.insert(stand_in, (0..inputs.len()).map(unit).collect());
        r.define(stand_in, actual);
    }
    pass.stmts(&mut r, body);
    outputs.iter().for_each(|&output| pass.validate_float(&old, output));
    let tangents = outputs.iter().map(|&output| pass.tangents_of(&mut r, output)).collect();
    pass.refusal.map_or(Ok(tangents), Err)
}

fn tangent_ty(ty: Ty) -> Ty {
    if ty.is_float() { ty } else { Ty::F32 }
}

/// The variables that hold one tangent of a variable.
#[derive(Clone, Copy)]
struct TangentVar {
    value: Var,
    is_live: Var,
}

struct Forward {
    inliner: Inliner,
    directions: usize,
    activity: Activity,
    /// The tangents of each old value that has some, along each direction.
    tangents: IdMap<Value, Vec<Tangent>>,
    /// For each variable: what holds its tangents, once they have been needed.
    vars: Vec<Vec<TangentVar>>,
    /// The same for each local array, whose tangents are stored [marked](Tangent::marked).
    memories: Vec<Vec<MemoryId>>,
    /// The first reason why there is no derivative.
    refusal: Option<Refusal>,
}

impl Forward {
    fn refuse(&mut self, position: &'static Position, what: &str) {
        self.refusal
            .get_or_insert_with(|| Refusal::new(position, format!("there is no gradient through {what}")));
    }

    fn validate_float(&mut self, kernel: &Kernel, value: Value) {
        if self.activity.of_value(value) == Dependence::OnBits {
            let Def { op, position, .. } = kernel[value];
            let position = if op.is_global() { kernel.position } else { position };
            self.refuse(position, "a float that is made from another's bits");
        }
    }

    fn tangents_of(&self, r: &mut Rewriter, old: Value) -> Vec<Tangent> {
        let none = || vec![Tangent::none(r.b, tangent_ty(r.old[old].ty)); self.directions];
        self.tangents.get(old).cloned().unwrap_or_else(none)
    }

    /// Writes the tangents of a value that has just been computed.
    fn differentiate(&mut self, r: &mut Rewriter, value: Value) -> Result<Vec<Tangent>> {
        let Def { ty, op, .. } = r.old[value];
        if let Some(source) = converted_half(r.old, op) {
            return Ok(self.tangents_of(r, source));
        }
        let operands = op.operands();
        let primal = Primal {
            op: op.map(|operand| self.value(r, operand)),
            result: self.value(r, value),
            is_active: operands.iter().map(|&operand| self.tangents.contains(operand)).collect(),
        };
        let rule = ChainRule::of(r.b, &primal, self.inliner)?;
        let by_operand = Vec::from_iter(operands.iter().map(|&operand| self.tangents_of(r, operand)));
        let along = |direction: usize| {
            let operands = Vec::from_iter(by_operand.iter().map(|tangents| tangents[direction]));
            rule.apply(r.b, tangent_ty(ty), &operands)
        };
        Ok((0..self.directions).map(along).collect())
    }

    /// What holds a variable's tangents, if it has any.
    fn tangent_vars(&mut self, r: &mut Rewriter, var: Var) -> Option<Vec<TangentVar>> {
        (self.activity.of_var(var) == Dependence::Smooth).then(|| {
            let ty = tangent_ty(r.old.vars[var.index()]);
            let vars = &mut self.vars[var.index()];
            vars.resize_with(self.directions, || TangentVar {
                value: r.b.var(ty),
                is_live: r.b.var(Ty::Bool),
            });
            vars.clone()
        })
    }

    /// The accesses to the tangents of a local array's element, if it has any.
    fn tangent_accesses(&mut self, r: &mut Rewriter, old: &Access) -> Option<Vec<Access>> {
        let access = self.access(r, old);
        let Memory { ref space, bytes, .. } = r.old[old.memory];
        (*space == Space::Private && self.activity.of_memory(old.memory) == Dependence::Smooth).then(|| {
            let memories = &mut self.memories[old.memory.index()];
            memories.resize_with(self.directions, || r.b.memory(Space::Private, bytes));
            memories.iter().map(|&memory| Access { memory, ..access }).collect()
        })
    }
}

impl Pass for Forward {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            // The function itself prints, and its derivative does not.
            Stmt::Print(..) => return,
            _ => self.copy(r, stmt),
        }
        match stmt {
            &Stmt::Let(value) if self.activity.of_value(value) == Dependence::Smooth => {
                match self.differentiate(r, value) {
                    Ok(tangents) => self.tangents.insert(value, tangents),
                    Err(refusal) => _ = self.refusal.get_or_insert(refusal),
                }
            }
            &Stmt::Let(value) if r.old[value].ty.is_float() => self.validate_float(r.old, value),
            &Stmt::Get(value, var) if let Some(vars) = self.tangent_vars(r, var) => {
                let get =
                    |var: TangentVar| Tangent { value: r.b.get(var.value), is_live: r.b.get(var.is_live) };
                self.tangents.insert(value, vars.into_iter().map(get).collect());
            }
            &Stmt::Set(var, value) if let Some(vars) = self.tangent_vars(r, var) => {
                for (var, tangent) in vars.into_iter().zip(self.tangents_of(r, value)) {
                    r.b.set(var.value, tangent.value);
                    r.b.set(var.is_live, tangent.is_live);
                }
            }
            Stmt::Load(values, access) if let Some(accesses) = self.tangent_accesses(r, access) => {
                let load = |access| {
                    let marked = r.b.load(tangent_ty(r.old[values[0]].ty), access);
                    Tangent::from_marked(r.b, marked)
                };
                self.tangents.insert(values[0], accesses.into_iter().map(load).collect());
            }
            Stmt::Store(access, values) if let Some(accesses) = self.tangent_accesses(r, access) => {
                for (access, tangent) in accesses.into_iter().zip(self.tangents_of(r, values[0])) {
                    let marked = tangent.marked(r.b);
                    r.b.store(access, marked);
                }
            }
            Stmt::Store(access, _) if r.old[access.memory].space == Space::Private => {}
            Stmt::Store(..) | Stmt::Atomic(..) | Stmt::Shuffle(..) | Stmt::Inline(_)
                if r.old
                    .uses(stmt)
                    .iter()
                    .any(|&value| self.activity.of_value(value) != Dependence::None) =>
            {
                let position = stmt.access().map_or(r.b.position, |access| access.position);
                self.refuse(position, "shared memory, a subgroup operation or inline PTX");
            }
            _ => {}
        }
    }
}
