//! Statements. Each ends with a newline.

use crate::scope::Generator;
use crate::types::Type;

impl Generator {
    pub fn statements(&mut self, depth: usize) -> String {
        (0..1 + self.random.below(2)).map(|_| self.statement(depth)).collect()
    }

    fn block(&mut self, depth: usize) -> String {
        self.scoped(|g| format!("{{\n{}}}", g.statements(depth)))
    }

    pub fn statement(&mut self, depth: usize) -> String {
        if depth == 0 || !self.spend() {
            return self.assignment(1);
        }
        let depth = depth - 1;
        match self.random.below(24) {
            0 | 1 => self.binding(),
            2 | 3 => format!("if {} {}\n", self.condition(), self.block(depth)),
            4 | 5 => format!("if {} {} else {}\n", self.condition(), self.block(depth), self.block(depth)),
            6 => self.matching(&mut |g| g.block(depth / 2)) + "\n",
            7..=11 if self.scope.loop_depth < 2 => self.looping(depth),
            12 | 13 => self.jump(),
            14 => self.refutable(depth),
            15 => self.shuffle(),
            16 => self.changing_closure(),
            17 | 18 => self.call_statement().unwrap_or_else(|| self.assignment(2)),
            19 if self.dares() => format!("assert!({} || {});\n", self.condition(), self.condition()),
            _ => self.assignment(3),
        }
    }

    pub fn binding(&mut self) -> String {
        let ty = self.some_type();
        let value = self.expr(&ty, 2);
        format!("let mut {} = {value};\n", self.declare(ty, true))
    }

    pub fn assignment(&mut self, depth: usize) -> String {
        match self.place(true, &|_| true) {
            Some((place, Type::Int(int))) if self.random.percent(75) => {
                format!("{place} {};\n", self.operation(int, depth, "="))
            }
            Some((place, ty)) => format!("{place} = {};\n", self.expr(&ty, depth)),
            None => self.binding(),
        }
    }

    /// `if let` or `let else`.
    fn refutable(&mut self, depth: usize) -> String {
        let ty = self.some_type();
        let value = self.expr(&ty, 2);
        match self.exit() {
            Some(exit) if self.random.percent(40) => {
                format!("let ({}) = {value} else {{ {exit} }};\n", self.pattern(&ty))
            }
            _ => self.scoped(|g| format!("if let {} = {value} {}\n", g.pattern(&ty), g.block(depth))),
        }
    }

    /// Moves values about, which shows whether a copy is taken for the thing itself.
    fn shuffle(&mut self) -> String {
        let is_array = |ty: &Type| matches!(ty, Type::Array(..));
        let Some((place, ty)) = self.place(true, &is_array).or_else(|| self.place(true, &|_| true)) else {
            return self.binding();
        };
        match (&ty, self.random.below(9)) {
            (&Type::Array(_, len), 0) => self.frozen(|g| {
                format!("{{ let (a, b) = ({}, {}); {place}.swap(a, b); }}\n", g.index(len), g.index(len))
            }),
            (Type::Array(..), 1) => format!("{place}.reverse();\n"),
            (Type::Array(element, _), 2) => self.frozen(|g| {
                // The array is borrowed for the whole loop.
                g.scope.variables.retain(|variable| matches!(variable.ty, Type::Int(_)));
                let old = g.declare((**element).clone(), false);
                format!("for e in {place}.iter_mut() {{ let {old} = *e; *e = {}; }}\n", g.expr(element, 2))
            }),
            (&Type::Array(_, len), 4) => {
                let direction = self.random.pick(&["left", "right"]);
                self.frozen(|g| {
                    format!("{{ let by = {}; {place}.rotate_{direction}(by); }}\n", g.index(len + 1))
                })
            }
            (Type::Array(element, _), 5) if !element.holds(&|part| *part == Type::Nest) => {
                format!("{place}.sort();\n")
            }
            (Type::Array(element, _), 6) => self.chosen_write(element),
            (_, 3) => {
                let new = self.expr(&ty, 1);
                let old = self.declare(ty, true);
                format!("let mut {old} = {new};\nstd::mem::swap(&mut {old}, &mut {place});\n")
            }
            _ => {
                let other = self.place_of(&ty, true).expect("there is at least the first");
                format!("({place}, {other}) = ({other}, {});\n", self.expr(&ty, 1))
            }
        }
    }

    /// Writes through a reference whose target is chosen at run time.
    fn chosen_write(&mut self, ty: &Type) -> String {
        // An enum may hold an array, and a reference cannot choose between those.
        let ty =
            if ty.holds(&|part| matches!(part, Type::Array(..) | Type::Choice)) { &Type::Pair } else { ty };
        let (spare, value, condition) = (self.expr(ty, 1), self.expr(ty, 1), self.condition());
        let Some(place) = self.place_of(ty, true) else { return self.binding() };
        let other = self.declare(ty.clone(), true);
        format!(
            "let mut {other} = {spare};\n\
             {{ let new = {value}; *(if {condition} {{ &mut {other} }} else {{ &mut {place} }}) = new; }}\n"
        )
    }

    /// A closure that changes what it captures, called twice.
    fn changing_closure(&mut self) -> String {
        let int = self.some_int();
        let (first, second, name) = (self.int(int, 1), self.int(int, 1), self.name("c"));
        self.scoped(|g| {
            (g.scope.labels, g.scope.result) = (vec![], None);
            let (parameter, body) = (g.declare(int, false), g.block(1));
            format!(
                "{{\nlet both = ({first}, {second});\nlet mut {name} = |{parameter}: {int}| {body};\n\
                 {name}(both.0);\n{name}(both.1);\n}}\n"
            )
        })
    }
}
