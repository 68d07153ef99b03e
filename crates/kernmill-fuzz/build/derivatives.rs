//! Random kernels of `f64`s, for comparing their derivatives.
//!
//! Every value stays of about unit size, and every kernel is free of races, so that central differences can judge it too.

use kernmill_testkit::Random;

const PRELUDE: &str = "\
let i = thread::index();
let (mut a, mut b, mut c) = (x[i], w[i % w.len()], 0.25f64);
let mut local = [0.5f64; 5];
let mut k = i;
let mut marks = [0u32; 3];
";

/// The kernel's text, and whether its threads cooperate.
pub fn case(seed: u64) -> (String, bool) {
    let mut writer = Writer { random: Random(seed), names: 0, loops: vec![], cooperates: seed % 2 == 1 };
    let body = writer.block(3, writer.cooperates, 5);
    let (attribute, shared) = match writer.cooperates {
        true => (
            "#[kernel(workgroup = 32)]",
            "let t = workgroup::thread_index();\nlet tile = workgroup::shared::<[f64; 32]>();\n",
        ),
        false => ("#[kernel]", ""),
    };
    // Each shared array has to be declared outside all loops.
    let arrays: String = (0..writer.names)
        .map(|name| {
            let declared = |prefix: &str, ty: &str| match body.contains(&format!("{prefix}{name}[")) {
                true => format!("let {prefix}{name} = workgroup::shared::<[{ty}; 32]>();\n"),
                false => String::new(),
            };
            declared("own", "f64") + &declared("bins", "Atomic<f64>")
        })
        .collect();
    let source = format!(
        "{attribute}\nfn derived_{seed}(x: &[f64], w: &[f64], next: &[u32], n: usize, state: &mut [f64], total: &[Atomic<f64>]) {{\n\
         {PRELUDE}{shared}{arrays}{body}state[i] += a + b * c + local[k % 5];\n}}\n"
    );
    (crate::functions::indent(&source), writer.cooperates)
}

struct Writer {
    random: Random,
    names: usize,
    /// The enclosing loops, outermost first.
    loops: Vec<EnclosingLoop>,
    cooperates: bool,
}

