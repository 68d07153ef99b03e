//! Loads, stores and atomics, on the cells that [`declarations`](super::declarations) chose.

use super::WgslWriter;
use super::declarations::CellLayout;
use super::expression::{bitcast, join, literal, type_name};
use crate::ir::*;
use crate::target::put;

/// The greatest constant of an index that is kept apart from the rest.
const FURTHEST_OFFSET: u64 = 1 << 16;

/// How scalars of 1 or 2 bytes lie in a word.
struct SubWord {
    bits: usize,
    per_word: usize,
    mask: u32,
}

impl SubWord {
    fn of(access: &Access) -> Option<Self> {
        let bits = 8 * usize::from(access.size);
        (bits < 32).then(|| Self { bits, per_word: 32 / bits, mask: (1 << bits) - 1 })
    }

    /// How far up its word the scalar at `index` lies.
    fn shift(&self, index: &str) -> String {
        format!("({index} % {}u * {}u)", self.per_word, self.bits)
    }
}

fn plus(index: &str, offset: usize) -> String {
    if offset == 0 { index.into() } else { format!("({index} + {offset}u)") }
}

impl WgslWriter<'_> {
    /// The access's index in the whole memory, counted in its own scalars.
    fn index(&self, access: &Access) -> String {
        let memory = &self.kernel[access.memory];
        let is_beyond = |at: u64| at * u64::from(access.size) >= memory.bytes;
        match memory.space {
            Space::Buffer { .. } => {
                format!("(offset{} / {}u + {})", access.memory.0, access.size, self.value(access.at))
            }
            // Even under a false guard, a constant index out of range is a compile error.
            Space::Shared | Space::Private | Space::Table(_)
                if self.kernel.constant(access.at).is_some_and(is_beyond) =>
            {
                "zero".into()
            }
            _ => self.value(access.at),
        }
    }

    /// The index of a buffer's vector of `len` scalars, if it can end with a constant. A driver can put that into the
    /// instruction, and share the rest between neighbouring vectors.
    fn vector_index(&self, access: &Access, len: usize) -> Option<String> {
        let kernel = self.kernel;
        let (base, offset) = match kernel[access.at].op {
            _ if kernel.guard(access).is_some() => return None,
            // A function that is handed the index does not have its base.
            _ if self.captures.values().any(|captures| captures.values.contains(&access.at)) => {
                (access.at, 0)
            }
            Op::Binary(BinOp::Add, base, step)
                if let Some(offset @ ..=FURTHEST_OFFSET) = kernel.constant(step)
                    && offset.is_multiple_of(len as u64) =>
            {
                (base, offset)
            }
            _ => (access.at, 0),
        };
        let shift = len.ilog2();
        let start = format!("offset{} / {}u", access.memory.0, usize::from(access.size) * len);
        // Without its constant an index may be negative.
        let vectors = format!("bitcast<u32>(bitcast<i32>({}) >> {shift}u)", self.value(base));
        Some(format!("{start} + {vectors} + {}u", offset >> shift))
    }

    /// A cell as a place.
    fn cell(&self, memory: MemoryId, index: &str) -> String {
        match self.memories[memory].layout {
            CellLayout::Vectors(width) => format!("m{}[{index} / {width}u][{index} % {width}u]", memory.0),
            CellLayout::Packed(start) => format!("table_word({start}u + {index})"),
            _ if self.lent.contains(&memory) => format!("(*m{})[{index}]", memory.0),
            _ => format!("m{}[{index}]", memory.0),
        }
    }

    fn read_cell(&self, memory: MemoryId, index: &str) -> String {
        let cell = self.cell(memory, index);
        match self.memories[memory].layout {
            CellLayout::Atomic => format!("atomicLoad(&{cell})"),
            CellLayout::Halves => format!("bitcast<u32>({cell})"),
            CellLayout::Shorts => format!("u32({cell})"),
            CellLayout::Plain | CellLayout::Vectors(_) | CellLayout::Packed(_) => cell,
        }
    }

    fn write_cell(&self, memory: MemoryId, index: &str, value: &str) -> String {
        let cell = self.cell(memory, index);
        match self.memories[memory].layout {
            CellLayout::Atomic => format!("atomicStore(&{cell}, {value});"),
            CellLayout::Halves => format!("{cell} = bitcast<vec2<f16>>({value});"),
            CellLayout::Shorts => format!("{cell} = u16({value} & 0xffffu);"),
            CellLayout::Plain | CellLayout::Vectors(_) | CellLayout::Packed(_) => {
                format!("{cell} = {value};")
            }
        }
    }

    /// No memory is empty, so a guarded load can read the first cell instead, and needs no branch.
    pub(super) fn load(&mut self, values: &[Value], access: &Access) {
        let guard = self.kernel.guard(access).map(|guard| self.value(guard));
        let number = values[0].0;
        let mut index = self.index(access);
        if let Some(guard) = &guard {
            put!(self, "let at{number} = select(0u, {index}, {guard});");
            index = format!("at{number}");
        }
        if self.memories[access.memory].is_one_vector(values, access) {
            let vector =
                self.vector_index(access, values.len()).unwrap_or(format!("{index} / {}u", values.len()));
            put!(self, "let vector{number} = m{}[{vector}];", access.memory.0);
        }
        for (k, &value) in values.iter().enumerate() {
            let mut loaded = self.loaded(values, access, &index, k);
            if let Some(guard) = &guard {
                loaded = format!("select({}, {loaded}, {guard})", literal(self.kernel[value].ty, 0));
            }
            put!(self, "let {} = {loaded};", self.value(value));
        }
    }

    /// The expression for scalar `k` of a load that starts at `index`.
    fn loaded(&self, values: &[Value], access: &Access, index: &str, k: usize) -> String {
        let memory = access.memory;
        let declared = self.memories[memory];
        let ty = self.kernel[values[k]].ty;
        let is_vector = declared.is_one_vector(values, access);
        let component = |k: usize| format!("vector{}[{k}]", values[0].0);
        match SubWord::of(access) {
            _ if declared.layout == CellLayout::Shorts => self.read_cell(memory, &plus(index, k)),
            Some(packing @ SubWord { per_word, mask, .. }) if values.len() == 1 => {
                let word = self.read_cell(memory, &format!("({index} / {per_word}u)"));
                format!("(({word} >> {}) & {mask:#x}u)", packing.shift(index))
            }
            // Those that are loaded together start at a word's start.
            Some(SubWord { bits, per_word, mask }) => {
                let word = match is_vector {
                    true => component(k / per_word),
                    false => self.read_cell(memory, &format!("({index} / {per_word}u + {}u)", k / per_word)),
                };
                format!("(({word} >> {}u) & {mask:#x}u)", k % per_word * bits)
            }
            None if is_vector => bitcast(ty, declared.cell, &component(k)),
            None if ty.bits() > declared.cell.bits() => {
                let at = plus(index, k);
                let [low, high] =
                    [0, 1].map(|half| self.read_cell(memory, &format!("({at} * 2u + {half}u)")));
                join(ty, &low, &high)
            }
            None => bitcast(ty, declared.cell, &self.read_cell(memory, &plus(index, k))),
        }
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value]) {
        let memory = access.memory;
        let declared = self.memories[memory];
        let index = self.index(access);
        if declared.layout == CellLayout::Shorts {
            return self.guarded(access, &self.write_cell(memory, &index, &self.value(values[0])));
        }
        let packing = SubWord::of(access);
        if let (Some(packing), &[value]) = (&packing, values) {
            return self.store_within_word(access, packing, value);
        }
        let cells = self.cells_of(values, access);
        if declared.is_one_vector(values, access) {
            let vector = format!("vec{}({})", cells.len(), cells.join(", "));
            return self.guarded(access, &format!("m{}[{index} / {}u] = {vector};", memory.0, values.len()));
        }
        let cell_index = |k| match packing {
            Some(SubWord { per_word, .. }) => format!("({index} / {per_word}u + {k}u)"),
            None if cells.len() > values.len() => format!("({index} * 2u + {k}u)"),
            None => plus(&index, k),
        };
        let writes = cells.iter().enumerate().map(|(k, cell)| self.write_cell(memory, &cell_index(k), cell));
        self.guarded(access, &Vec::from_iter(writes).join(" "));
    }

    /// The contents of the whole cells that a store fills.
    fn cells_of(&self, values: &[Value], access: &Access) -> Vec<String> {
        let cell = self.memories[access.memory].cell;
        let ty = |value: Value| self.kernel[value].ty;
        if let Some(SubWord { bits, per_word, mask }) = SubWord::of(access) {
            let shifted = |(k, &part): (usize, &Value)| {
                format!("(({} & {mask:#x}u) << {}u)", self.value(part), bits * k)
            };
            let word = |parts: &[Value]| Vec::from_iter(parts.iter().enumerate().map(shifted)).join(" | ");
            values.chunks(per_word).map(word).collect()
        } else if ty(values[0]).bits() > cell.bits() {
            let half = |value, shift| {
                format!("u32({} >> {shift}u)", bitcast(Ty::U64, ty(value), &self.value(value)))
            };
            values.iter().flat_map(|&value| [half(value, 0), half(value, 32)]).collect()
        } else {
            values.iter().map(|&value| bitcast(cell, ty(value), &self.value(value))).collect()
        }
    }

    /// One atomic clears the bits that must be clear, and another sets the rest. That leaves the word's other scalars
    /// alone, and gives the right result even if many threads store the same value at once.
    fn store_within_word(&mut self, access: &Access, packing: &SubWord, value: Value) {
        let SubWord { per_word, mask, .. } = packing;
        let index = self.index(access);
        let word = self.cell(access.memory, &format!("{index} / {per_word}u"));
        let shift = packing.shift(&index);
        let value = self.value(value);
        let clear = format!("atomicAnd(&{word}, ~((~{value} & {mask:#x}u) << {shift}));");
        let set = format!("atomicOr(&{word}, ({value} & {mask:#x}u) << {shift});");
        self.guarded(access, &format!("{clear} {set}"));
    }

    fn guarded(&mut self, access: &Access, statements: &str) {
        match self.kernel.guard(access) {
            Some(guard) => put!(self, "if ({}) {{ {statements} }}", self.value(guard)),
            None => put!(self, "{statements}"),
        }
    }

    pub(super) fn atomic(&mut self, previous: Value, op: AtomicOp, access: &Access, operand: Value) {
        let ty = self.kernel[operand].ty;
        let cell = self.memories[access.memory].cell;
        let place = self.cell(access.memory, &self.index(access));
        let previous = self.value(previous);
        let operand = bitcast(cell, ty, &self.value(operand));
        let keep = |found: &str| format!("{previous} = {};", bitcast(ty, cell, found));
        let update = |name: &str| keep(&format!("atomic{name}(&{place}, {operand})"));
        let statements = match op {
            AtomicOp::Store => return self.guarded(access, &format!("atomicStore(&{place}, {operand});")),
            AtomicOp::Load => keep(&format!("atomicLoad(&{place})")),
            AtomicOp::Swap => update("Exchange"),
            // WGSL's own may fail spuriously.
            AtomicOp::CompareSwap(expected) => {
                let expected = bitcast(cell, ty, &self.value(expected));
                format!(
                    "loop {{ let swap = atomicCompareExchangeWeak(&{place}, {expected}, {operand}); {} \
                     if (swap.exchanged || swap.old_value != {expected}) {{ break; }} }}",
                    keep("swap.old_value")
                )
            }
            AtomicOp::Add => update("Add"),
            AtomicOp::Min => update("Min"),
            AtomicOp::Max => update("Max"),
            AtomicOp::And => update("And"),
            AtomicOp::Or => update("Or"),
            AtomicOp::Xor => update("Xor"),
        };
        put!(self, "var {previous}: {};", type_name(ty));
        self.guarded(access, &statements);
    }
}
