//! Declaring memory, and reaching it.

use super::*;

impl Writer<'_> {
    /// Declares `memory`, and puts its address in a register. `pooled` counts the dynamic shared memory so far.
    pub(super) fn memory(&mut self, memory: MemoryId, pooled: &mut Option<u64>) {
        let (k, own @ Memory { align, .. }) = (memory.0, &self.kernel[memory]);
        let bytes = own.padded_bytes().max(16);
        let from_word = |word| format!(".reg .b64 %m{k}; ld.param.u64 %m{k}, [arguments+{}];", 4 * word);
        let text = match self.kernel[memory].space {
            Space::Buffer { word, .. } => from_word(word as usize),
            Space::Page => from_word(crate::arguments::header::PAGE),
            Space::Shared if let Some(used) = pooled => {
                let offset = std::mem::replace(used, *used + own.padded_bytes());
                format!(".reg .b32 %m{k}; mov.u32 %m{k}, pool; add.u32 %m{k}, %m{k}, {offset};")
            }
            Space::Shared => {
                format!(".shared .align {align} .b8 m{k}[{bytes}]; .reg .b32 %m{k}; mov.u32 %m{k}, m{k};")
            }
            Space::Private => {
                format!(".local .align 16 .b8 m{k}[{bytes}]; .reg .b64 %m{k}; mov.u64 %m{k}, m{k};")
            }
            Space::Table(_) => format!(".reg .b64 %m{k}; mov.u64 %m{k}, m{k};"),
        };
        put!(self, "{text}");
    }

    /// Computes the address and zeroes the `results` that a guard may skip. Gives the instruction's
    /// predicate, space and operand.
    pub(super) fn address(
        &mut self,
        access: &Access,
        results: &[Value],
    ) -> (String, &'static str, &'static str) {
        let (k, size, at, wide) =
            (access.memory.0, access.size, self.value(access.at), self.kernel.index_ty == Ty::U64);
        let space = match self.kernel[access.memory].space {
            Space::Shared => "shared",
            Space::Private => "local",
            _ => "global",
        };
        match (space, wide) {
            ("shared", true) => {
                put!(self, "cvt.u32.u64 %near, {at}; mad.lo.u32 %near, %near, {size}, %m{k};")
            }
            ("shared", false) => put!(self, "mad.lo.u32 %near, {at}, {size}, %m{k};"),
            (_, true) => put!(self, "mad.lo.u64 %far, {at}, {size}, %m{k};"),
            (_, false) => put!(self, "mad.wide.u32 %far, {at}, {size}, %m{k};"),
        }
        let mut guard = String::new();
        if self.kernel.constant(access.guard) != Some(1) {
            guard = format!("@{} ", self.value(access.guard));
            results.iter().for_each(|&value| {
                put!(self, "mov.{} {}, 0;", untyped(self.kernel[value].ty), self.value(value))
            });
        }
        (guard, space, if space == "shared" { "[%near]" } else { "[%far]" })
    }

    pub(super) fn vector(&self, values: &[Value], access: &Access) -> (String, String) {
        let (names, bits) =
            (values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", "), 8 * access.size);
        match values.len() {
            1 => (format!("u{bits}"), names),
            count => (format!("v{count}.u{bits}"), format!("{{{names}}}")),
        }
    }

    pub(super) fn load(&mut self, values: &[Value], access: &Access) {
        let ((guard, space, address), (ty, results)) =
            (self.address(access, values), self.vector(values, access));
        let cache = if self.kernel[access.memory].is_read_only() { ".nc" } else { "" };
        put!(self, "{guard}ld.{space}{cache}.{ty} {results}, {address};");
    }

    pub(super) fn atomic(&mut self, previous: Value, op: AtomicOp, access: &Access, operand: Value) {
        let (guard, space, address) = self.address(access, &[previous]);
        let (ty, d, a) = (self.kernel[operand].ty, self.value(previous), self.value(operand));
        let bits = untyped(ty);
        let (name, ty, operands) = match op {
            AtomicOp::Load => return put!(self, "{guard}ld.volatile.{space}.{bits} {d}, {address};"),
            AtomicOp::Store => return put!(self, "{guard}st.volatile.{space}.{bits} {address}, {a};"),
            AtomicOp::Swap => ("exch", bits, a),
            AtomicOp::CompareSwap(expected) => ("cas", bits, format!("{}, {a}", self.value(expected))),
            AtomicOp::Add => ("add", typed(if ty.is_float() { ty } else { ty.unsigned() }), a),
            AtomicOp::Min => ("min", typed(ty), a),
            AtomicOp::Max => ("max", typed(ty), a),
            AtomicOp::And => ("and", bits, a),
            AtomicOp::Or => ("or", bits, a),
            AtomicOp::Xor => ("xor", bits, a),
        };
        put!(self, "{guard}atom.{space}.{name}.{ty} {d}, {address}, {operands};");
    }
}
