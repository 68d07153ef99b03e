//! Activity analysis: which values, variables and memories depend on the inputs, and so need tangents.

use crate::ir::*;

/// How something depends on the inputs. Where it does so in several ways, the latest of these counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    /// Not at all, or only in steps, as a comparison or a conversion to an integer does.
    None,
    /// Smoothly, so that it has tangents.
    Smooth,
    /// It is made of the bits of a float that has tangents. A float made from it has no derivative.
    OnBits,
}

pub struct Activity {
    values: Vec<Dependence>,
    vars: Vec<Dependence>,
    memories: Vec<Dependence>,
}

impl Activity {
    pub fn of(kernel: &Kernel, body: &[Stmt], inputs: impl Iterator<Item = Value>) -> Self {
        let mut activity = Self {
            values: vec![Dependence::None; kernel.values.len()],
            vars: vec![Dependence::None; kernel.vars.len()],
            memories: vec![Dependence::None; kernel.memories.len()],
        };
        inputs.for_each(|input| activity.values[input.index()] = Dependence::Smooth);
        while activity.spread(kernel, body) {}
        activity
    }

    pub fn of_value(&self, value: Value) -> Dependence {
        self.values[value.index()]
    }

    pub fn of_var(&self, var: Var) -> Dependence {
        self.vars[var.index()]
    }

    pub fn of_memory(&self, memory: MemoryId) -> Dependence {
        self.memories[memory.index()]
    }

    /// Walks the body once, and says whether any dependence grew. A loop may need several walks.
    fn spread(&mut self, kernel: &Kernel, body: &[Stmt]) -> bool {
        let mut grew = false;
        walk(body, &mut |stmt| {
            let (found, known) = match *stmt {
                Stmt::Let(value) => {
                    (self.of_operation(kernel, kernel[value]), self.values.get_mut(value.index()))
                }
                Stmt::Get(value, var) => (self.of_var(var), self.values.get_mut(value.index())),
                Stmt::Set(var, value) => (self.of_value(value), self.vars.get_mut(var.index())),
                Stmt::Load(ref values, access) => {
                    (self.of_memory(access.memory), self.values.get_mut(values[0].index()))
                }
                Stmt::Store(access, ref values) => {
                    (self.of_value(values[0]), self.memories.get_mut(access.memory.index()))
                }
                _ => return,
            };
            if let Some(known) = known.filter(|known| found > **known) {
                *known = found;
                grew = true;
            }
        });
        grew
    }

    fn of_operation(&self, kernel: &Kernel, Def { ty, op, .. }: Def) -> Dependence {
        let operands = op.operands().into_iter().map(|operand| self.of_value(operand));
        let strongest = operands.max().unwrap_or(Dependence::None);
        if strongest == Dependence::None || ty == Ty::Bool {
            return Dependence::None;
        }
        if converted_half(kernel, op).is_some_and(|source| self.of_value(source) == Dependence::Smooth) {
            return Dependence::Smooth;
        }
        match op {
            Op::Unary(UnOp::Convert, x) if kernel[x].ty.is_float() && !ty.is_float() => Dependence::None,
            Op::Unary(UnOp::Convert | UnOp::Bitcast, x) if !kernel[x].ty.is_float() => Dependence::OnBits,
            Op::Select(..) => strongest,
            _ if ty.is_float() => strongest,
            _ => Dependence::OnBits,
        }
    }
}

/// If `op` converts to or from a 16-bit float, what it converts. Tangents pass through such an operation unchanged.
pub fn converted_half(kernel: &Kernel, op: Op) -> Option<Value> {
    match op {
        Op::Math(Math::FromF16 | Math::ToF16 | Math::ToBf16, x, _) => Some(x),
        // A `bf16` is the high half of an `f32`.
        Op::Unary(UnOp::Bitcast, shifted) => match kernel[shifted].op {
            Op::Binary(BinOp::Shl, half, by) if kernel.constant(by) == Some(16) => Some(half),
            _ => None,
        },
        _ => None,
    }
}