struct EnclosingLoop {
    name: usize,
    /// Threads must leave it together.
    is_uniform: bool,
}

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        self.random.below(count)
    }

    fn one_of<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        self.random.pick(choices)
    }

    fn name(&mut self) -> usize {
        self.names += 1;
        self.names - 1
    }

    fn variable(&mut self) -> &'static str {
        self.one_of(&["a", "b", "c"])
    }

    /// The counter of some enclosing loop, or a small constant.
    fn counter(&mut self) -> String {
        let choice = self.below(self.loops.len() * 2 + 1) / 2;
        self.loops
            .get(choice)
            .map_or_else(|| format!("{}usize", self.random.bits() % 4), |own| format!("j{}", own.name))
    }

    fn index(&mut self, len: &str) -> String {
        let counter = self.counter();
        let index = match self.below(6) {
            0 => "i".into(),
            1 => "k".into(),
            2 => format!("i / 4 + {counter}"),
            3 => format!("i * 3 + {counter}"),
            4 => format!("next[(i + {counter}) % next.len()] as usize"),
            _ => counter,
        };
        format!("({index}) % {len}")
    }

    fn float(&mut self, depth: usize) -> String {
        if depth == 0 {
            return match self.below(9) {
                0 | 1 => format!("x[{}]", self.index("x.len()")),
                2 => format!("w[{}]", self.index("w.len()")),
                3 => format!("local[{}]", self.index("5")),
                4 => self.one_of(&["state[i]", "0.75f64", "x[i]"]).into(),
                _ => self.variable().into(),
            };
        }
        let [first, second] = [(); 2].map(|()| {
            let depth = self.below(depth);
            self.float(depth)
        });
        match self.below(12) {
            0 | 1 => format!("({first} * {second})"),
            2 => format!("({first} + {second})"),
            3 => format!("({first} - {second})"),
            4 => format!("({first} / (1.0 + {second}.powi(2)))"),
            5 => format!("{first}.mul_add({second}, {})", self.variable()),
            6 => format!("({first} * 1.25).{}({second})", self.one_of(&["min", "max"])),
            7 => format!("(if {} {{ {first} }} else {{ -{second} }})", self.condition()),
            8 => format!("({first}.abs() + 0.5).sqrt()"),
            9 => format!("if_positive({first}).map_or({second}, |own| own * own)"),
            10 => format!("turned({first}, {second}).{}", self.below(2)),
            _ => format!("squashed({first})"),
        }
    }

    fn term(&mut self) -> String {
        format!("squashed({})", self.float(2))
    }

    fn condition(&mut self) -> String {
        match self.below(3) {
            0 => format!("{} == 0", self.index("3")),
            _ => format!("{} < 0.{}1", self.float(0), self.below(8)),
        }
    }

    /// `is_together` says that the whole workgroup runs it.
    fn block(&mut self, depth: usize, is_together: bool, most: usize) -> String {
        (0..=self.below(most)).map(|_| self.statement(depth, is_together) + "\n").collect()
    }

    fn statement(&mut self, depth: usize, is_together: bool) -> String {
        match self.below(18) {
            16 | 17 if depth > 0 => self.scope(depth, is_together),
            0..4 if depth > 0 => self.repeat(depth, is_together),
            4 | 5 if depth > 0 => {
                let is_uniform = is_together && self.below(2) == 0;
                let condition = match is_uniform {
                    true => format!("(workgroup::index() + {}) % 2 == 0", self.counter()),
                    false => self.condition(),
                };
                let [then, otherwise] = [(); 2].map(|()| self.block(depth - 1, is_uniform, 2));
                format!("if {condition} {{\n{then}}} else {{\n{otherwise}}}")
            }
            6..9 if is_together => self.cooperation(),
            9 => self.jump(),
            _ => self.effect(),
        }
    }

    /// A block with a variable and an array of its own, and a value that a loop in it may give early.
    fn scope(&mut self, depth: usize, is_together: bool) -> String {
        let [result, own] = [(); 2].map(|()| self.variable());
        let [first, last, early] = [(); 3].map(|()| self.term());
        let name = self.name();
        let body = self.block(depth - 1, is_together, 2);
        let array = self.one_of(&["", "let mut local = [b, 0.5, c, a, 0.25];\n"]);
        let (condition, step) = (self.condition(), self.effect());
        format!(
            "{result} = 0.5 * {result} + 's{name}: {{\nlet mut {own} = {first};\n{array}{body}for _ in 0..n {{\n{step}\n\
             if {condition} {{\nbreak 's{name} {early};\n}}\n}}\n{last}\n}};"
        )
    }

    fn effect(&mut self) -> String {
        let (variable, term) = (self.variable(), self.term());
        match self.below(12) {
            0..4 => format!("{variable} += 0.125 * {term};"),
            4 | 5 => format!("{variable} = 0.5 * {variable} + {term};"),
            6 => format!("{variable} = {term};"),
            7 => format!("local[{}] = {term};", self.index("5")),
            8 => format!("state[i] = 0.5 * state[i] + {term};"),
            9 => format!("k = next[{}] as usize;", self.index("next.len()")),
            _ => format!("total[{}].fetch_add({term});", self.index("total.len()")),
        }
    }

    fn jump(&mut self) -> String {
        let condition = self.condition();
        let divergent = self.loops.iter().rev().take_while(|own| !own.is_uniform).count();
        let choice = self.below(divergent + 1);
        match self.loops.iter().rev().take(divergent).nth(choice).map(|own| own.name) {
            Some(name) => format!("if {condition} {{\n{} 'l{name};\n}}", self.one_of(&["break", "continue"])),
            None if self.cooperates => self.effect(),
            None => format!("if {condition} {{\nstate[i] = {};\nreturn;\n}}", self.term()),
        }
    }

    fn repeat(&mut self, depth: usize, is_together: bool) -> String {
        let name = self.name();
        let is_uniform = is_together && self.below(3) > 0;
        // The longest outlasts a thread's checkpoints.
        let long = if self.loops.is_empty() { "n * 9" } else { "2" };
        let end = match self.below(if is_uniform { 3 } else { 4 }) {
            0 => "3".into(),
            1 => "n".into(),
            2 => long.into(),
            _ => self.index("4"),
        };
        self.loops.push(EnclosingLoop { name, is_uniform });
        let body = match self.below(4) {
            1 => {
                let [first, second] = [(); 2].map(|()| {
                    format!("squashed(x[{}] * w[{}])", self.index("x.len()"), self.index("w.len()"))
                });
                let (place, other) = (self.index("3"), self.condition());
                format!(
                    "let found = {first};\nmarks[{place}] += 1;\nif found < a && marks[k % 3] % 4 != 3 {{\na = found;\n}}\nif {other} {{\nb = {second};\n}}\n{}\n",
                    self.jump()
                )
            }
            0 => format!(
                "{} += 0.125 * x[{}] * w[{}];\n",
                self.variable(),
                self.index("x.len()"),
                self.index("w.len()")
            ),
            _ => self.block(depth - 1, is_uniform, 3),
        };
        self.loops.pop();
        match self.below(3) {
            0 => format!(
                "let mut j{name} = 0usize;\n'l{name}: while j{name} < {end} {{\nj{name} += 1;\n{body}}}"
            ),
            _ => format!("'l{name}: for j{name} in 0usize..{end} {{\n{body}}}"),
        }
    }

    fn cooperation(&mut self) -> String {
        let (variable, term, name) = (self.variable(), self.term(), self.name());
        let place = self.index("32");
        let barrier = "workgroup::barrier();";
        let use_of =
            |value: String| format!("{variable} = 0.5 * {variable} + squashed({value} * {variable});");
        match self.below(8) {
            0 => format!("tile[t] = {term};\n{barrier}\n{}\n{barrier}", use_of(format!("tile[{place}]"))),
            1 => format!(
                "if {} {{\ntile[t] = {term};\n}}\n{barrier}\n{}\n{barrier}",
                self.condition(),
                use_of(format!("tile[{place}]"))
            ),
            2 => format!(
                "own{name}[t] = {term};\n{barrier}\n{}\n{barrier}",
                use_of(format!("own{name}[{place}]"))
            ),
            3 => format!(
                "own{name}[t] = x[{}];\n{barrier}\nfor m in 0..n {{\n{variable} += 0.125 * own{name}[m] * own{name}[t / 8 * 8 + m];\n}}\n{barrier}",
                self.index("x.len()")
            ),
            4 => format!(
                "bins{name}[{place}].fetch_add(0.125 * {term});\n{barrier}\n{}\n{barrier}",
                use_of(format!("bins{name}[t].load()"))
            ),
            5 => {
                use_of(format!("subgroup::{}(0.125 * {term})", self.one_of(&["sum", "inclusive_sum", "max"])))
            }
            6 => use_of(format!("subgroup::shuffle({term}, {})", self.index("subgroup::size().min(32)"))),
            _ => use_of(format!("workgroup::broadcast({term})")),
        }
    }
}
