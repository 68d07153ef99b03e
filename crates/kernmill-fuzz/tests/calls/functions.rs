//! Scenes of free functions, and of the functions of std's traits.

use crate::scene::Writer;

impl Writer {
    /// Functions of one name in modules, imports and nested blocks.
    pub fn free_functions(&mut self) -> String {
        let name = self.random.pick(&["blend", "blend", "min", "max"]);
        let mut items = String::new();
        for module in ["a", "b"] {
            items += &format!("mod {module} {{ use kernmill::device; {} }} ", self.function(name));
        }
        items += self.random.pick(&["use a::*; ", "use a::*; ", "use std::cmp::*; "]);
        items += &self.shadow(name);
        let (outer, inner) = (self.shadow(name), self.shadow(name));
        let path = self.random.pick(&["", "", "", "self::", "a::"]).to_string() + name;
        let call = match self.random.below(3) {
            0 => format!("[x].into_iter().fold(5, {path})"),
            _ => format!("{path}(x, 5)"),
        };
        let variable = self.maybe(10, format!("let {name} = |p: u32, q: u32| p + q;"));
        format!("{items} #[device] pub fn case(x: u32) -> u32 {{ {outer} {variable} {{ {inner} {call} }} }}")
    }

    fn function(&mut self, name: &str) -> String {
        format!(
            "{} pub fn {name}(p: u32, q: u32) -> u32 {{ p + q + {} }}",
            self.mark(),
            self.signature_value()
        )
    }

    /// An item that hides `name`, or nothing.
    fn shadow(&mut self, name: &str) -> String {
        match self.random.below(9) {
            0..=2 => self.function(name),
            3 => format!("use self::b::{name};"),
            4 if self.random.percent(50) => {
                format!("use std::cmp::{} as {name};", self.random.pick(&["min", "max"]))
            }
            _ => String::new(),
        }
    }

    /// `Default`, `From`, `Into` and `Clone`, derived or written, and inherent functions of their names.
    pub fn stds_traits(&mut self) -> String {
        let (derives, own_clone) = match self.random.percent(70) {
            true => ("Clone, Copy, Element", String::new()),
            false => ("Copy, Element", "impl Clone for V { fn clone(&self) -> V { V(self.0 + 1) } }".into()),
        };
        let value = self.signature_value();
        let (inherent, calls) = self.random.pick(&[
            (
                format!("fn default() -> V {{ V({value}) }}"),
                ["V::default().0", "<V as Default>::default().0"],
            ),
            (format!("fn from(_: u32) -> V {{ V({value}) }}"), ["V::from(x).0", "[x].map(V::from)[0].0"]),
            (format!("fn into(self) -> u32 {{ {value} }}"), ["V(x).into()", "V::into(V(x))"]),
            (format!("fn clone(&self) -> V {{ V({value}) }}"), ["V(x).clone().0", "V::clone(&V(x)).0"]),
        ]);
        let inherent = format!("{} impl V {{ {inherent} }}", self.mark());
        format!(
            "#[derive({derives})] #[repr(C)] pub struct V(u32); {own_clone} {} \
             #[device] impl Default for V {{ fn default() -> V {{ V(3) }} }} \
             #[device] impl From<u32> for V {{ fn from(x: u32) -> V {{ V(x + 4) }} }} \
             #[device] impl From<V> for u32 {{ fn from(v: V) -> u32 {{ v.0 + 5 }} }} \
             #[device] pub fn case(x: u32) -> u32 {{ {} }}",
            self.maybe(70, inherent),
            self.random.pick(&calls),
        )
    }
}
