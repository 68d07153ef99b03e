//! Whole functions, and calls of them.

use crate::scope::{Generator, Helper, Scope, Variable};
use crate::types::{Type, U32};

/// How many compound expressions and statements a function has. Most are small, since rustc's time
/// is what limits a run.
const FUEL: [usize; 10] = [4, 4, 4, 4, 5, 5, 5, 6, 8, 16];
const HELPER_FUEL: usize = 2;

/// The source of `case_{seed}` and its helpers.
pub fn case(seed: u64) -> String {
    let mut g = Generator::new(seed);
    let helpers = g.random.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 2]);
    let helpers: String = (0..helpers).map(|k| g.helper(format!("helper_{seed}_{k}"))).collect();
    indent(&(helpers + &g.entry(seed)))
}

impl Generator {
    fn entry(&mut self, seed: u64) -> String {
        self.scope = Scope { result: Some(U32.into()), ..Scope::default() };
        self.fuel = self.random.pick(&FUEL);
        let mut body = String::new();
        // Each takes one or two words, so some differ between threads and some do not.
        let third = self.random.pick(&[["t", "0"], ["x[3]", "u[1]"], ["u[1]", "u[0]"], ["t", "t"]]);
        for [low, high] in [["x[0]", "x[1]"], ["x[2]", "x[3]"], ["u[0]", "u[1]"], third] {
            let (int, mutable) = (self.some_int(), low == "x[0]" || self.random.percent(30));
            let bits = if int.bits == 64 { format!("join({low}, {high})") } else { low.into() };
            let name = self.declare(int, mutable);
            body += &format!("let {}{name} = {bits} as {int};\n", if mutable { "mut " } else { "" });
        }
        let ty = self.some_type();
        let value = self.leaf(&ty);
        body += &format!("let mut {} = {value};\n", self.declare(ty, true));
        if let Some(Helper { borrowed, .. }) = self.helpers.last().cloned() {
            let value = self.leaf(&borrowed);
            body += &format!("let mut {} = {value};\n", self.declare(borrowed, true));
            body += &self.call_statement().unwrap_or_default();
        }
        while self.fuel > 0 {
            body += &self.statement(3);
        }
        let changed = self.scope.variables.iter().filter(|variable| variable.mutable);
        let digests = changed.map(|Variable { place, ty, .. }| match ty {
            Type::Int(int) if int.bits < 64 => format!("{place} as u32"),
            _ => format!("{place}.digest()"),
        });
        let digest = digests.reduce(|all, next| format!("({all}) * 31 + {next}")).unwrap_or_default();
        format!("#[device]\nfn case_{seed}(t: u32, x: [u32; 4], u: [u32; 2]) -> u32 {{\n{body}{digest}\n}}\n")
    }

    fn helper(&mut self, name: String) -> String {
        let by_value = vec![self.some_int().into(), self.some_type()];
        let helper = Helper { name, by_value, borrowed: self.some_type(), result: self.some_type() };
        let Helper { name, by_value, borrowed, result } = &helper;
        (self.scope, self.fuel) = (Scope { result: Some(result.clone()), ..Scope::default() }, HELPER_FUEL);
        let parameters: String =
            by_value.iter().map(|ty| format!("mut {}: {ty}, ", self.declare(ty.clone(), true))).collect();
        self.scope.variables.push(Variable { place: "(*r)".into(), ty: borrowed.clone(), mutable: true });
        let body =
            format!("{}*r = {};\n{}", self.statements(2), self.expr(borrowed, 2), self.expr(result, 2));
        let hint = if self.random.percent(70) { "#[inline(never)]\n" } else { "" };
        let text = format!(
            "#[device]\n{hint}fn {name}({parameters}r: &mut {borrowed}) -> {result} {{\n{body}\n}}\n"
        );
        self.helpers.push(helper);
        text
    }

    fn call(&mut self, helper: &Helper, depth: usize) -> String {
        let arguments: String = helper.by_value.iter().map(|ty| self.expr(ty, depth) + ", ").collect();
        let place = self.place_of(&helper.borrowed, true);
        let place = place.unwrap_or_else(|| format!("{{ {} }}", self.leaf(&helper.borrowed)));
        format!("{}({arguments}&mut {place})", helper.name)
    }

    pub fn call_giving(&mut self, ty: &Type, depth: usize) -> Option<String> {
        let helper = self.helpers.iter().find(|helper| helper.result == *ty)?.clone();
        Some(self.call(&helper, depth))
    }

    pub fn call_statement(&mut self) -> Option<String> {
        let helper = self.helpers.last()?.clone();
        let call = self.call(&helper, 1);
        Some(format!("let mut {} = {call};\n", self.declare(helper.result, true)))
    }

    pub fn closure_call(&mut self, ty: &Type, depth: usize) -> String {
        let (name, parameter) = (self.name("c"), self.some_type());
        let (argument, closure) = (self.expr(&parameter, depth), self.closure(&[&parameter], ty, depth));
        format!("({{\nlet argument = {argument};\nlet {name} = {closure};\n{name}(argument)\n}})")
    }
}

pub fn indent(text: &str) -> String {
    let mut depth = 0;
    let indented = |line: &str| {
        let here = depth - usize::from(line.starts_with('}'));
        depth = depth + line.matches('{').count() - line.matches('}').count();
        format!("{}{line}\n", "    ".repeat(here))
    };
    text.lines().map(indented).collect()
}
