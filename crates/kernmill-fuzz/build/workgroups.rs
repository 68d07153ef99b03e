//! Kernels whose threads cooperate, each with a host function that does the same one step at a time.
//!
//! A thread has three words, `a`, `b` and `c`. It knows its index `t` and a word `u` that all threads share. The host keeps every
//! thread's words in `all`, and ends a loop over the threads wherever the kernel has them meet.

use kernmill_testkit::Random;

const SHAPES: [[usize; 2]; 10] =
    [[1, 1], [5, 1], [16, 1], [24, 1], [64, 1], [100, 1], [8, 8], [16, 4], [6, 7], [24, 2]];
const WORDS: [&str; 3] = ["a", "b", "c"];

/// One piece of a program, both ways.
#[derive(Default)]
struct BothTexts {
    kernel: String,
    host: String,
}

impl BothTexts {
    /// Code that each thread runs by itself.
    fn alone(&mut self, kernel: &str, host: &str) {
        self.kernel += &format!("{kernel}\n");
        self.host += &format!("each_thread!(all, t, a, b, c, {{ {host} }});\n");
    }

    /// Code that is the same for the whole workgroup.
    fn together(&mut self, kernel: &str, host: &str) {
        self.kernel += &format!("{kernel}\n");
        self.host += &format!("{host}\n");
    }

    fn barrier(&mut self) {
        self.together("workgroup::barrier();", "");
    }
}

struct Generator {
    random: Random,
    threads: usize,
    texts: BothTexts,
}

/// `workgroup_{seed}` and `on_host_{seed}`, and the size of the workgroup.
pub fn case(seed: u64) -> (String, [usize; 2]) {
    let mut random = Random(seed);
    let shape @ [width, height] = random.pick(&SHAPES);
    let threads = width * height;
    let mut generator = Generator { random, threads, texts: BothTexts::default() };
    generator.steps(0);
    let BothTexts { kernel, host } = generator.texts;
    let source = format!(
        "#[kernel(workgroup = {shape:?})]\nfn workgroup_{seed}(words: &mut [[u32; 3]], u: u32) {{\n\
         let cells = workgroup::shared::<[u32; {threads}]>();\nlet bins = workgroup::shared::<[Atomic<u32>; 8]>();\n\
         let t = workgroup::thread_index() as u32;\nlet own = workgroup::index() * {threads} + t as usize;\n\
         let [mut a, mut b, mut c] = words[own];\n{kernel}words[own] = [a, b, c];\n}}\n\
         fn on_host_{seed}(all: &mut [[u32; 3]], u: u32, size: usize) {{\n\
         let (mut cells, mut bins) = ([0u32; {threads}], [0u32; 8]);\n{host}}}\n"
    );
    (source, shape)
}

impl Generator {
    fn steps(&mut self, depth: usize) {
        for _ in 0..2 + self.random.below(3) {
            match self.random.below(if depth < 2 { 10 } else { 8 }) {
                0..2 => {
                    let statement = self.statement(0);
                    self.texts.alone(&statement, &statement);
                }
                2..4 => self.exchange(),
                4 => self.atomics(),
                5..8 => self.subgroup(),
                _ => self.uniform_control(depth),
            }
        }
    }

    fn expression(&mut self, depth: usize) -> String {
        if depth == 0 {
            return self.random.pick(&["a", "b", "c", "t", "t", "u", "3u32", "17u32"]).into();
        }
        let [x, y] = [depth - 1, self.random.below(depth)].map(|depth| self.expression(depth));
        let constant = self.random.pick(&[2, 3, 8, 16, 24, 32]);
        match self.random.below(8) {
            0..2 => format!("{x}.wrapping_add({y})"),
            2 => format!("{x}.wrapping_mul({y})"),
            3 => format!("({x} ^ {y})"),
            4 => format!("{x}.min({y})"),
            5 => format!("{x}.saturating_sub({constant})"),
            6 => format!("({x} / {constant})"),
            _ => format!("({x} % {constant})"),
        }
    }

