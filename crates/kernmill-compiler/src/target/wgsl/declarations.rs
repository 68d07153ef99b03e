//! Declaring memory, to which WGSL gives one element type and no scalars below 32 bits.
//!
//! Each memory is an array of *cells*. If all its accesses have one type, that is the cell. Otherwise the cell is a
//! `u32`, from which narrower scalars are cut and wider ones are joined.

use super::Dialect;
use super::expression::{literal, type_name, word};
use super::{Tables, WgslWriter};
use crate::ir::*;
use crate::target::{Program, put};

/// How a memory is declared.
#[derive(Clone, Copy)]
pub struct Declared {
    pub cell: Ty,
    pub layout: CellLayout,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CellLayout {
    Plain,
    /// Every cell is atomic, since some access is, or since a store changes only part of a cell.
    Atomic,
    /// An array of vectors of so many cells.
    Vectors(usize),
    /// Words that are declared as two `f16`s, since a cooperative matrix has the type of what it is loaded from.
    Halves,
    /// Scalars of 16 bits, which are only ever stored one at a time.
    Shorts,
    /// Words in the buffer of [`Tables`], from this one on.
    Packed(usize),
}

/// Whether a statement loads or stores exactly one vector of `width` words.
fn moves_vector(stmt: &Stmt, width: usize) -> bool {
    matches!(stmt, Stmt::Load(values, access) | Stmt::Store(access, values) if fills(values, access, width))
}

fn fills(values: &[Value], access: &Access, width: usize) -> bool {
    access.size <= 4 && values.len() * usize::from(access.size) == 4 * width
}

impl Declared {
    pub fn of(program: &Program, memory: MemoryId, tables: &Tables, dialect: Dialect) -> Self {
        if let Some(start) = tables.start(memory) {
            return Self { cell: Ty::U32, layout: CellLayout::Packed(start) };
        }
        let kernel = &program.kernel;
        let any =
            |test: &dyn Fn(&Stmt) -> bool| contains(&kernel.body, &|stmt| stmt.touches(memory) && test(stmt));
        let needs_atomics = |stmt: &Stmt| match stmt {
            Stmt::Store(access, values) => values.len() * usize::from(access.size) < 4,
            _ => matches!(stmt, Stmt::Atomic(..)),
        };
        let loads_matrix_of_halves = |stmt: &Stmt| {
            matches!(stmt, Stmt::Inline(_)) && stmt.access().is_some_and(|access| access.size == 2)
        };
        let suits_vectors = |&width: &usize| {
            // Storing one component of a vector may rewrite the others, so the thread must own them too.
            let stores_component =
                |stmt: &Stmt| matches!(stmt, Stmt::Store(..)) && !moves_vector(stmt, width);
            matches!(kernel[memory].space, Space::Buffer { .. })
                && any(&|stmt| moves_vector(stmt, width))
                && (program.by_four || !any(&stores_component))
        };
        let cell = kernel.cell_ty(memory);
        let rules_out_shorts = |stmt: &Stmt| match stmt {
            Stmt::Load(_, access) => access.size != 2,
            Stmt::Store(access, values) => access.size != 2 || values.len() > 1,
            _ => true,
        };
        let is_buffer = matches!(kernel[memory].space, Space::Buffer { .. });
        if dialect.has_int16 && is_buffer && any(&needs_atomics) && !any(&rules_out_shorts) {
            Self { cell, layout: CellLayout::Shorts }
        } else if any(&needs_atomics) {
            // A float is added only where the device has an instruction for that.
            let is_bits = cell.is_float() && !any(&|stmt| matches!(stmt, Stmt::Atomic(_, AtomicOp::Add, ..)));
            Self { cell: if is_bits { cell.unsigned() } else { cell }, layout: CellLayout::Atomic }
        } else if any(&loads_matrix_of_halves) {
            Self { cell, layout: CellLayout::Halves }
        } else {
            Self {
                cell,
                layout: [4, 2].into_iter().find(suits_vectors).map_or(CellLayout::Plain, CellLayout::Vectors),
            }
        }
    }

    /// Whether an access to these values is one of the memory's vectors.
    pub fn is_one_vector(self, values: &[Value], access: &Access) -> bool {
        matches!(self.layout, CellLayout::Vectors(width) if fills(values, access, width))
    }

    fn element(self) -> String {
        match self.layout {
            CellLayout::Plain | CellLayout::Packed(_) => type_name(self.cell).into(),
            CellLayout::Atomic => format!("atomic<{}>", type_name(self.cell)),
            CellLayout::Vectors(width) => format!("vec{width}<{}>", type_name(self.cell)),
            CellLayout::Halves => "vec2<f16>".into(),
            CellLayout::Shorts => "u16".into(),
        }
    }

    fn len(self, memory: &Memory) -> u64 {
        memory.bytes.div_ceil(u64::from(self.cell.bits() / 8)).max(1)
    }
}

impl WgslWriter<'_> {
    /// They are a struct, since immediates cannot be an array.
    pub(super) fn declare_arguments(&mut self) {
        let vectors =
            Vec::from_iter((0..self.kernel.argument_words.div_ceil(4)).map(|k| format!("v{k}: vec4<u32>")));
        put!(self, "struct Arguments {{ {} }}", vectors.join(", "));
        match self.dialect.immediates(self.kernel) {
            Some(_) => put!(self, "var<immediate> arguments: Arguments;"),
            None => put!(self, "@group(0) @binding(0) var<uniform> arguments: Arguments;"),
        }
    }

    /// Declares buffers and shared memory, which lie outside every function, and returns what is bound.
    pub(super) fn declare_outside(&mut self) -> Vec<Space> {
        let mut bindings = vec![];
        // wgpu takes SPIR-V's bindings to have no gaps.
        let first_binding = usize::from(self.dialect.immediates(self.kernel).is_none());
        for id in self.kernel.accessed() {
            let declared = self.memories[id];
            let memory = &self.kernel[id];
            let k = id.0;
            let element = declared.element();
            self.listing.locate(memory.position);
            match memory.space {
                Space::Buffer { .. } | Space::Page => {
                    bindings.push(memory.space.clone());
                    let access = if memory.is_read_only() { "read" } else { "read_write" };
                    let binding = format!("@group(0) @binding({})", first_binding + bindings.len() - 1);
                    put!(self, "{binding} var<storage, {access}> m{k}: array<{element}>;");
                }
                Space::Shared => put!(self, "var<workgroup> m{k}: {};", self.array_type(id)),
                Space::Private | Space::Table(_) => {}
            }
        }
        bindings
    }

    /// The type of a memory whose length is known.
    pub(super) fn array_type(&self, id: MemoryId) -> String {
        let declared = self.memories[id];
        format!("array<{}, {}>", declared.element(), declared.len(&self.kernel[id]))
    }

    /// Declares a function's local arrays, small tables and offsets into buffers.
    ///
    /// A small table is a local, since WGSL takes whatever is read from `var<private>` to vary by thread.
    pub(super) fn declare_inside(&mut self, memories: &[MemoryId]) {
        for &id in memories {
            let declared = self.memories[id];
            let memory = &self.kernel[id];
            let k = id.0;
            if self.lent.contains(&id) || matches!(declared.layout, CellLayout::Packed(_)) {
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
}
