//! Declaring memory, and reaching it.

use super::registers::{typed, untyped};
use super::{PtxWriter, dynamic_shared};
use crate::arguments::header;
use crate::ir::*;
use crate::target::put;

/// The parts of an instruction that say where it reads or writes, and whether.
pub struct PtxAddress {
    /// The predicate, with a space after it, or nothing.
    guard: String,
    /// PTX's name for the state space.
    space: &'static str,
    /// A register, and perhaps a constant to add to it.
    pub place: String,
}

/// An address that stays in a register of its own.
#[derive(PartialEq)]
pub struct KeptAddress {
    memory: MemoryId,
    size: u8,
    at: Value,
}

impl KeptAddress {
    fn register(&self) -> String {
        format!("%kept{}", self.at.0)
    }
}

/// The greatest constant of an index that goes into its instruction.
const FURTHEST_OFFSET: u64 = 1 << 16;

/// The index that an access steps from and the step, if it may be reached from the address of that index. With no guard
/// both are in bounds, so the step is exactly their difference.
fn as_step(kernel: &Kernel, access: &Access) -> Option<[Value; 2]> {
    let Op::Binary(BinOp::Add, earlier, step) = kernel[access.at].op else { return None };
    (is_sure_to_be_in_buffer(kernel, access) && kernel.constant(step).is_none()).then_some([earlier, step])
}

fn is_sure_to_be_in_buffer(kernel: &Kernel, access: &Access) -> bool {
    matches!(kernel[access.memory].space, Space::Buffer { .. })
        && kernel.guard(access).is_none()
        && kernel.index_ty == Ty::U32
}

/// For each value: whether some access [steps](as_step) from it.
pub fn stepped_from(kernel: &Kernel) -> Vec<bool> {
    let mut is_stepped_from = vec![false; kernel.values.len()];
    walk_own(&kernel.body, &mut |stmt| {
        if let Some([earlier, _]) = stmt.access().and_then(|access| as_step(kernel, access)) {
            is_stepped_from[earlier.index()] = true;
        }
    });
    is_stepped_from
}

