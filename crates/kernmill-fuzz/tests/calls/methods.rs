//! Scenes in which inherent methods, traits' methods and std's compete for one call.

use crate::scene::Writer;

/// What a method is called on.
#[derive(Clone, Copy)]
struct Subject {
    ty: &'static str,
    /// Its value, made from `x`.
    value: &'static str,
    /// Methods of std without parameters, whose results can be cast to `u32`.
    std_methods: &'static [&'static str],
    /// The type that the search comes to after `ty`, or a wider one that includes it.
    kin: &'static str,
}

const SUBJECTS: [Subject; 8] = [
    Subject { ty: "V<u8>", value: "V(x as u8)", std_methods: &[], kin: "V<T>" },
    Subject { ty: "V<u8>", value: "V(x as u8)", std_methods: &[], kin: "V<u16>" },
    Subject { ty: "u32", value: "x", std_methods: &["count_ones", "isqrt"], kin: "&u32" },
    Subject { ty: "f32", value: "x as f32", std_methods: &["to_bits", "floor", "erf"], kin: "&f32" },
    Subject { ty: "[u32; 2]", value: "[x; 2]", std_methods: &["len", "is_empty"], kin: "[u32]" },
    Subject { ty: "[u32; 2]", value: "[x; 2]", std_methods: &["len"], kin: "[T; 2]" },
    Subject { ty: "Option<u32>", value: "Some(x)", std_methods: &["unwrap", "is_some"], kin: "Option<T>" },
    Subject {
        ty: "std::ops::Range<u32>",
        value: "0..x",
        std_methods: &["count", "len"],
        kin: "&std::ops::Range<u32>",
    },
];

impl Writer {
    pub fn methods(&mut self) -> String {
        let subject = self.random.pick(&SUBJECTS);
        let name = match subject.std_methods {
            [] => self.random.pick(&["value", "len", "abs"]),
            names => self.random.pick(&[names, &["value"]].concat()),
        };
        let mut items = "#[derive(Clone, Copy)] pub struct V<T>(pub T); ".to_string();
        if subject.std_methods.is_empty() && self.random.percent(75) {
            items += &self.inherent(subject, name);
        }
        for k in 0..self.random.pick(&[1, 1, 2]) {
            items += &self.implemented_trait(k, subject, name);
        }
        let receiver = self.random.pick(&["v", "v", "v", "(&v)", "(&v)", "(&mut v)", "(&&v)", "(&mut &v)"]);
        let call = match self.random.below(10) {
            0 => format!("<{}>::{name}({receiver})", subject.ty),
            1 => format!("m0::T0::{name}({receiver})"),
            2 => {
                items += &format!(
                    "#[device] fn generic<S: m0::T0>(mut v: S) -> u32 {{ {receiver}.{name}() as u32 }}"
                );
                "generic(v)".into()
            }
            _ => format!("{receiver}.{name}()"),
        };
        format!(
            "{items} #[device] pub fn case(x: u32) -> u32 {{ let mut v = {}; {call} as u32 }}",
            subject.value
        )
    }

    /// An `impl` of the subject's own, at times in a module that keeps the method private.
    fn inherent(&mut self, subject: Subject, name: &str) -> String {
        let ty = self.random.pick(&[subject.ty, subject.kin]);
        let visibility = self.random.pick(&["pub", "pub", ""]);
        let method = format!("{} {{ {} }}", self.signature(name, "u32"), self.signature_value());
        let block = format!("{} impl{} {ty} {{ {visibility} {method} }}", self.mark(), generics(ty));
        if self.random.percent(30) { format!("mod own {{ use super::*; {block} }}") } else { block }
    }

    /// The trait `T{k}` in the module `m{k}`, an impl of it, and perhaps an import.
    fn implemented_trait(&mut self, k: usize, subject: Subject, name: &str) -> String {
        // With the result of std's method, only the choice of method can be wrong.
        let result = match name {
            "len" | "count" => "usize",
            "floor" | "erf" => "f32",
            _ => "u32",
        };
        let (mark, signature) = (self.mark(), self.signature(name, result));
        let sized = if signature.contains("(self)") { ": Sized" } else { "" };
        let ty = self.random.pick(&[subject.ty, subject.ty, subject.ty, subject.kin, "T"]);
        let default = format!("{signature} {{ {} as {result} }}", self.signature_value());
        let own = format!("{signature} {{ {} as {result} }}", self.signature_value());
        let own = self.maybe(50, own);
        let impl_mark = if self.random.percent(95) { mark } else { "" };
        let import = match self.random.below(8) {
            0 => String::new(),
            1 | 2 => format!("use m{k}::*;"),
            3 => format!("use m{k}::T{k} as _;"),
            _ => format!("use m{k}::T{k};"),
        };
        format!(
            "mod m{k} {{ use super::V; use kernmill::device; {mark} pub trait T{k}{sized} {{ {default} }} \
             {impl_mark} impl{} T{k} for {ty} {{ {own} }} }} {import} ",
            generics(ty),
        )
    }

    fn signature(&mut self, name: &str, result: &str) -> String {
        format!(
            "fn {name}({}) -> {result}",
            self.random.pick(&["self", "self", "&self", "&self", "&mut self"])
        )
    }
}

fn generics(ty: &str) -> &'static str {
    if ty.contains('T') { "<T>" } else { "" }
}
