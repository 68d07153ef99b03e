//! Memory, which WGSL gives one element type and no scalars below 32 bits.
//!
//! A memory that is accessed in several types is an array of `u32`, from which each is cut.

use super::expression::{bitcast, join, literal, type_name, word};
use super::{Tables, Writer};
use crate::ir::*;
use crate::target::Program;
use crate::target::put;

#[derive(Clone, Copy)]
pub struct Declared {
    cell: Ty,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Atomic,
    /// An array of vectors of so many cells.
    Vectors(usize),
    /// Words that are declared as two `f16`s, since a cooperative matrix has the type of what it is loaded from.
    Halves,
    /// Words in the buffer of [`Tables`], from this one on.
    Packed(usize),
}

/// Whether scalars of `size` bytes make up exactly one vector of `width` words.
fn fills(values: &[Value], size: u8, width: usize) -> bool {
    size <= 4 && values.len() * usize::from(size) == 4 * width
}

impl Declared {
    pub fn of(program: &Program, memory: MemoryId, tables: &Tables) -> Self {
        if let Some(start) = tables.start(memory) {
            return Self { cell: Ty::U32, form: Form::Packed(start) };
        }
        let kernel = &program.kernel;
        let any = |test: &dyn Fn(&Stmt, u8) -> bool| {
            contains(&kernel.body, &|stmt| {
                stmt.access().is_some_and(|access| access.memory == memory && test(stmt, access.size))
            })
        };
        let atomic = any(&|stmt, size| match stmt {
            Stmt::Store(_, values) => values.len() * usize::from(size) < 4,
            _ => matches!(stmt, Stmt::Atomic(..)),
        });
        let suits = |&width: &usize| {
            let wide = |stmt: &Stmt, size| matches!(stmt, Stmt::Load(values, _) | Stmt::Store(_, values) if fills(values, size, width));
            // Storing one part of a vector may rewrite the others, so the thread must own them too.
            let owned =
                program.by_four || !any(&|stmt, size| matches!(stmt, Stmt::Store(..)) && !wide(stmt, size));
            any(&wide) && owned && matches!(kernel[memory].space, Space::Buffer { .. })
        };
        match kernel.cell_ty(memory) {
            cell if atomic => Self { cell: if cell.is_float() { Ty::U32 } else { cell }, form: Form::Atomic },
            cell if any(&|stmt, size| matches!(stmt, Stmt::Inline(_)) && size == 2) => {
                Self { cell, form: Form::Halves }
            }
            cell => Self { cell, form: [4, 2].into_iter().find(suits).map_or(Form::Plain, Form::Vectors) },
        }
    }

    fn element(self) -> String {
        match self.form {
            Form::Plain | Form::Packed(_) => type_name(self.cell).into(),
            Form::Atomic => format!("atomic<{}>", type_name(self.cell)),
            Form::Vectors(width) => format!("vec{width}<{}>", type_name(self.cell)),
            Form::Halves => "vec2<f16>".into(),
        }
    }

    fn len(self, memory: &Memory) -> u64 {
        memory.bytes.div_ceil(u64::from(self.cell.bits() / 8)).max(1)
    }
}

