//! Expressions that give arrays, tuples, structs and enums.

use crate::scope::Generator;
use crate::types::{self, Type, U8};

impl Generator {
    pub fn aggregate(&mut self, ty: &Type, depth: usize) -> String {
        match (ty, self.random.below(6)) {
            (Type::Option(inner), 0..=4) => self.option(inner, depth),
            (Type::Result(inner), 0) => {
                format!("{}.ok_or({})", self.expr(&inner.optional(), depth), self.int(U8, depth))
            }
            (Type::Result(inner), 1) => {
                format!("{}.and_then({})", self.expr(ty, depth), self.closure(&[inner], ty, depth))
            }
            (Type::Array(element, _), 0) => {
                format!("{}.map({})", self.expr(ty, depth), self.closure(&[element], element, depth))
            }
            (Type::Pair, 0 | 1) => {
                let (field, part) = self.random.pick(&ty.fields());
                format!("(Pair {{ {field}: {}, ..{} }})", self.expr(&part, depth), self.leaf(ty))
            }
            _ => self.construct(ty, depth),
        }
    }

    pub fn construct(&mut self, ty: &Type, depth: usize) -> String {
        match ty {
            Type::Array(element, len) if self.random.percent(35) => {
                format!("[{}; {len}]", self.expr(element, depth))
            }
            Type::Array(element, len) => {
                format!("[{}]", Vec::from_iter((0..*len).map(|_| self.expr(element, depth / 2))).join(", "))
            }
            Type::Tuple(parts) => {
                format!("({}, {})", self.expr(&parts[0], depth), self.expr(&parts[1], depth))
            }
            Type::Option(inner) if self.random.percent(20) => format!("None::<{inner}>"),
            Type::Option(inner) if self.random.percent(50) => format!("Some({})", self.expr(inner, depth)),
            Type::Option(inner) => {
                format!("{}.then_some({})", self.expr(&Type::Bool, depth), self.expr(inner, depth))
            }
            Type::Result(inner) if self.random.percent(60) => {
                format!("Ok::<_, u8>({})", self.expr(inner, depth))
            }
            Type::Result(inner) => format!("Err::<{inner}, _>({})", self.int(U8, depth)),
            Type::Choice => {
                let (name, fields) = types::variant(&mut self.random);
                let fields = Vec::from_iter(fields.iter().map(|(field, ty)| (*field, self.expr(ty, depth))));
                format!("({})", types::written(name, &fields, self.random.percent(50)))
            }
            Type::Pair | Type::Nest => {
                let mut fields = ty.fields();
                // Fields are evaluated as they are written, not as they are declared.
                fields.rotate_left(self.random.below(2));
                let fields =
                    fields.iter().map(|(name, field)| format!("{name}: {}", self.expr(field, depth)));
                format!("({ty} {{ {} }})", Vec::from_iter(fields).join(", "))
            }
            Type::Bool | Type::Int(_) => self.expr(ty, depth),
        }
    }

    fn option(&mut self, inner: &Type, depth: usize) -> String {
        let ty = inner.optional();
        match (inner, self.random.below(10)) {
            (&Type::Int(int), 0..=3) => {
                let kind = self.random.pick(&["add", "sub", "mul", "div", "rem"]);
                format!("{}.checked_{kind}({})", self.int(int, depth), self.int(int, depth))
            }
            (&Type::Int(int), 4 | 5) => self.selection(int, depth),
            (_, 6) => format!("{}.or({})", self.expr(&ty, depth), self.expr(&ty, depth)),
            (_, 7) => format!("{}.map({})", self.expr(&ty, depth), self.closure(&[inner], inner, depth)),
            (_, 8) => format!("{}.filter({})", self.expr(&ty, depth), self.predicate(inner, depth)),
            _ => format!("{}.and_then({})", self.expr(&ty, depth), self.closure(&[inner], &ty, depth)),
        }
    }
}
