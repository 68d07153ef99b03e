//! Expressions that give integers and `bool`.

use crate::scope::Generator;
use crate::types::{Int, Type, U32};

impl Generator {
    /// Any expression of type `ty`, nested at most `depth` deep.
    pub fn expr(&mut self, ty: &Type, depth: usize) -> String {
        if depth == 0 || self.random.percent(12) || !self.spend() {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        match ty {
            _ if self.random.percent(22) => self.branching(ty, depth),
            Type::Bool => self.test(depth),
            &Type::Int(int) => self.arithmetic(int, depth),
            _ => self.aggregate(ty, depth),
        }
    }

    pub fn int(&mut self, int: Int, depth: usize) -> String {
        self.expr(&int.into(), depth)
    }

    pub fn leaf(&mut self, ty: &Type) -> String {
        let place = if self.random.percent(75) { self.place_of(ty, false) } else { None };
        place.unwrap_or_else(|| match ty {
            Type::Bool if self.random.percent(10) => self.random.percent(50).to_string(),
            Type::Bool => self.comparison(0),
            &Type::Int(int) if self.random.percent(50) => self.literal(int),
            &Type::Int(int) => match self.place(false, &|ty| matches!(ty, Type::Int(_))) {
                Some((place, from)) if from == *ty => place,
                Some((place, _)) => format!("({place} as {int})"),
                None => self.literal(int),
            },
            _ => self.construct(ty, 0),
        })
    }

    pub fn number(&mut self, int: Int) -> i128 {
        int.value(self.random.edgy(int.bits))
    }

    pub fn literal(&mut self, int: Int) -> String {
        match self.random.below(20) {
            0 => format!("{int}::{}", self.random.pick(&["MIN", "MAX", "MAX"])),
            1 => format!("({int}::BITS as {int})"),
            _ => int.literal(self.number(int)),
        }
    }

    fn arithmetic(&mut self, int: Int, depth: usize) -> String {
        match self.random.below(20) {
            0..=6 => format!("({} {})", self.int(int, depth), self.operation(int, depth, "")),
            7 => format!(
                "({}{})",
                if int.signed { self.random.pick(&["-", "!"]) } else { "!" },
                self.int(int, depth)
            ),
            8 | 9 => {
                let from = if self.random.percent(15) { Type::Bool } else { self.some_int().into() };
                format!("({} as {int})", self.expr(&from, depth))
            }
            10 => self.through_f32(int, depth),
            11 | 12 => self.reduction(int, depth),
            13 | 14 => self.unary_method(int, depth),
            _ => self.binary_method(int, depth),
        }
    }

    /// An operator, then `suffix`, then its right operand.
    pub fn operation(&mut self, int: Int, depth: usize, suffix: &str) -> String {
        let operator = self.random.pick(&["+", "+", "-", "-", "*", "&", "|", "^", "<<", ">>", "/", "%"]);
        let right = match operator {
            "/" | "%" => self.divisor(int, depth),
            "<<" | ">>" if self.random.percent(50) => self.random.below(int.bits as usize + 2).to_string(),
            "<<" | ">>" => {
                let by = self.some_int();
                self.int(by, depth)
            }
            _ => self.int(int, depth),
        };
        format!("{operator}{suffix} {right}")
    }

    fn divisor(&mut self, int: Int, depth: usize) -> String {
        if self.dares() {
            return self.int(int, depth);
        }
        match self.random.below(4) {
            0 if int.signed => format!("(({} | 2) & !1)", self.int(int, depth)),
            0 => format!("({} | 1)", self.int(int, depth)),
            1 => format!("{}.max(1)", self.int(int, depth)),
            _ => int.literal(Some(self.number(int)).filter(|n| ![0, -1].contains(n)).unwrap_or(3)),
        }
    }

    /// Only 16 bits go in, and are scaled by a power of two, so that no step rounds.
    fn through_f32(&mut self, int: Int, depth: usize) -> String {
        let (from, narrow) = (self.some_int(), self.random.pick(&["i16", "u16", "i8"]));
        let scale = self.random.pick(&["1.0", "0.25", "-0.5", "256.0", "131072.0", "-1125899906842624.0"]);
        let round = self.random.pick(&["", "", ".floor()", ".ceil()", ".round()", ".abs()"]);
        format!("(({} as {narrow} as f32 * {scale}){round} as {int})", self.int(from, depth))
    }

    fn unary_method(&mut self, int: Int, depth: usize) -> String {
        let value = self.int(int, depth);
        let counts =
            ["count_ones", "count_zeros", "leading_zeros", "trailing_zeros", "leading_ones", "trailing_ones"];
        match self.random.below(8) {
            0..=2 => format!("({value}.{}() as {int})", self.random.pick(&counts)),
            3 => {
                let positive = if self.dares() { "" } else { ".max(1)" };
                format!("({value}{positive}.{}() as {int})", self.random.pick(&["ilog2", "ilog10", "isqrt"]))
            }
            4 | 5 if int.signed => {
                format!(
                    "{value}.{}()",
                    self.random.pick(&["abs", "signum", "saturating_abs", "saturating_neg"])
                )
            }
            4 => format!("({value} >> 1).next_power_of_two()"),
            5 => format!("({value}.cast_signed().unsigned_abs().is_power_of_two() as {int})"),
            6 if self.random.percent(50) => format!("{value}.checked_neg().unwrap_or(1)"),
            _ => format!("{value}.{}()", self.random.pick(&["reverse_bits", "swap_bytes", "wrapping_neg"])),
        }
    }

    fn binary_method(&mut self, int: Int, depth: usize) -> String {
        let value = self.int(int, depth);
        let kind = self.random.pick(&["add", "sub", "mul"]);
        match self.random.below(15) {
            0 | 1 => format!("{value}.saturating_{kind}({})", self.int(int, depth)),
            2 => format!("{value}.wrapping_{kind}({})", self.int(int, depth)),
            3 => {
                let name = self.random.pick(&["rotate_left", "rotate_right", "wrapping_shl", "wrapping_shr"]);
                format!("{value}.{name}({})", self.int(U32, depth))
            }
            4 => {
                let name = self.random.pick(&["wrapping_pow", "saturating_pow"]);
                format!("{value}.{name}({} % 6)", self.int(U32, 0))
            }
            5 | 6 => {
                let names = ["rem_euclid", "div_euclid", "wrapping_div", "wrapping_rem", "div_ceil"];
                let name = self.random.pick(&names[..5 - usize::from(int.signed)]);
                format!("{value}.{name}({})", self.divisor(int, depth))
            }
            7 => format!("({value}.abs_diff({}) as {int})", self.int(int, depth)),
            8 => {
                let (a, b) = (self.number(int), self.number(int));
                let high = if self.dares() { self.int(int, 0) } else { int.literal(a.max(b)) };
                format!("{value}.clamp({}, {high})", int.literal(a.min(b)))
            }
            12 => {
                let name = self.random.pick(&["checked_shl", "checked_shr", "checked_pow"]);
                format!("{value}.{name}({} % 70).unwrap_or(1)", self.int(U32, 0))
            }
            13 if !int.signed => {
                let name = self.random.pick(&["wrapping_add_signed", "saturating_add_signed"]);
                format!("{value}.{name}({})", self.int(Int { signed: true, ..int }, depth))
            }
            14 if !int.signed => format!("({value}.is_multiple_of({}) as {int})", self.int(int, depth)),
            _ => {
                format!("{value}.{}({})", self.random.pick(&["min", "max", "midpoint"]), self.int(int, depth))
            }
        }
    }

    fn comparison(&mut self, depth: usize) -> String {
        let (int, operator) = (self.some_int(), self.random.pick(&["<", "<=", ">", ">=", "==", "!="]));
        let ty = if self.random.percent(15) { self.some_type() } else { int.into() };
        // `Nest` is there to be a struct without marks.
        let ty = if ty.holds(&|part| *part == Type::Nest) { int.into() } else { ty };
        match ty {
            Type::Int(int) => format!("({} {operator} {})", self.int(int, depth), self.int(int, depth)),
            // Both sides are borrowed, so neither may change a variable.
            _ => self.frozen(|g| format!("(({}) {operator} ({}))", g.expr(&ty, depth), g.expr(&ty, depth))),
        }
    }

    fn test(&mut self, depth: usize) -> String {
        let int = self.some_int();
        match self.random.below(16) {
            0..=3 => {
                let operator = self.random.pick(&["&&", "&&", "||", "||", "&", "|", "^", "==", "<"]);
                format!("({} {operator} {})", self.expr(&Type::Bool, depth), self.expr(&Type::Bool, depth))
            }
            4 => format!("(!{})", self.expr(&Type::Bool, depth)),
            5 => {
                let kind = self.random.pick(&["add", "sub", "mul"]);
                format!("{}.overflowing_{kind}({}).1", self.int(int, depth), self.int(int, depth))
            }
            6 => format!("matches!({}, {})", self.int(int, depth), self.int_pattern(int)),
            7 => self.search(int, depth),
            _ => self.comparison(depth),
        }
    }
}
