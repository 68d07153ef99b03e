//! Differentiation in forward mode: beside each value go its slopes along some directions, through the same
//! branches and loops. So nothing is remembered, and a loop of any length is exact.
//!
//! The slopes of an `f16` or `bf16`, which is kept as its bits, are `F32`s.

use crate::ir::*;
use crate::math::slopes;
use crate::{Refusal, Result, lower};

/// How a value depends on the inputs.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Reach {
    /// Not at all, or only in steps.
    #[default]
    None,
    Slopes,
    /// It is made of the bits of a float that has slopes.
    Bits,
}

/// One for each direction.
type Slopes = Vec<Value>;

/// Writes `body`, which was taken from `b`, with the slopes of its values. Each of `inputs` is a value that the body
/// uses and nothing defines, with the value that it stands for, and is one direction.
///
/// It gives each of `outputs` with its slopes.
pub fn write(
    b: &mut Builder,
    body: &[Stmt],
    inputs: &[[Value; 2]],
    outputs: &[Value],
) -> Result<Vec<(Value, Slopes)>> {
    let old = b.kernel.clone();
    let mut pass = Tangents {
        directions: inputs.len(),
        reach: vec![Reach::None; old.values.len()],
        vars: vec![Default::default(); old.vars.len()],
        memories: vec![Default::default(); old.memories.len()],
        slopes: vec![None; old.values.len()],
        refusal: None,
    };
    let mut r = Rewriter::new(&old, b);
    for (k, value) in r.values.iter_mut().enumerate().filter(|(k, _)| !old.values[*k].op.is_global()) {
        *value = Some(Value(k as u32));
    }
    for (direction, &[input, actual]) in inputs.iter().enumerate() {
        let unit = |k| r.b.float(slope_ty(old[input].ty), f64::from(k == direction));
        pass.slopes[input.index()] = Some((0..inputs.len()).map(unit).collect());
        pass.reach[input.index()] = Reach::Slopes;
        r.define(input, actual);
    }
    while pass.spread(&old, body) {}
    pass.inline(&mut r, body);
    outputs.iter().for_each(|&output| pass.admit_float(&old, output, old[output].position));
    let outputs =
        outputs.iter().map(|&output| (pass.value(&mut r, output), pass.of(&mut r, output))).collect();
    pass.refusal.map_or(Ok(outputs), Err)
}

fn slope_ty(ty: Ty) -> Ty {
    if ty.is_float() { ty } else { Ty::F32 }
}

