//! WGSL that both naga and the browsers accept.
//!
//! Binding 0 is the block of arguments. The memories in [`Shader::bindings`] follow from 1, each
//! bound whole: a range's offset in bytes travels as its address. Large constant [`Tables`] are group 1.

mod cooperative;
mod entry;
mod expression;
mod fences;
mod functions;
mod memory;
mod tables;
mod trust;

pub use cooperative::roles;
pub use expression::has_function;
use memory::Declared;
use rustc_hash::FxHashMap;
pub use tables::Tables;

use super::{Listing, names, plain_name, put};
use crate::analysis::captures::{Captures, captures};
use crate::analysis::needs::{Need, needs};
use crate::ir::*;
use crate::sorting::sort;
use crate::target::Program;

pub const ENTRY_POINT: &str = "main";

pub struct Shader {
    pub listing: Listing,
    /// Buffers, and perhaps the page.
    pub bindings: Vec<Space>,
    pub tables: Tables,
    /// Every loop is known to end, so wgpu need not bound them.
    pub loops_end: bool,
    /// No index comes from memory that may change, so our own checks are enough.
    pub indices_hold: bool,
}

/// Who will compile the shader.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Browsers require `enable subgroups;`, and naga rejects it.
    pub for_browser: bool,
    pub has_int64: bool,
    /// The driver will be told by other means to round each operation, and to respect NaN and the sign of zero.
    pub has_strict_floats: bool,
    /// The most storage buffers that a shader may have.
    pub storage_bindings: usize,
    /// The most bytes of one uniform, as a multiple of 256.
    pub uniform_bytes: usize,
}

impl Dialect {
    /// What every browser takes.
    pub const PORTABLE: Self = Self {
        for_browser: true,
        has_int64: false,
        has_strict_floats: false,
        storage_bindings: 8,
        uniform_bytes: 64 << 10,
    };
}

pub fn emit(program: &Program, dialect: Dialect) -> Shader {
    let kernel = &program.kernel;
    let tables = Tables::of(kernel, dialect);
    let declared = |memory| (memory, Declared::of(program, memory, &tables));
    let mut writer = Writer {
        kernel,
        memories: kernel.accessed().into_iter().map(declared).collect(),
        tables,
        lent: entry::lent_arrays(kernel),
        lent_vars: vec![],
        inputs: vec![],
        captures: captures(kernel),
        function_names: names::function_names(kernel),
        roles: roles(kernel).unwrap_or_default(),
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
    sort(&mut writer.helpers);
    writer.helpers.dedup();
    let Writer { mut listing, helpers, tables, .. } = writer;
    listing.locate(kernel.position);
    listing.text.extend(helpers.into_iter().flat_map(|helper| ["\n", helper, "\n"]));
    let loops_end = !contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Loop(..)));
    Shader { listing, bindings, tables, loops_end, indices_hold: trust::indices_hold(kernel) }
}

struct Writer<'a> {
    kernel: &'a Kernel,
    memories: FxHashMap<MemoryId, Declared>,
    tables: Tables,
    /// The local arrays that are reached through pointers.
    lent: Vec<MemoryId>,
    /// The same for variables.
    lent_vars: Vec<Var>,
    inputs: Vec<entry::Input>,
    captures: FxHashMap<FunctionId, Captures>,
    function_names: FxHashMap<FunctionId, String>,
    roles: cooperative::Roles,
    revisits_a_buffer: bool,
    /// Barriers from here on must order buffers too, which costs a second one.
    orders_buffers: bool,
    dialect: Dialect,
    fenced: Vec<bool>,
    helpers: Vec<&'static str>,
    /// The enclosing loops and blocks, each with the outer ones that something in it breaks to.
    open: Vec<(Label, Vec<Label>)>,
    listing: Listing,
    depth: usize,
}

