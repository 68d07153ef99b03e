//! A kernel as text, for people and tests.

use std::fmt::{self, Display, Formatter};

use super::*;

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "kernel {} {:?}", self.name, self.workgroup)?;
        for memory in self.accessed() {
            let Memory { space, bytes, .. } = &self[memory];
            match space {
                Space::Buffer { binding, .. } => writeln!(f, "  m{}: buffer {binding}", memory.0)?,
                Space::Table(_) => writeln!(f, "  m{}: Table of {bytes} bytes", memory.0)?,
                _ => writeln!(f, "  m{}: {space:?} of {bytes} bytes", memory.0)?,
            }
        }
        self.print(f, &self.body, 1)
    }
}

impl Kernel {
    fn operand(&self, value: Value) -> String {
        match (self[value].op, self[value].ty) {
            (Op::Const(bits), Ty::Bool) => (bits == 1).to_string(),
            (Op::Const(bits), Ty::F32) => format!("{:?}", f32::from_bits(bits as u32)),
            (Op::Const(bits), Ty::F64) => format!("{:?}", f64::from_bits(bits)),
            (Op::Const(bits), ty) => ty.integer(bits).to_string(),
            (Op::Param(word), _) => format!("word{word}"),
            (Op::Builtin(builtin), _) => format!("{builtin:?}"),
            _ => format!("v{}", value.0),
        }
    }

    fn print(&self, f: &mut Formatter<'_>, body: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in body {
            let results: Vec<_> =
                stmt.results().iter().map(|v| format!("v{}: {:?}", v.0, self[*v].ty)).collect();
            let results = if results.is_empty() { String::new() } else { results.join(", ") + " = " };
            let memory = stmt.access().map_or(String::new(), |access| format!(" m{}", access.memory.0));
            let operands: Vec<_> = self.uses(stmt).iter().map(|&value| self.operand(value)).collect();
            writeln!(f, "{indent}{results}{}{memory}({})", self.mnemonic(stmt), operands.join(", "))?;
            for (k, inner) in stmt.bodies().enumerate().filter(|(_, inner)| !inner.is_empty()) {
                if k == 1 {
                    writeln!(f, "{indent}else")?;
                }
                self.print(f, inner, depth + 1)?;
            }
        }
        Ok(())
    }

    fn mnemonic(&self, stmt: &Stmt) -> String {
        match stmt {
            Stmt::Let(value) => match self[*value].op {
                Op::Unary(op, _) => format!("{op:?}"),
                Op::Binary(op, ..) => format!("{op:?}"),
                Op::Math(function, ..) => format!("{function:?}"),
                Op::Fma(..) => "Fma".into(),
                _ => "Select".into(),
            },
            Stmt::Get(_, var) => format!("get x{}", var.0),
            Stmt::Set(var, _) => format!("set x{}", var.0),
            Stmt::Load(..) => "load".into(),
            Stmt::Store(..) => "store".into(),
            Stmt::Atomic(_, op, ..) => format!("atomic {op:?}"),
            Stmt::If(..) => "if".into(),
            Stmt::Block(label, _) => format!("block 'l{}", label.0),
            Stmt::Loop(label, ..) => format!("loop 'l{}", label.0),
            Stmt::For(range) => format!("for 'l{}", range.label.0),
            Stmt::Break(label) => format!("break 'l{}", label.0),
            Stmt::Barrier(_) => "barrier".into(),
            Stmt::LoadUniform(..) => "load uniform".into(),
            Stmt::Shuffle(..) => "shuffle".into(),
            Stmt::Ballot(..) => "ballot".into(),
            Stmt::Check(_, report, _) => format!("check {:?}", self.reports[report.index()].title),
            Stmt::Together(_) => "together".into(),
            Stmt::Inline(inline) => format!("inline {:?}", inline.kind),
            Stmt::Faulted(_) => "faulted".into(),
            Stmt::Print(..) => "print".into(),
            Stmt::Reserve(memory, ..) => format!("reserve m{}", memory.0),
        }
    }
}
