//! Functions of floats, whose results must have the host's bits.
//!
//! Their variables are used again and again, which gives a driver sums to reorder and products to fuse. Every float is
//! written between `«` and `»`, which become parentheses in the function, and calls in its *watched* form.

use kernmill_testkit::Random;

const INTEGERS: [&str; 10] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "usize", "isize"];
const WORDS: [&str; 7] = ["x[0]", "x[1]", "x[2]", "x[3]", "u[0]", "u[1]", "t"];
const LITERALS: [&str; 9] = ["0.1", "0.5", "1.0", "-1.0", "2.0", "3.0", "1e-3", "1234.5", "0.0"];

pub struct FloatCase {
    /// `case_{seed}`.
    pub source: String,
    /// `is_tame_{seed}`, which says whether the host meets only zeros and normal numbers.
    pub watched: String,
    /// It divides, takes a root or has a `mul_add`.
    pub needs_exact_functions: bool,
}

struct Generator {
    random: Random,
    ty: &'static str,
    may_use_functions: bool,
    variables: usize,
}

pub fn case(seed: u64) -> FloatCase {
    let mut random = Random(seed);
    let ty = random.pick(&["f32", "f32", "f32", "f32", "f32", "f64", "f64", "f16", "bf16"]);
    let may_use_functions = random.percent(30);
    let body = Generator { random, ty, may_use_functions, variables: 0 }.body();
    let signature = "(t: u32, x: [u32; 4], u: [u32; 2])";
    let plain = body.replace('«', "(").replace('»', ")");
    let watched = body.replace('«', "watch.see(").replace('»', ")");
    FloatCase {
        source: format!("#[device]\nfn case_{seed}{signature} -> u32 {{\n{plain}\n}}\n"),
        watched: format!(
            "fn is_tame_{seed}{signature} -> bool {{\nlet watch = Watch::default();\n{watched};\nwatch.is_tame()\n}}\n"
        ),
        needs_exact_functions: [" / ", "sqrt", "mul_add"].iter().any(|name| body.contains(name)),
    }
}

impl Generator {
    fn body(&mut self) -> String {
        let mut text = String::new();
        for k in 0..3 {
            text += &format!("let mut v{k} = {};\n", self.input());
            self.variables += 1;
        }
        for _ in 0..2 + self.random.below(3) {
            text += &self.statement();
        }
        text + "((v0, v1), v2).digest()"
    }

    fn input(&mut self) -> String {
        let word = self.random.pick(&WORDS);
        match self.random.below(10) {
            0 => self.cast(&format!("«f32::from_bits({word})»"), "f32", self.ty),
            1 => {
                let int = self.random.pick(&INTEGERS);
                self.cast(&format!("(join({word}, x[1]) as {int})"), int, self.ty)
            }
            _ if self.ty == "f64" => format!("«moderate({word}) as f64 * 1.000000001»"),
            _ => self.cast(&format!("moderate({word})"), "f32", self.ty),
        }
    }

    fn statement(&mut self) -> String {
        let [a, b, c] = [0, 1, 2].map(|_| self.variable());
        match self.random.below(8) {
            0 => format!(
                "for _ in 0..u[0] % 5 {{\nlet y = «{} - v1»;\nlet sum = «v0 + y»;\nv1 = ««sum - v0» - y»;\nv0 = sum;\n}}\n",
                self.expr(1)
            ),
            1 => format!(
                "for _ in 0..{} {{\n{a} = «{a} + {}»;\n}}\n",
                self.random.pick(&["3", "t % 4"]),
                self.expr(1)
            ),
            2 => format!("{a} = «{} + if {b} < {c} {{ {} }} else {{ {b} }}»;\n", self.expr(1), self.expr(1)),
            _ => format!("{a} = {};\n", self.expr(3)),
        }
    }

    fn variable(&mut self) -> String {
        format!("v{}", self.random.below(self.variables))
    }

    fn expr(&mut self, depth: usize) -> String {
        if depth == 0 || self.random.percent(10) {
            if self.random.percent(80) {
                return self.variable();
            }
            let literal = format!("({}f32)", self.random.pick(&LITERALS));
            return self.cast(&literal, "f32", self.ty);
        }
        let operand = self.expr(depth - 1);
        match self.random.below(if self.may_use_functions { 16 } else { 12 }) {
            0 => format!("«-{operand}»"),
            1 => {
                let float = self.random.pick(&["f32", "f64", "f16", "bf16"]);
                let other = if self.random.percent(50) { float } else { self.random.pick(&INTEGERS) };
                self.cast(&self.cast(&operand, self.ty, other), other, self.ty)
            }
            12 | 13 => format!("«{operand} / {}»", self.expr(depth - 1)),
            14 => format!("«{operand}.abs().sqrt()»"),
            15 => format!("«{operand}.mul_add({}, {})»", self.expr(depth - 1), self.expr(0)),
            _ => format!("«{operand} {} {}»", self.random.pick(&["+", "-", "*"]), self.expr(depth - 1)),
        }
    }

    fn cast(&self, value: &str, from: &str, to: &str) -> String {
        let is_half = |ty: &str| ty.ends_with("f16");
        let cast = match () {
            _ if from == to => return value.into(),
            _ if from.ends_with("size") && is_half(to) => format!("({value} as f32).cast::<{to}>()"),
            _ if is_half(from) || is_half(to) => format!("{value}.cast::<{to}>()"),
            _ => format!("{value} as {to}"),
        };
        if INTEGERS.contains(&to) { format!("({cast})") } else { format!("«{cast}»") }
    }
}
