//! Statements, and the flags by which a break leaves several at once.

use super::{WgslWriter, expression, trust};
use crate::ir::*;
use crate::sorting::sort_and_dedup;
use crate::target::put;

/// A loop or a block that is being written.
pub struct Breakable {
    label: Label,
    /// The labels further out that something within it breaks to.
    outer_targets: Vec<Label>,
}

impl WgslWriter<'_> {
    pub(super) fn stmt(&mut self, stmt: &Stmt) {
        if let Some(position) = self.kernel.position_of(stmt) {
            self.listing.locate(position);
        }
        self.orders_buffers |= self.revisits_a_buffer && trust::visits_a_buffer(self.kernel, stmt);
        match stmt {
            Stmt::Let(value) => self.compute(*value),
            Stmt::Get(value, var) => put!(self, "let {} = {};", self.value(*value), self.var(*var)),
            Stmt::Set(var, value) => match self.matrix_type(self.roles.of_var(*var)) {
                Some(ty) => put!(self, "{} = {};", self.var(*var), self.matrix(*value, &ty)),
                None => put!(self, "{} = {};", self.var(*var), self.value(*value)),
            },
            Stmt::Load(values, access) => self.load(values, access),
            Stmt::Store(access, values) => self.store(access, values),
            Stmt::Atomic(previous, op, access, operand) => self.atomic(*previous, *op, access, *operand),
            Stmt::If(condition, then, otherwise) => self.branch(*condition, then, otherwise),
            // WGSL has no labelled blocks, but a `break` leaves a `switch`.
            Stmt::Block(label, body) => self.breakable(*label, "switch 0 { default {", body, "} }"),
            // WGSL rejects a loop that has no way out.
            Stmt::Loop { label, body, .. } if !breaks_to(body, *label) => {
                self.breakable(*label, "while (zero == 0u) {", body, "}")
            }
            Stmt::Loop { label, body, .. } => self.breakable(*label, "loop {", body, "}"),
            Stmt::For(range) => self.counted_loop(range),
            Stmt::Break(label) => {
                if self.passes_innermost(*label) {
                    put!(self, "left{} = true;", label.0);
                }
                put!(self, "break;");
            }
            Stmt::Barrier(_) if self.orders_buffers => put!(self, "storageBarrier(); workgroupBarrier();"),
            Stmt::Barrier(_) => put!(self, "workgroupBarrier();"),
            Stmt::LoadUniform(result, access) => {
                let [result, at] = [*result, access.at].map(|value| self.value(value));
                put!(self, "let {result} = workgroupUniformLoad(&m{}[{at}]);", access.memory.0);
            }
            Stmt::Shuffle(result, value, lane) => {
                let [result, value, lane] = [*result, *value, *lane].map(|value| self.value(value));
                put!(self, "let {result} = subgroupShuffle({value}, {lane});");
            }
            Stmt::Ballot(words, vote) => self.ballot(words, *vote),
            Stmt::Inline(inline) => self.inline(inline),
            Stmt::Call(call) => self.call(call),
            // Functions are written before the entry point.
            Stmt::Define(_) | Stmt::Return(_) => {}
            Stmt::Check(..) | Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Reserve(..) | Stmt::Together(_) => {
                unreachable!("the passes remove these")
            }
        }
    }

    fn compute(&mut self, value: Value) {
        if let Some(ty) = self.matrix_type(self.roles.of_value(value)) {
            return self.select_matrix(value, &ty);
        }
        let mut text = self.operation(value);
        if self.fenced[value.index()] {
            text = expression::opaque(self.kernel[value].ty, &text);
        }
        put!(self, "let {} = {text};", self.value(value));
    }

    fn ballot(&mut self, words: &[Value; 4], vote: Value) {
        let votes = format!("votes{}", words[0].0);
        put!(self, "let {votes} = subgroupBallot({});", self.value(vote));
        for (k, &word) in words.iter().enumerate() {
            put!(self, "let {} = {votes}[{k}];", self.value(word));
        }
    }

    fn indented(&mut self, body: &[Stmt]) {
        self.depth += 1;
        body.iter().for_each(|stmt| self.stmt(stmt));
        self.depth -= 1;
    }

    fn branch(&mut self, condition: Value, then: &[Stmt], otherwise: &[Stmt]) {
        put!(self, "if ({}) {{", self.value(condition));
        self.indented(then);
        if !otherwise.is_empty() {
            put!(self, "}} else {{");
            self.indented(otherwise);
        }
        put!(self, "}}");
    }

    fn counted_loop(&mut self, range: &For) {
        let [index, start, end] = [range.index, range.start, range.end].map(|value| self.value(value));
        let one = expression::literal(self.kernel[range.index].ty, 1);
        let head = format!("for (var {index} = {start}; {index} < {end}; {index} += {one}) {{");
        self.breakable(range.label, &head, &range.body, "}");
    }

    /// WGSL breaks only out of the innermost statement. So a break that goes further sets its target's flag, and each
    /// statement on the way is followed by a test of that flag.
    fn breakable(&mut self, label: Label, head: &str, body: &[Stmt], tail: &str) {
        let breaks_from_within =
            |stmt: &Stmt| stmt.label().is_some() && stmt.bodies().any(|inner| breaks_to(inner, label));
        if contains(body, &breaks_from_within) {
            put!(self, "var left{} = false;", label.0);
        }
        self.open.push(Breakable { label, outer_targets: vec![] });
        put!(self, "{head}");
        self.indented(body);
        put!(self, "{tail}");
        let mut targets = self.open.pop().map_or(vec![], |closed| closed.outer_targets);
        sort_and_dedup(&mut targets);
        for target in targets {
            put!(self, "if (left{}) {{ break; }}", target.0);
            self.passes_innermost(target);
        }
    }

    /// Notes a break to `target`, and says whether that lies beyond the innermost open statement.
    fn passes_innermost(&mut self, target: Label) -> bool {
        let Some(innermost) = self.open.last_mut().filter(|open| open.label != target) else { return false };
        innermost.outer_targets.push(target);
        true
    }
}
