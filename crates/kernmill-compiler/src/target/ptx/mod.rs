//! PTX, which the CUDA driver compiles. A module names the oldest version and target that have all that it uses.
//!
//! ```text
//! v0: Bool = Lt(i, n)                  setp.lt.u32 %p6, %r4, %r5;
//! if(v0)                               @!%p6 bra else1;
//!   v1: F32 = load m0 4(i, true)       mul.wide.s32 %far, %r4, 4; add.s64 %far, %far, %m0;
//!                                      ld.global.nc.u32 %r8, [%far];
//!   v2: F32 = Mul(v1, 2.0 F32)         mul.rn.f32 %r10, %r8, 0f40000000;
//!                                      else1:
//! ```
//!
//! Each value gets a virtual register of its own. The driver allocates the real ones, and predicates short branches.
//! Its time grows with each instruction, so a bit cast only reuses its operand's register, and most constants stand in
//! place. `registers.rs` lists the names that appear in the text.

mod expression;
mod functions;
mod in_place;
mod inline;
mod memory;
mod registers;
mod statement;

pub use expression::has_function;
use in_place::InPlace;

use super::{Listing, names, plain_name, put};
use crate::analysis::captures::{Captures, captures};
use crate::ir::*;
use crate::sorting::sort_by_key;

/// The most shared memory that a kernel can declare. Beyond it, the launch must ask for it all.
const MOST_STATIC_SHARED: u64 = 48 << 10;

/// The bytes of shared memory that each launch must ask for.
pub fn dynamic_shared(kernel: &Kernel) -> u64 {
    let bytes = kernel.bytes_in(&Space::Shared);
    if bytes > MOST_STATIC_SHARED { bytes } else { 0 }
}

/// The name under which the driver and its tools know the kernel.
pub fn entry_name(kernel: &Kernel) -> String {
    format!("k_{}", plain_name(kernel.name))
}

pub fn emit(kernel: &Kernel) -> Listing {
    let mut use_counts = kernel.use_counts();
    let mut writer = PtxWriter {
        kernel,
        in_place: InPlace::find(&kernel.body, &mut use_counts),
        use_counts,
        needs_register: registers::needed(kernel),
        kept_addresses: vec![],
        is_stepped_from: memory::stepped_from(kernel),
        captures: captures(kernel),
        function_names: names::function_names(kernel),
        listing: Listing::new(kernel.position),
        depth: 0,
        branches: 0,
        files: vec![],
        last_line: None,
    };
    writer.module();
    writer.listing
}

/// The line at which the driver's compiler, which is ptxas, found its first error.
pub fn rejected_line(log: &str) -> Option<usize> {
    let is_error = |line: &&str| line.contains("; error") || line.contains("; fatal");
    let (_, rest) = log.lines().find(is_error)?.split_once(", line ")?;
    rest.split_once(';')?.0.parse().ok()
}

struct PtxWriter<'a> {
    kernel: &'a Kernel,
    in_place: InPlace,
    /// How many instructions read each value.
    use_counts: Vec<u32>,
    /// For each value: whether some instruction needs it in a register.
    needs_register: Vec<bool>,
    /// Those of the enclosing bodies' accesses.
    kept_addresses: Vec<memory::KeptAddress>,
    /// For each value: whether some index is that value plus a step, and its own address has yet to be kept.
    is_stepped_from: Vec<bool>,
    captures: IdMap<FunctionId, Captures>,
    function_names: IdMap<FunctionId, String>,
    listing: Listing,
    /// How far lines are indented.
    depth: usize,
    /// How many branches have been given labels.
    branches: usize,
    /// The Rust files that have been named so far. PTX numbers them from 1.
    files: Vec<&'static str>,
    /// What the last `.loc` of this function said.
    last_line: Option<&'static Position>,
}

impl PtxWriter<'_> {
    fn module(&mut self) {
        let kernel = self.kernel;
        let architecture = inline::architecture(kernel);
        let [major, minor] = architecture.version;
        put!(self, ".version {major}.{minor}\n.target {}\n.address_size 64\n", architecture.target());
        // In dynamic shared memory, the most aligned come first and so need no padding.
        let mut memories = kernel.accessed();
        sort_by_key(&mut memories, |&memory| std::cmp::Reverse(kernel[memory].align));
        self.declare_outside(&memories);
        kernel.functions().into_iter().for_each(|function| self.function(function));
        self.entry_point(&memories);
        for (number, file) in (1..).zip(std::mem::take(&mut self.files)) {
            let file = file.replace('\\', "/").replace(|c: char| c == '"' || !(' '..='~').contains(&c), "_");
            put!(self, ".file {number} \"{file}\"");
        }
    }

    fn entry_point(&mut self, memories: &[MemoryId]) {
        let kernel = self.kernel;
        // A tensor map is read where it lies among the arguments.
        let align = if contains(&kernel.body, &inline::names_an_argument) { 64 } else { 8 };
        let bytes = 4 * kernel.argument_words;
        put!(self, ".visible .entry {}(.param .align {align} .b8 arguments[{bytes}])", entry_name(kernel));
        put!(self, ".reqntid {}", kernel.workgroup_threads());
        self.directives();
        put!(self, "{{");
        self.depth = 1;
        self.declare_registers(kernel.position);
        self.declare_inside(memories);
        kernel.value_ids().for_each(|value| self.load_global(value));
        self.zero_vars(&kernel.body);
        self.body(&kernel.body);
        put!(self, "ret;\n}}");
        self.depth = 0;
    }

    /// Has NVIDIA's tools put what follows on this line of Rust.
    fn locate(&mut self, position @ &Position { file, line, column }: &'static Position) {
        self.listing.locate(position);
        if self.last_line.replace(position).is_some_and(|last| last.line == line && last.file == file) {
            return;
        }
        let index = self.files.iter().position(|known| *known == file).unwrap_or_else(|| {
            self.files.push(file);
            self.files.len() - 1
        });
        put!(self, ".loc {} {line} {column}", index + 1);
    }
}