    fn statement(&mut self, depth: usize) -> String {
        let value = self.expression(2);
        match self.random.below(if depth < 2 { 5 } else { 1 }) {
            0..2 => format!("{} = {value};", self.random.pick(&WORDS)),
            2 => format!(
                "if {value} % 3 == 0 {{ {} }} else {{ {} }}",
                self.statement(depth + 1),
                self.statement(depth + 1)
            ),
            _ => format!(
                "for k in 0..{value} % 5 {{ {} if (a ^ k) % 4 == 0 {{ break; }} c = c.wrapping_add(k); }}",
                self.statement(depth + 1)
            ),
        }
    }

    /// Some threads write their own cells, and then each reads any.
    fn exchange(&mut self) {
        let write =
            format!("if {} % 4 != 1 {{ cells[t as usize] = {}; }}", self.expression(1), self.expression(1));
        let read = format!(
            "{} ^= cells[{} as usize % {}];",
            self.random.pick(&WORDS),
            self.expression(1),
            self.threads
        );
        for step in [write, read] {
            self.texts.alone(&step, &step);
            self.texts.barrier();
        }
    }

    fn atomics(&mut self) {
        let (on_device, on_host) = self.random.pick(&[
            ("fetch_add", "u32::wrapping_add"),
            ("fetch_max", "u32::max"),
            ("fetch_xor", "std::ops::BitXor::bitxor"),
        ]);
        let [bin, operand, source] = [1, 1, 1].map(|depth| self.expression(depth));
        let [bin, source] = [bin, source].map(|index| format!("bins[{index} as usize % 8]"));
        self.texts.alone(
            &format!("{bin}.{on_device}({operand});"),
            &format!("{bin} = {on_host}({bin}, {operand});"),
        );
        self.texts.barrier();
        let word = self.random.pick(&WORDS);
        self.texts.alone(&format!("{word} ^= {source}.load();"), &format!("{word} ^= {source};"));
        self.texts.barrier();
    }

    /// On the host, `given` has what each thread of the subgroup gives, and `lane` is the thread's own place there.
    fn subgroup(&mut self) {
        let value = format!("({} & 0xFFFF)", self.expression(1));
        let source = format!("{} as usize", self.expression(1));
        let len = format!("subgroup::size().min({} - subgroup::index() * subgroup::size())", self.threads);
        let (kernel, host) = match self.random.below(6) {
            0 => (
                format!("subgroup::shuffle({value}, {source} % {len})"),
                format!("given[{source} % given.len()]"),
            ),
            1 => (format!("subgroup::sum({value})"), "given.iter().sum::<u32>()".into()),
            2 => (format!("subgroup::max({value})"), "*given.iter().max().unwrap()".into()),
            3 => (format!("subgroup::exclusive_sum({value})"), "given[..lane].iter().sum::<u32>()".into()),
            4 => (
                format!("subgroup::ballot({value} % 3 == 0)[0]"),
                "given.iter().take(32).rfold(0, |bits, x| 2 * bits + u32::from(x % 3 == 0))".into(),
            ),
            _ => (format!("workgroup::broadcast({value})"), "everyone[0]".into()),
        };
        let word = self.random.pick(&WORDS);
        self.texts.together("", "let mut everyone = vec![];");
        self.texts.alone("", &format!("everyone.push({value});"));
        let of_subgroup =
            "let (given, lane) = (everyone.chunks(size).nth(t as usize / size).unwrap(), t as usize % size);";
        self.texts.alone(
            &format!("let shared = {kernel};\n{word} ^= shared;"),
            &format!("{of_subgroup} let shared = {host}; {word} ^= shared;"),
        );
    }

    fn uniform_control(&mut self, depth: usize) {
        let bits = format!("(u >> {})", self.random.below(28));
        let (open, close) = match self.random.below(3) {
            0 => (format!("if {bits} % 3 != 0 {{"), "}".into()),
            1 => (format!("for round in 0..{bits} % 4 {{"), "}".into()),
            _ => ("for round in 0..3 {".to_string(), format!("if round == {bits} % 4 {{ break; }} }}")),
        };
        self.texts.together(&open, &open);
        self.steps(depth + 1);
        self.texts.together(&close, &close);
    }
}
