//! Differentiation in forward mode: beside each value go its tangents along some directions, through the same
//! branches and loops. So nothing is remembered, and a loop of any length is exact.
//!
//! The tangents of an `f16` or `bf16`, which is kept as its bits, are `F32`s.

mod tangent;

pub use tangent::Tangent;

use kernmill_lang::abi::description::Describer;
use kernmill_lang::math::derivatives;

use crate::ir::*;
use crate::{Refusal, Result};

/// Writes the body of a function of scalars, and gives its result.
pub type Inliner = fn(&mut Builder, Describer, &[Value]) -> Result<Option<Value>>;

/// How a value depends on the inputs.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Reach {
    /// Not at all, or only in steps.
    #[default]
    None,
    Tangents,
    /// It is made of the bits of a float that has tangents.
    Bits,
}

/// Writes `body`, which was taken from `b`, with the tangents of its values. Each of `inputs` is a value that the body
/// uses and nothing defines, with the value that it stands for, and is one direction.
///
/// It gives the tangents of each of `outputs`, one for each direction.
pub fn write(
    b: &mut Builder,
    body: &[Stmt],
    inputs: &[[Value; 2]],
    outputs: &[Value],
    inliner: Inliner,
) -> Result<Vec<Vec<Tangent>>> {
    let old = b.kernel.clone();
    let mut pass = Forward {
        inliner,
        directions: inputs.len(),
        reach: vec![Reach::None; old.values.len()],
        vars: vec![Default::default(); old.vars.len()],
        memories: vec![Default::default(); old.memories.len()],
        tangents: vec![None; old.values.len()],
        refusal: None,
    };
    let mut r = Rewriter::new(&old, b);
    for (k, value) in r.values.iter_mut().enumerate().filter(|(k, _)| !old.values[*k].op.is_global()) {
        *value = Some(Value(k as u32));
    }
    for (direction, &[input, actual]) in inputs.iter().enumerate() {
        let unit = |k| Tangent {
            value: r.b.float(tangent_ty(old[input].ty), f64::from(k == direction)),
            is_live: r.b.bool(k == direction),
        };
        pass.tangents[input.index()] = Some((0..inputs.len()).map(unit).collect());
        pass.reach[input.index()] = Reach::Tangents;
        r.define(input, actual);
    }
    while pass.spread(&old, body) {}
    pass.inline(&mut r, body);
    outputs.iter().for_each(|&output| pass.validate_float(&old, output, old[output].position));
    let tangents = outputs.iter().map(|&output| pass.of(&mut r, output)).collect();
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
    reach: Vec<Reach>,
    /// Each with what holds its tangents, once that has been needed. In memory they are [marked](Tangent::marked).
    vars: Vec<(Reach, Vec<TangentVar>)>,
    memories: Vec<(Reach, Vec<MemoryId>)>,
    tangents: Vec<Option<Vec<Tangent>>>,
    refusal: Option<Refusal>,
}

/// The half that `op` only converts or passes on, if it does.
fn through_half(kernel: &Kernel, op: Op) -> Option<Value> {
    match op {
        Op::Math(Math::FromF16 | Math::ToF16 | Math::ToBf16, x, _) => Some(x),
        Op::Unary(UnOp::Bitcast, shifted) => match kernel[shifted].op {
            Op::Binary(BinOp::Shl, half, by) if kernel.constant(by) == Some(16) => Some(half),
            _ => None,
        },
        _ => None,
    }
}

impl Forward {
    /// Takes each value's reach one round further, and says whether any grew.
    fn spread(&mut self, kernel: &Kernel, body: &[Stmt]) -> bool {
        let mut grew = false;
        walk(body, &mut |stmt| {
            let of = |value: &Value| self.reach[value.index()];
            let (found, place) = match stmt {
                Stmt::Let(value) => (self.reach_of(kernel, kernel[*value]), &mut self.reach[value.index()]),
                Stmt::Get(value, var) => (self.vars[var.index()].0, &mut self.reach[value.index()]),
                Stmt::Set(var, value) if let Some((reach, _)) = self.vars.get_mut(var.index()) => {
                    (of(value), reach)
                }
                Stmt::Load(values, access) => {
                    (self.memories[access.memory.index()].0, &mut self.reach[values[0].index()])
                }
                Stmt::Store(access, values) => (of(&values[0]), &mut self.memories[access.memory.index()].0),
                _ => return,
            };
            if found > *place {
                (*place, grew) = (found, true);
            }
        });
        grew
    }