impl Writer<'_> {
    /// Returns what is bound.
    pub(super) fn declare_outside(&mut self) -> Vec<Space> {
        let mut bindings = vec![];
        for id in self.kernel.accessed() {
            let declared = self.memories[&id];
            let (memory, k, element) = (&self.kernel[id], id.0, declared.element());
            self.listing.locate(memory.position);
            match memory.space {
                Space::Buffer { .. } | Space::Page => {
                    bindings.push(memory.space.clone());
                    let access = if memory.is_read_only() { "read" } else { "read_write" };
                    put!(
                        self,
                        "@group(0) @binding({}) var<storage, {access}> m{k}: array<{element}>;",
                        bindings.len()
                    );
                }
                Space::Shared => put!(self, "var<workgroup> m{k}: {};", self.array_type(id)),
                Space::Private | Space::Table(_) => {}
            }
        }
        bindings
    }

    /// The type of a memory whose length is known.
    pub(super) fn array_type(&self, id: MemoryId) -> String {
        let declared = self.memories[&id];
        format!("array<{}, {}>", declared.element(), declared.len(&self.kernel[id]))
    }

    /// A small table is a local, since WGSL takes whatever is read from `var<private>` to vary by thread.
    pub(super) fn declare_inside(&mut self, memories: &[MemoryId]) {
        for &id in memories {
            let declared = self.memories[&id];
            let (memory, k) = (&self.kernel[id], id.0);
            if self.lent.contains(&id) || matches!(declared.form, Form::Packed(_)) {
                continue;
            }
            let ty = self.array_type(id);
            self.listing.locate(memory.position);
            match &memory.space {
                Space::Buffer { word: address, .. } => put!(self, "let offset{k} = {};", word(*address)),
                Space::Private => put!(self, "var m{k}: {ty};"),
                Space::Table(table) => {
                    let parts = declared.len(memory) / table.len() as u64;
                    let cells = table.iter().flat_map(|bits| {
                        (0..parts).map(move |part| (bits >> (32 * part)) & declared.cell.mask())
                    });
                    let cells: Vec<_> = cells.map(|bits| literal(declared.cell, bits)).collect();
                    put!(self, "var m{k} = {ty}({});", cells.join(", "));
                }
                Space::Page | Space::Shared => {}
            }
        }
    }

    /// The access's place in the whole memory, counted in its own scalars.
    fn index(&self, access: &Access) -> String {
        let (memory, mut at) = (&self.kernel[access.memory], self.value(access.at));
        if let Space::Buffer { .. } = memory.space {
            return format!("(offset{} / {}u + {at})", access.memory.0, access.size);
        }
        // Even under a false guard, a constant index out of range is a compile error.
        let beyond = |at: u64| at * u64::from(access.size) >= memory.bytes && memory.space != Space::Page;
        if self.kernel.constant(access.at).is_some_and(beyond) {
            at = "zero".into();
        }
        at
    }

    fn cell(&self, memory: MemoryId, index: &str) -> String {
        match self.memories[&memory].form {
            Form::Vectors(width) => format!("m{}[{index} / {width}u][{index} % {width}u]", memory.0),
            Form::Packed(start) => format!("table_word({start}u + {index})"),
            _ if self.lent.contains(&memory) => format!("(*m{})[{index}]", memory.0),
            _ => format!("m{}[{index}]", memory.0),
        }
    }

    fn read_cell(&self, memory: MemoryId, index: &str) -> String {
        let cell = self.cell(memory, index);
        match self.memories[&memory].form {
            Form::Atomic => format!("atomicLoad(&{cell})"),
            Form::Halves => format!("bitcast<u32>({cell})"),
            _ => cell,
        }
    }

    fn write_cell(&self, memory: MemoryId, index: &str, value: &str) -> String {
        let cell = self.cell(memory, index);
        match self.memories[&memory].form {
            Form::Atomic => format!("atomicStore(&{cell}, {value});"),
            Form::Halves => format!("{cell} = bitcast<vec2<f16>>({value});"),
            _ => format!("{cell} = {value};"),
        }
    }

    fn guard(&self, access: &Access) -> Option<String> {
        (self.kernel.constant(access.guard) != Some(1)).then(|| self.value(access.guard))
    }

    /// No memory is empty, so a guarded load can read the first cell and needs no branch.
    pub(super) fn load(&mut self, values: &[Value], access: &Access) {
        let (Declared { cell, form }, memory, guard) =
            (self.memories[&access.memory], access.memory, self.guard(access));
        let (first, ty, size) = (values[0].0, self.kernel[values[0]].ty, u32::from(access.size));
        let mut index = self.index(access);
        if let Some(guard) = &guard {
            put!(self, "let at{first} = select(0u, {index}, {guard});");
            index = format!("at{first}");
        }
        let is_vector = matches!(form, Form::Vectors(width) if fills(values, access.size, width));
        if is_vector {
            put!(self, "let vector{first} = m{}[{index} / {}u];", memory.0, values.len());
        }
        for (k, value) in (0..).zip(values) {
            let at = if k == 0 { index.clone() } else { format!("({index} + {k}u)") };
            let loaded = match size {
                4 if is_vector => bitcast(ty, cell, &format!("vector{first}[{k}]")),
                1 | 2 => {
                    // Those that are loaded together start at a word's start.
                    let (per_word, mask) = (4 / size, (1u32 << (8 * size)) - 1);
                    let (word, shift) = match values.len() {
                        1 => {
                            (format!("({at} / {per_word}u)"), format!("({at} % {per_word}u * {}u)", 8 * size))
                        }
                        _ => (
                            format!("({index} / {per_word}u + {}u)", k / per_word),
                            format!("{}u", k % per_word * 8 * size),
                        ),
                    };
                    let word = if is_vector {
                        format!("vector{first}[{}]", k / per_word)
                    } else {
                        self.read_cell(memory, &word)
                    };
                    format!("(({word} >> {shift}) & {mask:#x}u)")
                }
                8 if cell.bits() == 32 => {
                    let [low, high] =
                        [0, 1].map(|half| self.read_cell(memory, &format!("({at} * 2u + {half}u)")));
                    join(ty, &low, &high)
                }
                _ => bitcast(ty, cell, &self.read_cell(memory, &at)),
            };
            match &guard {
                Some(guard) => {
                    put!(self, "let {} = select({}, {loaded}, {guard});", self.value(*value), literal(ty, 0))
                }
                None => put!(self, "let {} = {loaded};", self.value(*value)),
            }
        }
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value]) {
        let (Declared { cell, form }, memory, index) =
            (self.memories[&access.memory], access.memory, self.index(access));
        let (ty, size) = (self.kernel[values[0]].ty, usize::from(access.size));
        let x: Vec<_> = values.iter().map(|&value| self.value(value)).collect();
        let (per_word, mask) = (4 / size, (1u64 << (8 * size.min(4))) - 1);
        let is_vector = matches!(form, Form::Vectors(width) if fills(values, access.size, width));
        let vector = |parts: Vec<String>| {
            format!("m{}[{index} / {}u] = vec{}({});", memory.0, x.len(), parts.len(), parts.join(", "))
        };
        let statements: Vec<_> = match size {
            4 if is_vector => vec![vector(x.iter().map(|value| bitcast(cell, ty, value)).collect())],
            // Clearing and setting bits apart leaves neighbours alone, and lets threads that all
            // store one value succeed.
            1 | 2 if x.len() == 1 => {
                let (word, shift) = (
                    self.cell(memory, &format!("{index} / {per_word}u")),
                    format!("({index} % {per_word}u * {}u)", 8 * size),
                );
                vec![
                    format!("atomicAnd(&{word}, ~((~{} & {mask:#x}u) << {shift}));", x[0]),
                    format!("atomicOr(&{word}, ({} & {mask:#x}u) << {shift});", x[0]),
                ]
            }
            1 | 2 => {
                let packed = x.chunks(per_word).map(|parts| {
                    let shifted = parts
                        .iter()
                        .enumerate()
                        .map(|(k, part)| format!("(({part} & {mask:#x}u) << {}u)", 8 * size * k));
                    shifted.collect::<Vec<_>>().join(" | ")
                });
                let write = |(k, word): (usize, String)| {
                    self.write_cell(memory, &format!("({index} / {per_word}u + {k}u)"), &word)
                };
                if is_vector {
                    vec![vector(packed.collect())]
                } else {
                    packed.enumerate().map(write).collect()
                }
            }
            8 if cell.bits() == 32 => {
                let halves = x.iter().flat_map(|value| {
                    [0, 32].map(|shift| format!("u32({} >> {shift}u)", bitcast(Ty::U64, ty, value)))
                });
                halves
                    .enumerate()
                    .map(|(k, half)| self.write_cell(memory, &format!("({index} * 2u + {k}u)"), &half))
                    .collect()
            }
            _ => {
                let at = |k| if k == 0 { index.clone() } else { format!("({index} + {k}u)") };
                x.iter()
                    .enumerate()
                    .map(|(k, value)| self.write_cell(memory, &at(k), &bitcast(cell, ty, value)))
                    .collect()
            }
        };
        self.guarded(access, &statements.join(" "));
    }

    fn guarded(&mut self, access: &Access, statements: &str) {
        match self.guard(access) {
            Some(guard) => put!(self, "if ({guard}) {{ {statements} }}"),
            None => put!(self, "{statements}"),
        }
    }

    pub(super) fn atomic(&mut self, previous: Value, op: AtomicOp, access: &Access, operand: Value) {
        let (ty, cell) = (self.kernel[operand].ty, self.memories[&access.memory].cell);
        let (place, k) = (self.cell(access.memory, &self.index(access)), self.value(previous));
        let operand = bitcast(cell, ty, &self.value(operand));
        let keep = |found: &str| format!("{k} = {};", bitcast(ty, cell, found));
        let statements = match op {
            AtomicOp::Store => return self.guarded(access, &format!("atomicStore(&{place}, {operand});")),
            AtomicOp::Load => keep(&format!("atomicLoad(&{place})")),
            AtomicOp::Swap => keep(&format!("atomicExchange(&{place}, {operand})")),
            // WGSL's own may fail for no reason.
            AtomicOp::CompareSwap(expected) => {
                let expected = bitcast(cell, ty, &self.value(expected));
                format!(
                    "loop {{ let swap = atomicCompareExchangeWeak(&{place}, {expected}, {operand}); {} \
                     if (swap.exchanged || swap.old_value != {expected}) {{ break; }} }}",
                    keep("swap.old_value")
                )
            }
            _ => keep(&format!("atomic{op:?}(&{place}, {operand})")),
        };
        put!(self, "var {k}: {};", type_name(ty));
        self.guarded(access, &statements);
    }
}