impl PtxWriter<'_> {
    /// Declares what lies outside every function: the tables, and any dynamic shared memory.
    pub(super) fn declare_outside(&mut self, memories: &[MemoryId]) {
        let kernel = self.kernel;
        if dynamic_shared(kernel) > 0 {
            put!(self, ".extern .shared .align {} .b8 pool[];", kernel[memories[0]].align);
        }
        for &memory in memories {
            if let Space::Table(table) = &kernel[memory].space {
                let bits = 8 * (kernel[memory].bytes / table.len() as u64);
                let entries: Vec<_> = table.iter().map(|entry| format!("{entry:#x}")).collect();
                put!(self, ".global .align 8 .b{bits} m{}[] = {{{}}};", memory.0, entries.join(", "));
            }
        }
    }

    /// Declares the rest, in the entry point, and puts the address of each memory in its register.
    pub(super) fn declare_inside(&mut self, memories: &[MemoryId]) {
        let is_dynamic = dynamic_shared(self.kernel) > 0;
        let mut offset = 0;
        for &id in memories {
            let memory @ Memory { align, .. } = &self.kernel[id];
            let name = format!("m{}", id.0);
            let bytes = memory.padded_bytes().max(16);
            let from_argument =
                |word| format!(".reg .b64 %{name}; ld.param.u64 %{name}, [arguments+{}];", 4 * word);
            let from_symbol = |bits| format!(".reg .b{bits} %{name}; mov.u{bits} %{name}, {name};");
            match memory.space {
                Space::Buffer { word, .. } => put!(self, "{}", from_argument(word as usize)),
                Space::Page => put!(self, "{}", from_argument(header::PAGE)),
                Space::Shared if is_dynamic => {
                    put!(
                        self,
                        ".reg .b32 %{name}; mov.u32 %{name}, pool; add.u32 %{name}, %{name}, {offset};"
                    );
                    offset += memory.padded_bytes();
                }
                Space::Shared => {
                    put!(self, ".shared .align {align} .b8 {name}[{bytes}]; {}", from_symbol(32))
                }
                Space::Private => put!(self, ".local .align 16 .b8 {name}[{bytes}]; {}", from_symbol(64)),
                Space::Table(_) => put!(self, "{}", from_symbol(64)),
            }
        }
    }

    /// As [`Self::address`], with the constant at the end of the index left for the instruction to add.
    fn address_with_offset(&mut self, access: &Access, results: &[Value]) -> PtxAddress {
        if let Op::Binary(BinOp::Add, base, step) = self.kernel[access.at].op
            && let Some(offset @ ..=FURTHEST_OFFSET) = self.kernel.constant(step)
            // A function that is handed the index does not have its base.
            && !self.captures.values().any(|captures| captures.values.contains(&access.at))
        {
            let address = self.address(&Access { at: base, ..*access }, results);
            return PtxAddress {
                place: format!("{}+{}", address.place, offset * u64::from(access.size)),
                ..address
            };
        }
        self.address_by_step(access, results)
    }

    /// As [`Self::address`]. A step from an earlier address takes one instruction, where the index and its address take two.
    fn address_by_step(&mut self, access: &Access, results: &[Value]) -> PtxAddress {
        let kernel = self.kernel;
        let kept = |at| KeptAddress { memory: access.memory, size: access.size, at };
        let address = match as_step(kernel, access) {
            Some([earlier, step]) if self.kept_addresses.contains(&kept(earlier)) => {
                put!(
                    self,
                    "mul.wide.s32 %far, {}, {}; add.s64 %far, %far, {};",
                    self.value(step),
                    access.size,
                    kept(earlier).register()
                );
                PtxAddress { guard: String::new(), space: "global", place: "%far".into() }
            }
            _ => self.address(access, results),
        };
        if std::mem::take(&mut self.is_stepped_from[access.at.index()])
            && is_sure_to_be_in_buffer(kernel, access)
        {
            put!(self, ".reg .b64 {0}; mov.b64 {0}, %far;", kept(access.at).register());
            self.kept_addresses.push(kept(access.at));
        }
        address
    }

    /// Computes an access's address, and zeroes the `results` that its guard may skip.
    ///
    /// A 32-bit index is below 2^31. It is taken as signed, since what is left of it without its constant may be
    /// negative.
    pub(super) fn address(&mut self, access: &Access, results: &[Value]) -> PtxAddress {
        let kernel = self.kernel;
        let space = match kernel[access.memory].space {
            Space::Shared => "shared",
            Space::Private => "local",
            Space::Buffer { .. } | Space::Page | Space::Table(_) => "global",
        };
        let is_shared = kernel[access.memory].space == Space::Shared;
        let at = self.value(access.at);
        let size_and_base = format!("{}, %m{}", access.size, access.memory.0);
        match (is_shared, kernel.index_ty) {
            (true, Ty::U64) => {
                put!(self, "cvt.u32.u64 %near, {at}; mad.lo.u32 %near, %near, {size_and_base};")
            }
            (true, _) => put!(self, "mad.lo.u32 %near, {at}, {size_and_base};"),
            (false, Ty::U64) => put!(self, "mad.lo.u64 %far, {at}, {size_and_base};"),
            // With the pair below for its stores, a kernel near the limit of registers has had to spill.
            (false, _) if results.is_empty() => put!(self, "mad.wide.s32 %far, {at}, {size_and_base};"),
            // ptxas makes one instruction of these two, and two or more of a `mad.wide`.
            (false, _) => {
                put!(
                    self,
                    "mul.wide.s32 %far, {at}, {}; add.s64 %far, %far, %m{};",
                    access.size,
                    access.memory.0
                )
            }
        }
        let guard = kernel.guard(access).map_or(String::new(), |guard| {
            results.iter().for_each(|&value| self.mov(kernel[value].ty, &self.value(value), "0"));
            format!("@{} ", self.value(guard))
        });
        PtxAddress { guard, space, place: if is_shared { "%near" } else { "%far" }.into() }
    }

    /// One register, or a vector of them.
    fn data(&self, values: &[Value]) -> String {
        let registers = Vec::from_iter(values.iter().map(|&value| self.value(value))).join(", ");
        if values.len() == 1 { registers } else { format!("{{{registers}}}") }
    }

    pub(super) fn load(&mut self, values: &[Value], access: &Access) {
        let PtxAddress { guard, space, place } = self.address_with_offset(access, values);
        let cache = if self.kernel[access.memory].is_read_only() { ".nc" } else { "" };
        if values.len() == 8 {
            put!(self, "{{ .reg .b32 %pair<4>; {guard}ld.{space}{cache}.v4.u32 {PAIRS}, [{place}];");
            for (k, pair) in values.chunks(2).enumerate() {
                let [low, high] = [pair[0], pair[1]].map(|value| self.value(value));
                put!(self, "  {guard}and.b32 {low}, %pair{k}, 0xffff; {guard}shr.u32 {high}, %pair{k}, 16;");
            }
            return put!(self, "}}");
        }
        put!(
            self,
            "{guard}ld.{space}{cache}.{} {}, [{place}];",
            data_type(values, access),
            self.data(values)
        );
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value]) {
        let PtxAddress { guard, space, place } = self.address_with_offset(access, &[]);
        if values.len() == 8 {
            put!(self, "{{ .reg .b32 %pair<4>;");
            for (k, pair) in values.chunks(2).enumerate() {
                put!(self, "  prmt.b32 %pair{k}, {}, {}, 0x5410;", self.value(pair[0]), self.value(pair[1]));
            }
            return put!(self, "  {guard}st.{space}.v4.u32 [{place}], {PAIRS}; }}");
        }
        put!(self, "{guard}st.{space}.{} [{place}], {};", data_type(values, access), self.data(values));
    }

    pub(super) fn atomic(&mut self, previous: Value, op: AtomicOp, access: &Access, operand: Value) {
        let PtxAddress { guard, space, place } = self.address_with_offset(access, &[previous]);
        let ty = self.kernel[operand].ty;
        let bits = untyped(ty);
        let previous = self.value(previous);
        let mut operands = self.value(operand);
        let instruction = match op {
            AtomicOp::Load => {
                return put!(self, "{guard}ld.volatile.{space}.{bits} {previous}, [{place}];");
            }
            AtomicOp::Store => {
                return put!(self, "{guard}st.volatile.{space}.{bits} [{place}], {operands};");
            }
            AtomicOp::Swap => format!("exch.{bits}"),
            AtomicOp::CompareSwap(expected) => {
                operands = format!("{}, {operands}", self.value(expected));
                format!("cas.{bits}")
            }
            // There is no `add.s64`.
            AtomicOp::Add => format!("add.{}", typed(if ty.is_float() { ty } else { ty.unsigned() })),
            AtomicOp::Min => format!("min.{}", typed(ty)),
            AtomicOp::Max => format!("max.{}", typed(ty)),
            AtomicOp::And => format!("and.{bits}"),
            AtomicOp::Or => format!("or.{bits}"),
            AtomicOp::Xor => format!("xor.{bits}"),
        };
        put!(self, "{guard}atom.{space}.{instruction} {previous}, [{place}], {operands};");
    }
}

/// PTX has no vector of eight halves, so those move as four words.
const PAIRS: &str = "{%pair0, %pair1, %pair2, %pair3}";

/// As `u32` or `v4.u32`.
fn data_type(values: &[Value], access: &Access) -> String {
    let bits = 8 * access.size;
    if values.len() == 1 { format!("u{bits}") } else { format!("v{}.u{bits}", values.len()) }
}
