//! Closures, and short chains of iterators.

use crate::scope::Generator;
use crate::types::{Int, Type};

impl Generator {
    pub fn closure(&mut self, parameters: &[&Type], result: &Type, depth: usize) -> String {
        self.frozen(|g| {
            let parameters = parameters.iter().map(|&ty| format!("{}: {ty}", g.declare(ty.clone(), false)));
            let parameters = Vec::from_iter(parameters).join(", ");
            g.scope.result = Some(result.clone());
            format!("|{parameters}| {}", g.expr(result, depth.max(1)))
        })
    }

    /// A closure that tests an item by reference.
    pub fn predicate(&mut self, item: &Type, depth: usize) -> String {
        self.frozen(|g| format!("|&{}| {}", g.declare(item.clone(), false), g.expr(&Type::Bool, depth)))
    }

    /// A range of at most nine numbers, at times next to an end of their type.
    fn range(&mut self, int: Int) -> String {
        let dots = self.random.pick(&["..", "..", "..="]);
        let Some((from, _)) = self.place(false, &|ty| matches!(ty, Type::Int(_))) else {
            return format!("(0{int}{dots}3)");
        };
        let small = format!("({from} & 7) as {int}");
        let top = u64::MAX >> (64 - int.bits + u32::from(int.signed));
        let bottom = int.literal(if int.signed { -1 - i128::from(top) } else { 0 });
        match self.random.below(8) {
            0 | 1 => format!("({}{int}{dots}{})", self.random.below(3), self.random.below(7)),
            2 => format!("({small}{dots}{})", self.random.below(9)),
            3 => format!("({top}{int} - {small}{dots}{top})"),
            4 => format!("({bottom}{dots}{bottom} + {small})"),
            5 => format!("({from} as {int}{dots}({from} as {int}).saturating_add({}))", self.random.below(6)),
            _ => format!("({}{int}{dots}{small})", self.random.below(2)),
        }
    }

    /// An iterator of `int`. It may borrow an array, unless it has to be `owned`.
    pub fn chain(&mut self, int: Int, depth: usize, owned: bool) -> String {
        let item = Type::Int(int);
        let is_array = |ty: &Type| matches!(ty, Type::Array(element, _) if **element == item);
        let array = if self.random.percent(60) { self.place(false, &is_array) } else { None };
        let mut chain = match array {
            Some((array, _)) if owned => format!("{array}.into_iter()"),
            Some((array, Type::Array(_, len))) if self.random.percent(40) => {
                let cut = self.index(len + 1);
                let part = if self.random.percent(50) { format!("({cut})..") } else { format!("..({cut})") };
                format!("{array}[{part}].iter().copied()")
            }
            Some((array, _)) => format!("{array}.iter().copied()"),
            None => self.range(int),
        };
        if self.random.percent(25) {
            chain += ".rev()";
        }
        // An array's own iterator has a `Drop`, and so would a struct that held it.
        if !chain.contains("into_iter") && self.random.percent(15) {
            chain = format!("Relay({chain})");
        }
        for _ in 0..self.random.below(3) {
            chain += &match self.random.below(if owned { 3 } else { 10 }) {
                0 => format!(".step_by({})", 1 + self.random.below(3)),
                1 => format!(".take({})", self.index(5)),
                2 => format!(".skip({})", self.index(3)),
                3 => format!(
                    ".{}({})",
                    self.random.pick(&["filter", "take_while"]),
                    self.predicate(&item, depth)
                ),
                4 => format!(".enumerate().map(|(k, item)| item ^ k as {int})"),
                5 => format!(".zip({}).map(|(a, b)| a - b)", self.range(int)),
                6 => format!(".map_while(|item| {int}::try_from(item as i64 - 2).ok())"),
                7 => format!(
                    ".scan(0{int}, |total, item| {{ *total ^= item; (*total != 3).then_some(*total) }})"
                ),
                _ => format!(".map({})", self.closure(&[&item], &item, depth)),
            };
        }
        chain
    }

    pub fn reduction(&mut self, int: Int, depth: usize) -> String {
        let item = Type::Int(int);
        self.frozen(|g| {
            let chain = g.chain(int, depth, false);
            match g.random.below(4) {
                // With a closure of ours in its type, `sum` is compiled here, without overflow checks.
                0 => format!("{chain}.map(|item| item).{}::<{int}>()", g.random.pick(&["sum", "product"])),
                1 => format!("({chain}.filter({}).count() as {int})", g.predicate(&item, depth)),
                _ => format!("{chain}.fold({}, {})", g.leaf(&item), g.closure(&[&item, &item], &item, depth)),
            }
        })
    }

    /// A `bool`.
    pub fn search(&mut self, int: Int, depth: usize) -> String {
        let name = self.random.pick(&["any", "all"]);
        self.frozen(|g| {
            format!(
                "{}.{name}({})",
                g.chain(int, depth, false),
                g.closure(&[&int.into()], &Type::Bool, depth)
            )
        })
    }

    /// An `Option` of `int`.
    pub fn selection(&mut self, int: Int, depth: usize) -> String {
        self.frozen(|g| {
            let chain = g.chain(int, depth, false);
            match g.random.below(3) {
                0 => format!("{chain}.find({})", g.predicate(&int.into(), depth)),
                1 => {
                    let test = g.closure(&[&int.into()], &Type::Bool, depth);
                    format!("{chain}.position({test}).map(|k| k as {int})")
                }
                _ => format!("{chain}.{}()", g.random.pick(&["min", "max", "last"])),
            }
        })
    }
}