fn constant(b: &Builder, value: Value) -> Option<f64> {
    let bits = b.kernel.constant(value)?;
    Some(if b.ty(value) == Ty::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
}

/// A slope of zero stays zero, so that a branch or an element that has no effect brings in no NaN.
pub fn times(b: &mut Builder, slope: Value, factor: Value) -> Value {
    match (constant(b, slope), constant(b, factor)) {
        (Some(0.0), _) | (_, Some(1.0)) => slope,
        (Some(1.0), _) | (_, Some(0.0)) => factor,
        (None, known) if !known.is_some_and(f64::is_finite) => {
            b.op(b.ty(slope), Op::Math("unless_zero_times", slope, factor))
        }
        _ => b.binary(BinOp::Mul, slope, factor),
    }
}

pub fn plus(b: &mut Builder, x: Value, y: Value) -> Value {
    match (constant(b, x), constant(b, y)) {
        (Some(0.0), _) => y,
        (_, Some(0.0)) => x,
        _ => b.add(x, y),
    }
}

struct Tangents {
    directions: usize,
    reach: Vec<Reach>,
    /// Each with what holds its slopes, once that has been needed.
    vars: Vec<(Reach, Vec<Var>)>,
    memories: Vec<(Reach, Vec<MemoryId>)>,
    slopes: Vec<Option<Slopes>>,
    refusal: Option<Refusal>,
}

/// The half that `op` only converts or passes on, if it does.
fn through_half(kernel: &Kernel, op: Op) -> Option<Value> {
    match op {
        Op::Math("from_f16" | "to_f16" | "to_bf16", x, _) => Some(x),
        Op::Unary(UnOp::Bitcast, shifted) => match kernel[shifted].op {
            Op::Binary(BinOp::Shl, half, by) if kernel.constant(by) == Some(16) => Some(half),
            _ => None,
        },
        _ => None,
    }
}

impl Tangents {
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
            _ if through_half(kernel, op).is_some_and(|half| of(half) == Reach::Slopes) => Reach::Slopes,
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

    fn admit_float(&mut self, kernel: &Kernel, value: Value, position: &'static Position) {
        if self.reach[value.index()] == Reach::Bits {
            let position = if kernel[value].op.is_global() { kernel.position } else { position };
            self.refuse(position, "a float that is made from another's bits");
        }
    }

    fn of(&self, r: &mut Rewriter, old: Value) -> Slopes {
        let zeros = || vec![r.b.constant(slope_ty(r.old[old].ty), 0); self.directions];
        self.slopes[old.index()].clone().unwrap_or_else(zeros)
    }

    /// The slopes of a value that has just been written.
    fn chain(&mut self, r: &mut Rewriter, value: Value) -> Slopes {
        let Def { ty, op, .. } = r.old[value];
        if let Some(half) = through_half(r.old, op) {
            return self.of(r, half);
        }
        let operands = op.operands();
        let (x, result): (Vec<_>, _) = (self.values(r, &operands), self.value(r, value));
        let t = Vec::from_iter(operands.iter().map(|&operand| self.of(r, operand)));
        let b = &mut *r.b;
        let [zero, half, one, minus_one] = [0.0, 0.5, 1.0, -1.0].map(|number| b.float(slope_ty(ty), number));
        let each = |b: &mut Builder, rule: &dyn Fn(&mut Builder, &[Value]) -> Value| {
            let along = |k: usize| rule(b, &Vec::from_iter(t.iter().map(|slopes| slopes[k])));
            (0..self.directions).map(along).collect()
        };
        let factors = match op {
            Op::Select(..) => return each(b, &|b, t| b.select(x[0], t[1], t[2])),
            Op::Unary(UnOp::Convert, _) => return each(b, &|b, t| b.convert(ty, t[0])),
            Op::Binary(op @ (BinOp::Min | BinOp::Max), ..) => {
                let ahead = if op == BinOp::Min { b.lt(x[0], x[1]) } else { b.lt(x[1], x[0]) };
                let (unopposed, tie) = (b.unary(UnOp::IsNan, x[1]), b.binary(BinOp::Eq, x[0], x[1]));
                let wins = b.or(ahead, unopposed);
                return each(b, &|b, t| {
                    let both = plus(b, t[0], t[1]);
                    let mean = times(b, both, half);
                    let otherwise = b.select(tie, mean, t[1]);
                    b.select(wins, t[0], otherwise)
                });
            }
            Op::Unary(UnOp::Abs, _) => {
                let (negative, level) = (b.lt(x[0], zero), b.binary(BinOp::Eq, x[0], zero));
                let otherwise = b.select(level, zero, one);
                vec![b.select(negative, minus_one, otherwise)]
            }
            Op::Unary(UnOp::FastMath, _) => vec![one],
            Op::Unary(UnOp::Neg, _) => vec![minus_one],
            Op::Unary(UnOp::Sqrt, _) => vec![b.binary(BinOp::Div, half, result)],
            Op::Binary(BinOp::Add, ..) => vec![one, one],
            Op::Binary(BinOp::Sub, ..) => vec![one, minus_one],
            Op::Binary(BinOp::Mul, ..) => vec![x[1], x[0]],
            Op::Binary(BinOp::Div, ..) => {
                let falling = b.unary(UnOp::Neg, result);
                [one, falling].map(|above| b.binary(BinOp::Div, above, x[1])).into()
            }
            Op::Fma(..) => vec![x[1], x[0], one],
            Op::Math(name, ..) => Vec::from_iter((0..2).map(|k| {
                let slope = slopes::slope(name, ty, k).filter(|_| self.slopes[operands[k].index()].is_some());
                match slope.map(|slope| lower::scalar_function(b, slope, &[x[0], x[1], result])) {
                    Some(Ok(factor)) => factor.unwrap_or(zero),
                    Some(Err(refusal)) => self.refusal.replace(refusal).map_or(zero, |_| zero),
                    None => zero,
                }
            })),
            // What is left rounds to a whole number.
            _ => vec![],
        };
        each(b, &|b, t| {
            t.iter().zip(&factors).fold(zero, |sum, (&slope, &factor)| {
                let term = times(b, slope, factor);
                plus(b, sum, term)
            })
        })
    }

    fn vars(&mut self, r: &mut Rewriter, var: Var) -> Option<Vec<Var>> {
        let (_, own) = self.vars.get_mut(var.index()).filter(|(reach, _)| *reach == Reach::Slopes)?;
        own.resize_with(self.directions, || r.b.var(slope_ty(r.old.vars[var.index()])));
        Some(own.clone())
    }

    fn accesses(&mut self, r: &mut Rewriter, access: &Access) -> Option<Vec<Access>> {
        let (access, Memory { space, bytes, .. }) = (self.access(r, access), &r.old[access.memory]);
        let (reach, own) = &mut self.memories[access.memory.index()];
        (*reach == Reach::Slopes && *space == Space::Private).then(|| {
            own.resize_with(self.directions, || r.b.memory(Space::Private, *bytes));
            own.iter().map(|&memory| Access { memory, ..access }).collect()
        })
    }
}

impl Pass for Tangents {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            // The function itself prints, and its derivative does not.
            Stmt::Print(..) => return,
            // `lower` leaves markers as assignments to variables that do not exist.
            Stmt::Set(var, _) if var.index() >= self.vars.len() => return r.b.push(stmt.clone()),
            _ => self.copy(r, stmt),
        }
        match stmt {
            &Stmt::Let(value) if self.reach[value.index()] == Reach::Slopes => {
                self.slopes[value.index()] = Some(self.chain(r, value));
            }
            &Stmt::Let(value) if r.old[value].ty.is_float() => {
                self.admit_float(r.old, value, r.old[value].position)
            }
            &Stmt::Get(value, var) if let Some(vars) = self.vars(r, var) => {
                self.slopes[value.index()] = Some(vars.into_iter().map(|var| r.b.get(var)).collect());
            }
            &Stmt::Set(var, value) if let Some(vars) = self.vars(r, var) => {
                vars.into_iter().zip(self.of(r, value)).for_each(|(var, slope)| r.b.set(var, slope));
            }
            Stmt::Load(values, access) if let Some(accesses) = self.accesses(r, access) => {
                let ty = slope_ty(r.old[values[0]].ty);
                self.slopes[values[0].index()] =
                    Some(accesses.into_iter().map(|own| r.b.load(ty, own)).collect());
            }
            Stmt::Store(access, values) if let Some(accesses) = self.accesses(r, access) => {
                accesses
                    .into_iter()
                    .zip(self.of(r, values[0]))
                    .for_each(|(own, slope)| r.b.store(own, slope));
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