    fn reach_of(&self, kernel: &Kernel, Def { ty, op, .. }: Def) -> Reach {
        let of = |value: Value| self.reach[value.index()];
        let most = op.operands().into_iter().map(of).fold(Reach::None, |a, b| if a < b { b } else { a });
        match op {
            _ if most == Reach::None || ty == Ty::Bool => Reach::None,
            _ if through_half(kernel, op).is_some_and(|half| of(half) == Reach::Tangents) => Reach::Tangents,
            Op::Unary(UnOp::Convert, x) if kernel[x].ty.is_float() && !ty.is_float() => Reach::None,
            Op::Unary(UnOp::Convert | UnOp::Bitcast, x) if !kernel[x].ty.is_float() => Reach::Bits,
            Op::Select(..) => most,
            _ if ty.is_float() => most,
            _ => Reach::Bits,
        }
    }

    fn refuse(&mut self, position: &'static Position, what: &str) {
        self.refusal
            .get_or_insert_with(|| Refusal::new(position, format!("there is no gradient through {what}")));
    }

    fn validate_float(&mut self, kernel: &Kernel, value: Value, position: &'static Position) {
        if self.reach[value.index()] == Reach::Bits {
            let position = if kernel[value].op.is_global() { kernel.position } else { position };
            self.refuse(position, "a float that is made from another's bits");
        }
    }

    fn of(&self, r: &mut Rewriter, old: Value) -> Vec<Tangent> {
        let none = || vec![Tangent::none(r.b, tangent_ty(r.old[old].ty)); self.directions];
        self.tangents[old.index()].clone().unwrap_or_else(none)
    }

    /// The tangents of a value that has just been written.
    fn chain(&mut self, r: &mut Rewriter, value: Value) -> Vec<Tangent> {
        let Def { ty, op, .. } = r.old[value];
        if let Some(half) = through_half(r.old, op) {
            return self.of(r, half);
        }
        let operands = op.operands();
        let (x, result): (Vec<_>, _) = (self.values(r, &operands), self.value(r, value));
        let t = Vec::from_iter(operands.iter().map(|&operand| self.of(r, operand)));
        let b = &mut *r.b;
        let [zero, half, one, minus_one] =
            [0.0, 0.5, 1.0, -1.0].map(|number| b.float(tangent_ty(ty), number));
        let each = |b: &mut Builder, rule: &dyn Fn(&mut Builder, &[Tangent]) -> Tangent| {
            let along = |k: usize| rule(b, &Vec::from_iter(t.iter().map(|tangents| tangents[k])));
            (0..self.directions).map(along).collect()
        };
        let derivatives = match op {
            Op::Select(..) => return each(b, &|b, t| Tangent::select(b, x[0], t[1], t[2])),
            Op::Unary(UnOp::Convert, _) => return each(b, &|b, t| t[0].converted(b, ty)),
            Op::Binary(op @ (BinOp::Min | BinOp::Max), ..) => {
                let ahead = if op == BinOp::Min { b.lt(x[0], x[1]) } else { b.lt(x[1], x[0]) };
                let (unopposed, tie) = (b.unary(UnOp::IsNan, x[1]), b.binary(BinOp::Eq, x[0], x[1]));
                let wins = b.or(ahead, unopposed);
                return each(b, &|b, t| {
                    let mean = t[0].plus(b, t[1]).times(b, half);
                    let otherwise = Tangent::select(b, tie, mean, t[1]);
                    Tangent::select(b, wins, t[0], otherwise)
                });
            }
            Op::Unary(UnOp::Abs, _) => {
                let (negative, level) = (b.lt(x[0], zero), b.binary(BinOp::Eq, x[0], zero));
                let otherwise = b.select(level, zero, one);
                vec![b.select(negative, minus_one, otherwise)]
            }
            Op::Unary(UnOp::FastMath, _) => vec![one],
            Op::Unary(UnOp::Neg, _) => vec![minus_one],
            Op::Unary(UnOp::Sqrt, _) => {
                // An infinite operand may have overflowed, and a zero here would hide its gradient.
                let [infinity, nan] = [f64::INFINITY, f64::NAN].map(|value| b.float(b.ty(result), value));
                let (overflowed, derivative) =
                    (b.binary(BinOp::Eq, result, infinity), b.binary(BinOp::Div, half, result));
                vec![b.select(overflowed, nan, derivative)]
            }
            Op::Binary(BinOp::Add, ..) => vec![one, one],
            Op::Binary(BinOp::Sub, ..) => vec![one, minus_one],
            Op::Binary(BinOp::Mul, ..) => vec![x[1], x[0]],
            Op::Binary(BinOp::Div, ..) => {
                let falling = b.unary(UnOp::Neg, result);
                [one, falling].map(|above| b.binary(BinOp::Div, above, x[1])).into()
            }
            Op::Fma(..) => vec![x[1], x[0], one],
            Op::Math(name, ..) => Vec::from_iter((0..2).map(|k| {
                let function = derivatives::derivative(name, ty.scalar(), k)
                    .filter(|_| self.tangents[operands[k].index()].is_some());
                match function.map(|function| (self.inliner)(b, function, &[x[0], x[1], result])) {
                    Some(Ok(derivative)) => derivative.unwrap_or(zero),
                    Some(Err(refusal)) => self.refusal.replace(refusal).map_or(zero, |_| zero),
                    None => zero,
                }
            })),
            Op::Unary(UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::RoundEven, _) => vec![],
            Op::Unary(
                UnOp::Not
                | UnOp::IsNan
                | UnOp::CountOnes
                | UnOp::LeadingZeros
                | UnOp::ReverseBits
                | UnOp::Bitcast,
                _,
            )
            | Op::Binary(BinOp::MulHigh | BinOp::Rem | BinOp::And | BinOp::Or | BinOp::Xor, ..)
            | Op::Binary(BinOp::Shl | BinOp::Shr | BinOp::Eq | BinOp::Lt | BinOp::Le, ..)
            | Op::Const(_)
            | Op::Param(_)
            | Op::Builtin(_)
            | Op::Result => unreachable!("{op:?} has no tangents"),
        };
        each(b, &|b, t| {
            t.iter().zip(&derivatives).fold(
                Tangent::none(b, tangent_ty(ty)),
                |sum, (tangent, &derivative)| {
                    let term = tangent.times(b, derivative);
                    sum.plus(b, term)
                },
            )
        })
    }

