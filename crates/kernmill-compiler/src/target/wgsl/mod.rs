//! WGSL that both naga and the browsers accept.
//!
//! ```text
//! v0: Bool = Lt(i, word6 U32)          let v6 = v4 < arguments.v1.z;
//! if(v0)                               if (v6) {
//!   v1: F32 = load m0 4(i, true)         let v8 = m0[(offset0 / 4u + v4)];
//!   v2: F32 = Mul(v1, 2.0 F32)           let v10 = bitcast<f32>(bitcast<u32>(v8 * f32(2.0)) ^ u32(zero));
//!                                      }
//! ```
//!
//! Every function has a `zero`, which is read from the arguments so that no compiler knows its value. An XOR with it
//! hides a value from the driver's optimiser: here it keeps the product from being fused into a later sum.
//!
//! Binding 0 is the block of arguments. The memories in [`Shader::bindings`] follow from 1. Each is bound whole, and a
//! slice's offset in bytes travels in place of its address. Large constant [`Tables`] are in group 1.

mod cooperative;
mod declarations;
mod entry;
mod expression;
mod fences;
mod functions;
mod helpers;
mod memory;
mod statement;
mod tables;
mod trust;

pub use cooperative::validate_matrices;
use declarations::{CellLayout, Declared};
pub use expression::has_function;
pub use tables::Tables;

use super::{Listing, names, plain_name, put};
use crate::analysis::captures::{Captures, captures};
use crate::analysis::needs::{Need, needs};
use crate::ir::*;
use crate::sorting::sort_and_dedup;
use crate::target::Program;

pub const ENTRY_POINT: &str = "main";

pub struct Shader {
    pub listing: Listing,
    /// What to bind after the arguments: buffers, and perhaps the page.
    pub bindings: Vec<Space>,
    /// The bytes of the arguments if they are immediates (push constants). Otherwise they are the uniform at binding 0.
    pub immediate_bytes: Option<usize>,
    pub tables: Tables,
    /// Every loop is known to end, so wgpu need not bound them.
    pub loops_end: bool,
    /// No index comes from memory that may change, so our own checks are enough and wgpu need not add its own.
    pub indices_hold: bool,
}

/// Who will compile the shader.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Browsers require `enable subgroups;`, and naga rejects it.
    pub for_browser: bool,
    pub has_int64: bool,
    /// A buffer may be an array of `u16`.
    pub has_int16: bool,
    /// The driver will be told by other means to round each operation, to respect NaN and the sign of zero, and to
    /// pass over a NaN in `min` and `max`.
    pub has_strict_floats: bool,
    /// The most storage buffers that a shader may have.
    pub storage_bindings: usize,
    /// The most bytes of one uniform, as a multiple of 256.
    pub uniform_bytes: usize,
    /// The most bytes of arguments that can be immediates.
    pub immediate_bytes: usize,
}

impl Dialect {
    /// What every browser takes.
    pub const PORTABLE: Self = Self {
        for_browser: true,
        has_int64: false,
        has_int16: false,
        has_strict_floats: false,
        storage_bindings: 8,
        uniform_bytes: 64 << 10,
        immediate_bytes: 0,
    };

    /// The size of a kernel's arguments, if they can be immediates.
    fn immediates(self, kernel: &Kernel) -> Option<usize> {
        Some((4 * kernel.argument_words).next_multiple_of(16)).filter(|&bytes| bytes <= self.immediate_bytes)
    }
}

pub fn emit(program: &Program, dialect: Dialect) -> Shader {
    let kernel = &program.kernel;
    let tables = Tables::of(kernel, dialect);
    let declared = |memory| (memory, Declared::of(program, memory, &tables, dialect));
    let mut writer = WgslWriter {
        kernel,
        memories: kernel.accessed().into_iter().map(declared).collect(),
        tables,
        lent: entry::lent_arrays(kernel),
        lent_vars: vec![],
        inputs: vec![],
        captures: captures(kernel),
        function_names: names::function_names(kernel),
        roles: cooperative::Roles::of(kernel),
        revisits_a_buffer: trust::revisits_a_buffer(kernel),
        orders_buffers: false,
        dialect,
        fenced: if dialect.has_strict_floats {
            fences::between_conversions(kernel)
        } else {
            fences::find(kernel)
        },
        helpers: vec![],
        open: vec![],
        listing: Listing::new(kernel.position),
        depth: 0,
    };
    let bindings = writer.module();
    sort_and_dedup(&mut writer.helpers);
    let WgslWriter { mut listing, helpers, tables, .. } = writer;
    listing.locate(kernel.position);
    listing.text.extend(helpers.into_iter().flat_map(|helper| ["\n", helper, "\n"]));
    let loops_end = !contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Loop { .. }));
    Shader {
        listing,
        bindings,
        immediate_bytes: dialect.immediates(kernel),
        tables,
        loops_end,
        indices_hold: trust::indices_hold(kernel),
    }
}

struct WgslWriter<'a> {
    kernel: &'a Kernel,
    memories: IdMap<MemoryId, Declared>,
    tables: Tables,
    /// The local arrays that are reached through pointers.
    lent: Vec<MemoryId>,
    /// The same for variables.
    lent_vars: Vec<Var>,
    /// The built-ins that the entry point takes, and passes to every function.
    inputs: Vec<entry::BuiltinInput>,
    captures: IdMap<FunctionId, Captures>,
    function_names: IdMap<FunctionId, String>,
    roles: cooperative::Roles,
    /// A writable buffer may be accessed on both sides of a barrier.
    revisits_a_buffer: bool,
    /// Barriers from here on must order buffers too, which costs a second one.
    orders_buffers: bool,
    dialect: Dialect,
    /// For each value: whether it needs a [fence](fences).
    fenced: Vec<bool>,
    /// The text of the functions that the code so far calls.
    helpers: Vec<&'static str>,
    /// The enclosing loops and blocks, outermost first.
    open: Vec<statement::Breakable>,
    listing: Listing,
    /// How far lines are indented.
    depth: usize,
}

impl WgslWriter<'_> {
    /// Returns what is bound.
    fn module(&mut self) -> Vec<Space> {
        let kernel = self.kernel;
        let needs = needs(kernel);
        let has = |need| needs.iter().any(|(known, _)| *known == need);
        put!(self, "// {}", plain_name(kernel.name));
        if has(Need::F64) {
            put!(self, "enable wgpu_f64;");
        }
        if has(Need::Subgroups) && self.dialect.for_browser {
            put!(self, "enable subgroups;");
        }
        let converts_f16 = kernel.mentions(|def| matches!(def.op, Op::Math(Math::FromF16 | Math::ToF16, ..)));
        if kernel.accessed().into_iter().any(|memory| self.memories[memory].layout == CellLayout::Shorts) {
            put!(self, "enable wgpu_int16;");
        }
        if converts_f16 || has(Need::Cooperative) {
            put!(self, "enable f16;");
        }
        if has(Need::Cooperative) {
            put!(self, "enable wgpu_cooperative_matrix;");
            // naga takes every variable to differ between threads, and we have checked for ourselves.
            put!(self, "diagnostic(off, derivative_uniformity);");
        }
        self.declare_arguments();
        let bindings = self.declare_outside();
        self.declare_tables();
        self.inputs = entry::inputs(kernel, has(Need::Subgroups));
        kernel.functions().into_iter().for_each(|function| self.function(function));
        self.listing.locate(kernel.position);
        self.entry_point();
        bindings
    }
}