impl Writer<'_> {
    fn module(&mut self) -> Vec<Space> {
        let kernel = self.kernel;
        let has = |need| needs(kernel).iter().any(|(known, _)| *known == need);
        put!(self, "// {}", plain_name(kernel.name));
        if has(Need::F64) {
            put!(self, "enable wgpu_f64;");
        }
        if has(Need::Subgroups) && self.dialect.for_browser {
            put!(self, "enable subgroups;");
        }
        if has(Need::Cooperative) {
            // naga takes every variable to differ between threads, and we have checked for ourselves.
            put!(
                self,
                "enable f16;\nenable wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);"
            );
        }
        put!(
            self,
            "@group(0) @binding(0) var<uniform> arguments: array<vec4<u32>, {}>;",
            kernel.argument_words.div_ceil(4)
        );
        let bindings = self.declare_outside();
        self.declare_tables();
        self.inputs = entry::inputs(kernel, has(Need::Subgroups));
        kernel.functions().into_iter().for_each(|function| self.function(function));
        self.listing.locate(kernel.position);
        self.entry_point();
        bindings
    }

    fn nested(&mut self, head: &str, body: &[Stmt], tail: &str) {
        put!(self, "{head}");
        self.depth += 1;
        body.iter().for_each(|stmt| self.stmt(stmt));
        self.depth -= 1;
        if !tail.is_empty() {
            put!(self, "{tail}");
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if let Some(position) = self.kernel.position_of(stmt) {
            self.listing.locate(position);
        }
        self.orders_buffers |= self.revisits_a_buffer && trust::visits_a_buffer(self.kernel, stmt);
        match stmt {
            Stmt::Let(value) if let Some(ty) = self.matrix_type(value.index()) => {
                self.select_matrix(*value, &ty)
            }
            Stmt::Set(var, value)
                if let Some(ty) = self.matrix_type(self.kernel.values.len() + var.index()) =>
            {
                put!(self, "{} = {};", self.var(*var), self.matrix(*value, &ty));
            }
            Stmt::Let(value) => {
                let mut text = self.operation(*value);
                if self.fenced[value.index()] {
                    text = expression::opaque(self.kernel[*value].ty, &text);
                }
                put!(self, "let {} = {text};", self.value(*value));
            }
            Stmt::Get(value, var) => put!(self, "let {} = {};", self.value(*value), self.var(*var)),
            Stmt::Set(var, value) => put!(self, "{} = {};", self.var(*var), self.value(*value)),
            Stmt::Load(values, access) => self.load(values, access),
            Stmt::Store(access, values) => self.store(access, values),
            Stmt::Atomic(previous, op, access, operand) => self.atomic(*previous, *op, access, *operand),
            Stmt::LoadUniform(value, access) => {
                put!(
                    self,
                    "let {} = workgroupUniformLoad(&m{}[{}]);",
                    self.value(*value),
                    access.memory.0,
                    self.value(access.at)
                );
            }
            Stmt::If(condition, then, otherwise) => {
                self.nested(
                    &format!("if ({}) {{", self.value(*condition)),
                    then,
                    if otherwise.is_empty() { "}" } else { "" },
                );
                if !otherwise.is_empty() {
                    self.nested("} else {", otherwise, "}");
                }
            }
            Stmt::Block(label, body) => self.breakable(*label, "switch 0 { default {", body, "} }"),
            // WGSL rejects a loop that has no way out.
            Stmt::Loop(label, body, _) if !breaks_to(body, *label) => {
                self.breakable(*label, "while (zero == 0u) {", body, "}")
            }
            Stmt::Loop(label, body, _) => self.breakable(*label, "loop {", body, "}"),
            Stmt::For(range) => {
                let (k, start, end) =
                    (self.value(range.index), self.value(range.start), self.value(range.end));
                let one = expression::literal(self.kernel[range.index].ty, 1);
                self.breakable(
                    range.label,
                    &format!("for (var {k} = {start}; {k} < {end}; {k} += {one}) {{"),
                    &range.body,
                    "}",
                );
            }
            Stmt::Break(label) => {
                if let Some((_, passing)) = self.open.last_mut().filter(|(innermost, _)| innermost != label) {
                    passing.push(*label);
                    put!(self, "left{} = true;", label.0);
                }
                put!(self, "break;");
            }
            Stmt::Barrier(_) if self.orders_buffers => put!(self, "storageBarrier(); workgroupBarrier();"),
            Stmt::Barrier(_) => put!(self, "workgroupBarrier();"),
            Stmt::Shuffle(result, value, lane) => {
                put!(
                    self,
                    "let {} = subgroupShuffle({}, {});",
                    self.value(*result),
                    self.value(*value),
                    self.value(*lane)
                );
            }
            Stmt::Ballot(words, vote) => {
                put!(self, "let votes{} = subgroupBallot({});", words[0].0, self.value(*vote));
                words.iter().enumerate().for_each(|(k, word)| {
                    put!(self, "let {} = votes{}[{k}];", self.value(*word), words[0].0)
                });
            }
            Stmt::Inline(inline) => self.inline(inline),
            Stmt::Call(call) => self.call(call),
            Stmt::Define(_) | Stmt::Return(_) => {}
            Stmt::Check(..) | Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Reserve(..) | Stmt::Together(_) => {
                unreachable!("the passes remove {stmt:?}")
            }
        }
    }

    /// WGSL breaks only out of the innermost statement, so a longer way goes by a flag.
    fn breakable(&mut self, label: Label, head: &str, body: &[Stmt], tail: &str) {
        let from_afar =
            |stmt: &Stmt| stmt.label().is_some() && stmt.bodies().any(|inner| breaks_to(inner, label));
        if contains(body, &from_afar) {
            put!(self, "var left{} = false;", label.0);
        }
        self.open.push((label, vec![]));
        self.nested(head, body, tail);
        let mut targets = self.open.pop().map_or(vec![], |(_, passing)| passing);
        sort(&mut targets);
        targets.dedup();
        for target in targets {
            put!(self, "if (left{}) {{ break; }}", target.0);
            if let Some((_, passing)) = self.open.last_mut().filter(|(innermost, _)| *innermost != target) {
                passing.push(target);
            }
        }
    }
}