    fn vars(&mut self, r: &mut Rewriter, var: Var) -> Option<Vec<TangentVar>> {
        let (_, own) = self.vars.get_mut(var.index()).filter(|(reach, _)| *reach == Reach::Tangents)?;
        let ty = tangent_ty(r.old.vars[var.index()]);
        own.resize_with(self.directions, || TangentVar { value: r.b.var(ty), is_live: r.b.var(Ty::Bool) });
        Some(own.clone())
    }

    fn accesses(&mut self, r: &mut Rewriter, access: &Access) -> Option<Vec<Access>> {
        let (access, Memory { space, bytes, .. }) = (self.access(r, access), &r.old[access.memory]);
        let (reach, own) = &mut self.memories[access.memory.index()];
        (*reach == Reach::Tangents && *space == Space::Private).then(|| {
            own.resize_with(self.directions, || r.b.memory(Space::Private, *bytes));
            own.iter().map(|&memory| Access { memory, ..access }).collect()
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
            &Stmt::Let(value) if self.reach[value.index()] == Reach::Tangents => {
                self.tangents[value.index()] = Some(self.chain(r, value));
            }
            &Stmt::Let(value) if r.old[value].ty.is_float() => {
                self.validate_float(r.old, value, r.old[value].position)
            }
            &Stmt::Get(value, var) if let Some(vars) = self.vars(r, var) => {
                let get =
                    |var: TangentVar| Tangent { value: r.b.get(var.value), is_live: r.b.get(var.is_live) };
                self.tangents[value.index()] = Some(vars.into_iter().map(get).collect());
            }
            &Stmt::Set(var, value) if let Some(vars) = self.vars(r, var) => {
                for (var, tangent) in vars.into_iter().zip(self.of(r, value)) {
                    r.b.set(var.value, tangent.value);
                    r.b.set(var.is_live, tangent.is_live);
                }
            }
            Stmt::Load(values, access) if let Some(accesses) = self.accesses(r, access) => {
                let load = |own| {
                    let marked = r.b.load(tangent_ty(r.old[values[0]].ty), own);
                    Tangent::from_marked(r.b, marked)
                };
                self.tangents[values[0].index()] = Some(accesses.into_iter().map(load).collect());
            }
            Stmt::Store(access, values) if let Some(accesses) = self.accesses(r, access) => {
                for (own, tangent) in accesses.into_iter().zip(self.of(r, values[0])) {
                    let marked = tangent.marked(r.b);
                    r.b.store(own, marked);
                }
            }
            Stmt::Store(access, _) if r.old[access.memory].space == Space::Private => {}
            Stmt::Store(..) | Stmt::Atomic(..) | Stmt::Shuffle(..) | Stmt::Inline(_)
                if r.old.uses(stmt).iter().any(|value| self.reach[value.index()] != Reach::None) =>
            {
                let position = stmt.access().map_or(r.b.position, |access| access.position);
                self.refuse(position, "shared memory, a subgroup operation or inline PTX");
            }
            _ => {}
        }
    }
}
