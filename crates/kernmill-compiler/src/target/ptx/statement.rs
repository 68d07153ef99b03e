//! Statements, with structured control flow as labels and branches.

use super::PtxWriter;
use super::registers::{alias, typed};
use crate::ir::*;
use crate::target::put;

impl PtxWriter<'_> {
    pub(super) fn body(&mut self, body: &[Stmt]) {
        let outside = self.kept_addresses.len();
        body.iter().for_each(|stmt| self.stmt(stmt));
        self.kept_addresses.truncate(outside);
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let kernel = self.kernel;
        if let Some(position) = kernel.position_of(stmt) {
            self.locate(position);
        }
        match stmt {
            Stmt::Let(value) if alias(kernel[*value].op).is_some() => {}
            Stmt::Let(value) => put!(self, "{}", self.operation(*value)),
            Stmt::Get(value, _) if self.use_counts[value.index()] == 0 => {}
            Stmt::Get(value, var) => self.mov(kernel[*value].ty, &self.value(*value), &self.var(*var)),
            Stmt::Set(..) if self.in_place.has_done(stmt) => {}
            Stmt::Set(var, value) => self.mov(kernel[*value].ty, &self.var(*var), &self.value(*value)),
            Stmt::Load(values, access) => self.load(values, access),
            Stmt::Store(access, values) => self.store(access, values),
            Stmt::Atomic(previous, op, access, operand) => self.atomic(*previous, *op, access, *operand),
            Stmt::If(condition, then, otherwise) => self.branch(*condition, then, otherwise),
            Stmt::Block(_, body) => self.body(body),
            Stmt::Loop { label, body, unroll } => {
                self.loop_head(*label, *unroll);
                self.body(body);
                put!(self, "bra top{};", label.0);
            }
            Stmt::For(range) => self.counted_loop(range),
            Stmt::Break(label) => put!(self, "bra end{};", label.0),
            Stmt::Barrier(_) => put!(self, "bar.sync 0;"),
            Stmt::LoadUniform(value, access) => {
                self.load(&[*value], access);
                put!(self, "bar.sync 0;");
            }
            Stmt::Shuffle(result, value, lane) => {
                let [result, value, lane] = [*result, *value, *lane].map(|value| self.value(value));
                put!(self, "shfl.sync.idx.b32 {result}, {value}, {lane}, 31, 0xffffffff;");
            }
            Stmt::Ballot(words, vote) => {
                let [first, vote] = [words[0], *vote].map(|value| self.value(value));
                put!(self, "vote.sync.ballot.b32 {first}, {vote}, 0xffffffff;");
                words[1..].iter().for_each(|&word| self.mov(Ty::U32, &self.value(word), "0"));
            }
            Stmt::Inline(inline) => self.inline(inline),
            Stmt::Call(call) => self.call(call),
            // Functions are written before the entry point.
            Stmt::Define(_) | Stmt::Return(_) => {}
            Stmt::Check(..) | Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Reserve(..) | Stmt::Together(_) => {
                unreachable!("the passes remove these")
            }
        }
        if let Some(label) = stmt.label() {
            put!(self, "end{}:", label.0);
        }
    }

    fn branch(&mut self, condition: Value, then: &[Stmt], otherwise: &[Stmt]) {
        self.branches += 1;
        let number = self.branches;
        put!(self, "@!{} bra else{number};", self.value(condition));
        self.body(then);
        if !otherwise.is_empty() {
            put!(self, "bra join{number};");
        }
        put!(self, "else{number}:");
        self.body(otherwise);
        put!(self, "join{number}:");
    }

    fn loop_head(&mut self, label: Label, unroll: Unroll) {
        put!(self, "top{}:", label.0);
        if let Unroll::By(_) = unroll {
            put!(self, ".pragma \"nounroll\";");
        }
    }

    /// It tests once before the loop, and then at the bottom of each iteration.
    fn counted_loop(&mut self, range: &For) {
        let [index, start, end] = [range.index, range.start, range.end].map(|value| self.value(value));
        let ty = typed(self.kernel[range.index].ty);
        let label = range.label.0;
        let test = |comparison| format!("setp.{comparison}.{ty} %test, {index}, {end};");
        put!(self, "mov.{ty} {index}, {start}; {} @%test bra end{label};", test("ge"));
        self.loop_head(range.label, range.unroll);
        self.body(&range.body);
        put!(self, "add.{ty} {index}, {index}, 1; {} @%test bra top{label};", test("lt"));
    }
}
