//! Branches, loops and jumps.

use crate::scope::{Generator, Label};
use crate::types::{self, Int, Type, U8};

impl Generator {
    /// An expression of any type whose value comes out of some control flow.
    pub fn branching(&mut self, ty: &Type, depth: usize) -> String {
        let value = &mut |g: &mut Self| g.expr(ty, depth);
        match self.random.below(12) {
            0..=2 => format!("(if {} {{ {} }} else {{ {} }})", self.condition(), value(self), value(self)),
            3 | 4 => format!("({})", self.matching(value)),
            5 => self.scoped(|g| {
                let name = g.label(false, Some(ty));
                format!("({name}: {{\n{}{}{}\n}})", g.statement(depth), g.jump(), value(g))
            }),
            6 if self.scope.loop_depth < 2 => self.loop_with_value(ty, depth),
            7 => self.scoped(|g| format!("({{\n{}{}\n}})", g.statement(depth), value(g))),
            8 | 9 => self.unwrapping(ty, depth),
            _ => self.call_giving(ty, depth).unwrap_or_else(|| self.closure_call(ty, depth)),
        }
    }

    pub fn condition(&mut self) -> String {
        let depth = self.random.below(3);
        self.expr(&Type::Bool, depth)
    }

    fn unwrapping(&mut self, ty: &Type, depth: usize) -> String {
        if matches!(self.scope.result, Some(Type::Result(_))) {
            return format!("({}?)", self.expr(&Type::Result(Box::new(ty.clone())), depth.max(1)));
        }
        let option = self.expr(&ty.optional(), depth.max(1));
        match self.random.below(3) {
            _ if self.dares() => format!("{option}.unwrap()"),
            0 | 1 if matches!(self.scope.result, Some(Type::Option(_))) => format!("({option}?)"),
            0 => format!("{option}.map_or({}, {})", self.leaf(ty), self.closure(&[ty], ty, depth)),
            _ => format!("{option}.unwrap_or({})", self.leaf(ty)),
        }
    }

    /// `arm` writes what follows each pattern.
    pub fn matching(&mut self, arm: &mut dyn FnMut(&mut Self) -> String) -> String {
        let ty = match (Type::Int(self.some_int()), self.random.below(6)) {
            (int, 0) => int.optional(),
            (int, 1) => Type::Tuple(Box::new([int, Type::Bool])),
            (_, 2) => self.some_type(),
            (_, 3) => Type::Choice,
            (int, _) => int,
        };
        let mut text = format!("match {} {{\n", self.expr(&ty, 1));
        for _ in 0..1 + self.random.below(3) {
            text += &self.scoped(|g| {
                let mut pattern = g.pattern(&ty);
                if g.random.percent(30) {
                    pattern += &format!(" if {}", g.frozen(Self::condition));
                }
                format!("{pattern} => {},\n", arm(g))
            });
        }
        text + &format!("_ => {},\n}}", arm(self))
    }

    /// A pattern that can fail. It declares what it binds.
    pub fn pattern(&mut self, ty: &Type) -> String {
        let (name, fields) = types::variant(&mut self.random);
        let is_first_form = self.random.percent(50);
        let mut part = |ty: &Type| match self.random.below(5) {
            0 => "_".into(),
            1 | 2 => self.declare(ty.clone(), false),
            _ => self.pattern(ty),
        };
        match ty {
            Type::Option(inner) => format!("Some({})", part(inner)),
            Type::Result(inner) if is_first_form => format!("Ok({})", part(inner)),
            Type::Result(_) => format!("Err({})", part(&U8.into())),
            Type::Choice => {
                let fields = Vec::from_iter(fields.iter().map(|(field, ty)| (*field, part(ty))));
                types::written(name, &fields, is_first_form)
            }
            Type::Tuple(parts) => format!("({}, {})", part(&parts[0]), part(&parts[1])),
            Type::Array(element, _) => format!("[{}, .., {}]", part(element), part(element)),
            Type::Pair | Type::Nest => {
                let fields = ty.fields().into_iter().map(|(name, field)| format!("{name}: {}", part(&field)));
                format!("{ty} {{ {} }}", Vec::from_iter(fields).join(", "))
            }
            Type::Bool => self.random.percent(50).to_string(),
            &Type::Int(int) if self.random.percent(25) => {
                format!("{} @ ({})", self.declare(int, false), self.int_pattern(int))
            }
            &Type::Int(int) => self.int_pattern(int),
        }
    }

