//! The generator's state: what is in scope, and how much more it may write.

use kernmill_testkit::Random;

use crate::types::{Int, Type};

pub struct Generator {
    pub random: Random,
    /// The few integer types that this function prefers, so that not every operand is a cast.
    pub palette: Vec<Int>,
    /// It may divide by anything, index with anything, and assert.
    pub may_fault: bool,
    /// How many more compound expressions and statements it may write.
    pub fuel: usize,
    pub scope: Scope,
    pub helpers: Vec<Helper>,
    names: usize,
}

#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Vec<Variable>,
    pub labels: Vec<Label>,
    /// What `return` takes, where it is allowed.
    pub result: Option<Type>,
    pub loop_depth: usize,
}

#[derive(Clone)]
pub struct Variable {
    /// A name, or `(*name)` for a `&mut` parameter.
    pub place: String,
    pub ty: Type,
    pub mutable: bool,
}

#[derive(Clone)]
pub struct Label {
    pub name: String,
    pub is_loop: bool,
    /// What `break` takes.
    pub value: Option<Type>,
}

/// A generated function that later ones may call.
#[derive(Clone)]
pub struct Helper {
    pub name: String,
    pub by_value: Vec<Type>,
    /// The last parameter is a `&mut` of this.
    pub borrowed: Type,
    pub result: Type,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let palette = (0..1 + seed % 3).map(|_| Int::random(&mut random)).collect();
        let may_fault = random.percent(25);
        Self { random, palette, may_fault, fuel: 0, scope: Scope::default(), helpers: vec![], names: 0 }
    }

    pub fn spend(&mut self) -> bool {
        let had = self.fuel > 0;
        self.fuel -= usize::from(had);
        had
    }

    /// Whether to write the form of an operation that can fault.
    pub fn dares(&mut self) -> bool {
        self.may_fault && self.random.percent(40)
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn declare(&mut self, ty: impl Into<Type>, mutable: bool) -> String {
        let place = self.name("v");
        self.scope.variables.push(Variable { place: place.clone(), ty: ty.into(), mutable });
        place
    }

    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let written = write(self);
        self.scope = outer;
        written
    }

    /// For code that may neither change a variable nor jump out: closures, guards, and whatever is
    /// evaluated while something is borrowed.
    pub fn frozen<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|g| {
            g.scope.variables.iter_mut().for_each(|variable| variable.mutable = false);
            (g.scope.labels, g.scope.result) = (vec![], None);
            write(g)
        })
    }

    pub fn some_int(&mut self) -> Int {
        if self.random.percent(92) {
            return self.random.pick(&self.palette);
        }
        Int::random(&mut self.random)
    }

    pub fn some_type(&mut self) -> Type {
        let int = Type::Int(self.some_int());
        match self.random.below(20) {
            0 | 1 => Type::Bool,
            2..=5 => Type::Array(Box::new(int), 2 + self.random.below(4)),
            6 => Type::Tuple(Box::new([int, self.some_type()])),
            7 | 8 => int.optional(),
            9 => self.random.pick(&[Type::Pair, Type::Nest]),
            10 => {
                let elements =
                    [Type::Pair, Type::Choice, Type::Bool, int.optional(), Type::Array(Box::new(int), 2)];
                Type::Array(Box::new(self.random.pick(&elements)), 2)
            }
            11 | 12 => Type::Choice,
            13 => Type::Result(Box::new(int)),
            _ => int,
        }
    }

    /// A variable, or a field or element of one, whose type passes `test`.
    pub fn place(&mut self, mutable: bool, test: &dyn Fn(&Type) -> bool) -> Option<(String, Type)> {
        let suits = |variable: &&Variable| (variable.mutable || !mutable) && variable.ty.holds(test);
        let variables: Vec<_> = self.scope.variables.iter().filter(suits).cloned().collect();
        if variables.is_empty() {
            return None;
        }
        let Variable { mut place, mut ty, .. } = self.random.pick(&variables);
        loop {
            let mut parts = ty.fields();
            if let Type::Array(element, _) = &ty {
                parts.push(("", (**element).clone()));
            }
            parts.retain(|(_, part)| part.holds(test));
            if parts.is_empty() || (test(&ty) && self.random.percent(25)) {
                return Some((place, ty));
            }
            let (field, part) = self.random.pick(&parts);
            place += &match ty {
                Type::Array(_, len) => format!("[{}]", self.frozen(|g| g.index(len))),
                _ => format!(".{field}"),
            };
            ty = part;
        }
    }

    pub fn place_of(&mut self, ty: &Type, mutable: bool) -> Option<String> {
        self.place(mutable, &|other| other == ty).map(|(place, _)| place)
    }

    /// A `usize` that is below `len` unless the function may fault.
    pub fn index(&mut self, len: usize) -> String {
        let integers = self.scope.variables.iter().filter(|variable| matches!(variable.ty, Type::Int(_)));
        let integers: Vec<_> = integers.map(|variable| variable.place.clone()).collect();
        if integers.is_empty() || self.random.percent(30) {
            return self.random.below(len).to_string();
        }
        let (from, end) = (self.random.pick(&integers), len + usize::from(self.dares()));
        match self.random.below(4) {
            0 => format!("({from} as u8 as usize).min({})", end - 1),
            1 => format!("({from} & {}) as usize", end - 1),
            2 if self.random.percent(50) => format!("{from} as usize % {end}"),
            2 => format!("if ({from} as u16) < {end} {{ {from} as u16 as usize }} else {{ 0 }}"),
            _ => format!("({from} as u32 % {end}) as usize"),
        }
    }
}
