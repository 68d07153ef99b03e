//! Activity analysis: which values, variables and memories depend on the inputs, and so have derivatives.

use crate::ir::*;

/// How something depends on the inputs. Where it does so in several ways, the latest of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dependence {
    /// Not at all, or only in steps, as a comparison or a conversion to an integer does.
    None,
    /// Smoothly, so that it has derivatives. It is *active*.
    Smooth,
    /// It is made of the bits of an active float. A float made from it has no derivative.
    OnBits,
}

/// What is known of a buffer before a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferActivity {
    pub dependence: Dependence,
    /// Its elements have 16-bit floats.
    pub has_halves: bool,
}

/// What a statement does with one scalar of memory, if that has a derivative.
#[derive(Clone, Copy)]
pub enum Transfer {
    Read(Value),
    Write(Value),
    /// An atomic addition of floats.
    Add(Value),
}

impl Transfer {
    pub fn of<'a>(kernel: &Kernel, stmt: &'a Stmt) -> Option<(Self, &'a Access)> {
        let transfer = match *stmt {
            Stmt::Load(ref values, _) => Self::Read(values[0]),
            Stmt::LoadUniform(value, _) | Stmt::Atomic(value, AtomicOp::Load, ..) => Self::Read(value),
            Stmt::Store(_, ref values) => Self::Write(values[0]),
            Stmt::Atomic(_, AtomicOp::Store, _, value) => Self::Write(value),
            Stmt::Atomic(_, AtomicOp::Add, _, value) if kernel[value].ty.is_float() => Self::Add(value),
            _ => return None,
        };
        Some((transfer, stmt.access()?))
    }

    pub fn value(self) -> Value {
        let (Self::Read(value) | Self::Write(value) | Self::Add(value)) = self;
        value
    }
}

/// The dependence of each kind of scalar in one memory. A struct's integers stay constants beside its active floats.
#[derive(Clone, Copy)]
struct MemoryActivity {
    floats: Dependence,
    /// `None` if it cannot hold any.
    halves: Option<Dependence>,
    integers: Dependence,
}

impl MemoryActivity {
    const CONSTANT: Self =
        Self { floats: Dependence::None, halves: Some(Dependence::None), integers: Dependence::None };

    fn of_buffer(BufferActivity { dependence, has_halves }: BufferActivity) -> Self {
        let integers = if dependence == Dependence::OnBits { dependence } else { Dependence::None };
        Self { floats: dependence, halves: has_halves.then_some(dependence), integers }
    }
}

pub struct Activity {
    values: Vec<Dependence>,
    vars: Vec<Dependence>,
    memories: Vec<MemoryActivity>,
}

impl Activity {
    /// The inputs are some values, and some of the `buffers`, which are listed by their bindings.
    pub fn of(kernel: &Kernel, body: &[Stmt], inputs: &[Value], buffers: &[BufferActivity]) -> Self {
        let of_memory = |memory: &Memory| match memory.space {
            Space::Buffer { binding, .. } if let Some(&buffer) = buffers.get(binding as usize) => {
                MemoryActivity::of_buffer(buffer)
            }
            _ => MemoryActivity::CONSTANT,
        };
        let mut activity = Self {
            values: vec![Dependence::None; kernel.values.len()],
            vars: vec![Dependence::None; kernel.vars.len()],
            memories: kernel.memories.iter().map(of_memory).collect(),
        };
        inputs.iter().for_each(|input| activity.values[input.index()] = Dependence::Smooth);
        while activity.spread(kernel, body) {}
        activity
    }

    pub fn of_value(&self, value: Value) -> Dependence {
        self.values[value.index()]
    }

    pub fn of_var(&self, var: Var) -> Dependence {
        self.vars[var.index()]
    }

    /// The strongest among all of its scalars.
    pub fn of_memory(&self, memory: MemoryId) -> Dependence {
        let MemoryActivity { floats, halves, integers } = self.memories[memory.index()];
        floats.max(integers).max(halves.unwrap_or(Dependence::None))
    }

    pub fn has_active_halves(&self, memory: MemoryId) -> bool {
        self.memories[memory.index()].halves == Some(Dependence::Smooth)
    }

    /// That of the scalar which `access` reaches as a `ty`.
    pub fn of_scalar(&self, kernel: &Kernel, access: &Access, ty: Ty) -> Dependence {
        match self.memories[access.memory.index()] {
            MemoryActivity { floats, .. } if ty.is_float() => floats,
            MemoryActivity { halves: Some(halves), .. } if may_be_half(kernel, access) => halves,
            MemoryActivity { integers, .. } => integers,
        }
    }

    /// Walks the body once, and says whether any dependence grew. A loop may need several walks.
    fn spread(&mut self, kernel: &Kernel, body: &[Stmt]) -> bool {
        let mut grew = false;
        walk(body, &mut |stmt| {
            grew |= match (stmt, Transfer::of(kernel, stmt)) {
                (_, Some((Transfer::Read(value), access))) => {
                    self.raise_value(value, self.of_scalar(kernel, access, kernel[value].ty))
                }
                (_, Some((Transfer::Write(value), access))) => self.raise_scalar(kernel, access, value),
                (&Stmt::Let(value), _) => self.raise_value(value, self.of_operation(kernel, kernel[value])),
                (&Stmt::Get(value, var), _) => self.raise_value(value, self.of_var(var)),
                (&Stmt::Set(var, value), _) => raise(&mut self.vars[var.index()], self.values[value.index()]),
                (&Stmt::Shuffle(result, value, _), _) => self.raise_value(result, self.of_value(value)),
                // What it found there depends on the order in which threads came, and has no derivative.
                (&Stmt::Atomic(previous, _, ref access, operand), _) => {
                    let found = self.of_scalar(kernel, access, kernel[operand].ty);
                    let found = if found == Dependence::None { found } else { Dependence::OnBits };
                    self.raise_value(previous, found) | self.raise_scalar(kernel, access, operand)
                }
                _ => false,
            }
        });
        grew
    }

    fn raise_value(&mut self, value: Value, found: Dependence) -> bool {
        raise(&mut self.values[value.index()], found)
    }

    fn raise_scalar(&mut self, kernel: &Kernel, access: &Access, written: Value) -> bool {
        let found = self.of_value(written);
        match &mut self.memories[access.memory.index()] {
            MemoryActivity { floats, .. } if kernel[written].ty.is_float() => raise(floats, found),
            MemoryActivity { halves: Some(halves), .. } if may_be_half(kernel, access) => {
                raise(halves, found)
            }
            MemoryActivity { integers, .. } => {
                found != Dependence::None && raise(integers, Dependence::OnBits)
            }
        }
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
            Op::Math(Math::StopGradient, ..) => Dependence::None,
            Op::Unary(UnOp::Convert, x) if kernel[x].ty.is_float() && !ty.is_float() => Dependence::None,
            Op::Unary(UnOp::Convert | UnOp::Bitcast, x) if !kernel[x].ty.is_float() => Dependence::OnBits,
            Op::Select(..) => strongest,
            _ if ty.is_float() => strongest,
            _ => Dependence::OnBits,
        }
    }
}

/// Says whether `known` grew.
fn raise(known: &mut Dependence, found: Dependence) -> bool {
    std::mem::replace(known, found.max(*known)) < found
}

/// A local array holds one type, and gives even a 16-bit float a whole word.
fn may_be_half(kernel: &Kernel, access: &Access) -> bool {
    access.size == 2 || kernel[access.memory].space == Space::Private
}

/// If `op` converts to or from a 16-bit float, what it converts. Derivatives pass through such an operation unchanged.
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