    pub fn int_pattern(&mut self, int: Int) -> String {
        let (a, b) = (self.number(int), self.number(int));
        match self.random.below(7) {
            0 => format!("{a}"),
            1 => format!("{a} | {}", self.int_pattern(int)),
            2 => format!("(..={a})"),
            3 => format!("({a}..)"),
            4 if a != b => format!("{}..{}", a.min(b), a.max(b)),
            _ => format!("{}..={}", a.min(b), a.max(b)),
        }
    }

    fn label(&mut self, is_loop: bool, value: Option<&Type>) -> String {
        let name = self.name("'l");
        self.scope.labels.push(Label { name: name.clone(), is_loop, value: value.cloned() });
        self.scope.loop_depth += usize::from(is_loop);
        name
    }

    /// A statement that leaves on some condition.
    pub fn jump(&mut self) -> String {
        self.exit().map_or(String::new(), |exit| format!("if {} {{ {exit}; }}\n", self.condition()))
    }

    /// A `break`, `continue` or `return`, if there is anywhere to go.
    pub fn exit(&mut self) -> Option<String> {
        if self.scope.labels.is_empty() || self.random.percent(12) {
            return self.scope.result.clone().map(|result| format!("return {}", self.expr(&result, 1)));
        }
        let Label { name, is_loop, value } = self.random.pick(&self.scope.labels);
        let innermost = is_loop && self.scope.labels.last().is_some_and(|last| last.name == name);
        let name = if innermost && self.random.percent(50) { String::new() } else { format!(" {name}") };
        Some(match value {
            _ if is_loop && self.random.percent(40) => format!("continue{name}"),
            Some(ty) => format!("break{name} {}", self.expr(&ty, 1)),
            None => format!("break{name}"),
        })
    }

    /// A statement that declares a loop's counter, and the counter, which nothing else may change.
    fn counter(&mut self) -> (String, String) {
        let (int, turns) = (self.some_int(), self.index(6));
        let counter = self.declare(int, false);
        (format!("let mut {counter} = ({turns}) as {int};\n"), counter)
    }

    fn loop_body(&mut self, depth: usize) -> String {
        let mut parts = [self.statements(depth), String::new()];
        if self.random.percent(50) {
            parts[1] = self.jump();
            parts[1] += &self.assignment(1);
        }
        parts.concat()
    }

    fn loop_with_value(&mut self, ty: &Type, depth: usize) -> String {
        self.scoped(|g| {
            let ((start, counter), last) = (g.counter(), g.leaf(ty));
            let (name, body) = (g.label(true, Some(ty)), g.loop_body(depth));
            format!("({{\n{start}{name}: loop {{\nif {counter} == 0 {{ break {last}; }}\n{counter} -= 1;\n{body}}}\n}})")
        })
    }

    pub fn looping(&mut self, depth: usize) -> String {
        self.scoped(|g| {
            let (start, head) = if g.random.percent(60) {
                let int = g.some_int();
                let chain = g.frozen(|g| g.chain(int, 0, true));
                (String::new(), format!("for {} in {chain} {{\n", g.declare(int, false)))
            } else {
                let (start, counter) = g.counter();
                let also = if g.random.percent(40) { g.frozen(Self::condition) } else { "true".into() };
                (start, format!("while {counter} > 0 && {also} {{\n{counter} -= 1;\n"))
            };
            let hint = g.random.pick(&["", "", "", "", "#[unroll(3)] ", "#[unroll(never)] "]);
            format!("{start}{hint}{}: {head}{}}}\n", g.label(true, None), g.loop_body(depth))
        })
    }
}
