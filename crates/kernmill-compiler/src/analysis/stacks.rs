//! Finds the local arrays that are read only where they have been written since they were filled.
//!
//! It looks for a stack's discipline. A *depth* is an integer below which every element has been written, and which is
//! not negative.
//!
//! ```text
//! v0 = get x0()                  a depth, if x0 is only ever given depths
//! check(v0 < 64)
//! store m0(v0, a)                now v0 + 1 is a depth too
//! if(0 < v0)                     and here v0 - 1 is one
//!   v1 = load m0(v0 - 1)         so this cannot see the fill
//! ```
//!
//! The first element always counts as written, so 0 and 1 are depths. All this holds only until a thread faults, after
//! which what it loads from a local array is unspecified anyway.

use std::ptr;

use crate::ir::*;

/// The stores that give an array its first values.
pub struct Fill<'a> {
    /// The first of them, or the loop that holds them.
    pub start: &'a Stmt,
    pub stores: Vec<&'a Stmt>,
    /// That of the first store.
    pub access: Access,
    pub first_value: Value,
    /// What follows it in its body, where every other access must lie.
    rest: &'a [Stmt],
}

/// The fills of which no load sees more than the first element.
pub fn unseen_fills(kernel: &Kernel) -> Vec<Fill<'_>> {
    let arrays = kernel.accessed().into_iter().filter(|&memory| kernel[memory].space == Space::Private);
    let mut fills = Vec::from_iter(arrays.filter_map(|memory| find_fill(kernel, &kernel.body, memory)));
    fills.retain(|fill| has_no_other_accesses(kernel, fill) && StackWalk::finds_no_stray_load(kernel, fill));
    fills
}

/// The first accesses to `memory`, if they store to its elements in order.
fn find_fill<'a>(kernel: &Kernel, body: &'a [Stmt], memory: MemoryId) -> Option<Fill<'a>> {
    let touches = |stmt: &Stmt| stmt.contains(&|inner| inner.touches(memory));
    let mut users = (0..body.len()).filter(|&k| touches(&body[k])).peekable();
    let first = *users.peek()?;
    let start = &body[first];
    let mut stores = vec![];
    let mut last = first;
    if let Some(store) = store_of_filling_loop(kernel, start, memory) {
        stores.push(store);
    } else if start.is_compound() {
        return find_fill(kernel, start.bodies().find(|inner| inner.iter().any(touches))?, memory);
    }
    for k in users {
        let Stmt::Store(access, _) = &body[k] else { break };
        if kernel.constant(access.at) != Some(stores.len() as u64) || kernel.guard(access).is_some() {
            break;
        }
        stores.push(&body[k]);
        last = k;
    }
    let Stmt::Store(access, values) = stores.first()? else { return None };
    let is_worth_it = start.is_compound() || stores.len() > 1;
    is_worth_it.then(|| Fill {
        start,
        access: *access,
        first_value: values[0],
        stores,
        rest: &body[last + 1..],
    })
}

/// The one access to `memory`, if `stmt` is a loop that stores one value to each element from the first on.
fn store_of_filling_loop<'a>(kernel: &Kernel, stmt: &'a Stmt, memory: MemoryId) -> Option<&'a Stmt> {
    let Stmt::For(range) = stmt else { return None };
    let mut users = range.body.iter().filter(|stmt| stmt.touches(memory));
    let (store @ Stmt::Store(access, values), None) = (users.next()?, users.next()) else { return None };
    let is_defined_within =
        |value| value == range.index || contains(&range.body, &|stmt| stmt.results() == [value]);
    let fills = range.body.iter().all(|stmt| matches!(stmt, Stmt::Let(_) | Stmt::Store(..)))
        && kernel.constant(range.start) == Some(0)
        && kernel.constant(range.end).is_some_and(|end| kernel[range.end].ty.integer(end) > 0)
        && (access.at == range.index || kernel[access.at].op == Op::Unary(UnOp::Convert, range.index))
        && kernel.guard(access).is_none()
        && !is_defined_within(values[0]);
    fills.then_some(store)
}

/// Whether every access but the fill's comes after it, and counts in the same scalars.
fn has_no_other_accesses(kernel: &Kernel, fill: &Fill) -> bool {
    let count = |body, test: &dyn Fn(&Access) -> bool| {
        let mut count = 0;
        walk(body, &mut |stmt| count += usize::from(stmt.access().is_some_and(test)));
        count
    };
    let is_of_array = |access: &Access| access.memory == fill.access.memory;
    let later = count(fill.rest, &|access| is_of_array(access) && access.size == fill.access.size);
    count(&kernel.body, &is_of_array) == fill.stores.len() + later
}

/// What a variable holds. Where paths meet, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contents {
    /// A depth even if the array is filled again.
    ZeroOrOne,
    Depth,
    Anything,
}

/// `base + offset`, where the base is a depth or nothing. It is never negative, so it has not wrapped.
#[derive(Clone, Copy, PartialEq)]
struct Element {
    base: Option<Value>,
    offset: i128,
}

/// What holds from some statement to the end of its body.
#[derive(PartialEq)]
enum Fact {
    IsDepth(Value),
    IsWritten(Element),
    AtLeast(Option<Value>, i128),
    IsChecked(Value),
}

/// No array is so long, and a depth plus this cannot wrap.
const FURTHEST_OFFSET: i128 = 1 << 20;

struct StackWalk<'a> {
    kernel: &'a Kernel,
    fill: &'a Fill<'a>,
    /// For each variable.
    contents: Vec<Contents>,
    /// The joined contents at the breaks to each label.
    exits: IdMap<Label, Vec<Contents>>,
    /// The variables that a call may change.
    clobbered: Vec<Var>,
    /// There are none before the fill, or after its body.
    facts: Vec<Fact>,
    has_stray_load: bool,
}

fn join(contents: &mut [Contents], other: &[Contents]) {
    contents.iter_mut().zip(other).for_each(|(own, &other)| *own = other.max(*own));
}

impl<'a> StackWalk<'a> {
    fn finds_no_stray_load(kernel: &'a Kernel, fill: &'a Fill<'a>) -> bool {
        let functions = Vec::from_iter(kernel.functions().into_iter().map(|function| &function.body));
        let mut walk = Self {
            kernel,
            fill,
            contents: vec![Contents::ZeroOrOne; kernel.vars.len()],
            exits: IdMap::default(),
            clobbered: assigned(&functions),
            facts: vec![],
            has_stray_load: false,
        };
        walk.body(&kernel.body, None);
        !walk.has_stray_load
    }

    fn is_after_fill(&self) -> bool {
        !self.facts.is_empty()
    }

    fn learn(&mut self, fact: Fact) {
        if self.is_after_fill() {
            self.facts.push(fact);
        }
    }

    /// A body that runs only if a condition has that value.
    fn body(&mut self, body: &[Stmt], condition: Option<(Value, bool)>) {
        let facts = self.facts.len();
        if let Some((condition, truth)) = condition {
            self.assume(condition, truth);
        }
        for stmt in body {
            if ptr::eq(stmt, self.fill.rest.as_ptr()) && !self.fill.rest.is_empty() {
                let stale = self.contents.iter_mut().filter(|contents| **contents == Contents::Depth);
                stale.for_each(|contents| *contents = Contents::Anything);
                self.facts.push(Fact::IsWritten(Element { base: None, offset: 0 }));
            }
            self.stmt(stmt);
        }
        self.facts.truncate(facts);
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let kernel = self.kernel;
        match stmt {
            Stmt::Get(value, var) if self.contents[var.index()] != Contents::Anything => {
                self.learn(Fact::IsDepth(*value))
            }
            Stmt::Set(var, value) => {
                self.contents[var.index()] = match kernel.constant(*value) {
                    Some(0 | 1) => Contents::ZeroOrOne,
                    _ if self.is_depth(*value) => Contents::Depth,
                    _ => Contents::Anything,
                }
            }
            Stmt::Let(value)
                if let Op::Select(condition, a, b) = kernel[*value].op
                    && self.is_depth_if(a, condition, true)
                    && self.is_depth_if(b, condition, false) =>
            {
                self.learn(Fact::IsDepth(*value))
            }
            Stmt::Check(ok, ..) => self.learn(Fact::IsChecked(*ok)),
            Stmt::Store(access, _) if stmt.touches(self.fill.access.memory) => {
                let happens =
                    kernel.guard(access).is_none_or(|guard| self.facts.contains(&Fact::IsChecked(guard)));
                if let Some(element) = self.element(access.at).filter(|_| happens) {
                    self.learn(Fact::IsWritten(element));
                }
            }
            _ if let Some(access) = stmt.access().filter(|_| stmt.touches(self.fill.access.memory)) => {
                let is_written = |element: Element| element.offset < self.written_from(element.base);
                self.has_stray_load |= !self.element(access.at).is_some_and(is_written);
            }
            Stmt::If(condition, then, otherwise) => self.branch(*condition, then, otherwise),
            Stmt::Block(_, body) => self.body(body, None),
            Stmt::Loop { .. } | Stmt::For(_) => self.repeat(stmt),
            Stmt::Break(label) => {
                join(self.exits.get_or_insert_with(*label, || self.contents.clone()), &self.contents);
                // No thread goes on from here, so it must add nothing where paths meet.
                self.contents.fill(Contents::ZeroOrOne);
            }
            Stmt::Define(function) => {
                // It may be called anywhere.
                let outside =
                    std::mem::replace(&mut self.contents, vec![Contents::Anything; kernel.vars.len()]);
                let facts = std::mem::take(&mut self.facts);
                self.body(&function.body, None);
                self.contents = outside;
                self.facts = facts;
            }
            Stmt::Call(_) => {
                self.clobbered.iter().for_each(|var| self.contents[var.index()] = Contents::Anything)
            }
            _ => {}
        }
        if let Some(exit) = stmt.label().and_then(|label| self.exits.remove(label)) {
            join(&mut self.contents, &exit);
        }
    }

    fn branch(&mut self, condition: Value, then: &[Stmt], otherwise: &[Stmt]) {
        let before = self.contents.clone();
        self.body(then, Some((condition, true)));
        let after_then = std::mem::replace(&mut self.contents, before);
        self.body(otherwise, Some((condition, false)));
        join(&mut self.contents, &after_then);
        if leaves(then) != leaves(otherwise) {
            self.assume(condition, leaves(otherwise));
        }
    }

    /// Walks a loop's body until the variables' contents stop growing.
    fn repeat(&mut self, stmt: &Stmt) {
        if let Stmt::For(range) = stmt
            && self.element(range.start).is_some()
            && self.is_depth(range.end)
        {
            self.learn(Fact::IsDepth(range.index));
            self.learn(Fact::IsWritten(Element { base: Some(range.index), offset: 0 }));
        }
        loop {
            let before = self.contents.clone();
            stmt.bodies().for_each(|body| self.body(body, None));
            join(&mut self.contents, &before);
            if self.contents == before {
                break;
            }
        }
    }

    fn assume(&mut self, condition: Value, truth: bool) {
        match (self.kernel[condition].op, truth) {
            (Op::Unary(UnOp::Not, inner), _) => self.assume(inner, !truth),
            (Op::Binary(BinOp::And, a, b), true) | (Op::Binary(BinOp::Or, a, b), false) => {
                self.assume(a, truth);
                self.assume(b, truth);
            }
            (Op::Binary(BinOp::Lt, a, b), true) => self.assume_above(b, a, 1),
            (Op::Binary(BinOp::Lt, a, b), false) => self.assume_above(a, b, 0),
            (Op::Binary(BinOp::Eq, a, b), false) if self.kernel.constant(b) == Some(0) => {
                self.assume_above(a, b, 1)
            }
            _ => {}
        }
    }

    /// Learns that `greater >= lesser + gap`.
    fn assume_above(&mut self, greater: Value, lesser: Value, gap: i128) {
        if let (Some(greater), Some(lesser)) = (self.element(greater), self.element(lesser)) {
            let least = self.least(lesser.base) + lesser.offset + gap;
            self.learn(Fact::AtLeast(greater.base, least - greater.offset));
        }
    }

    fn least(&self, base: Option<Value>) -> i128 {
        let bound = |fact: &Fact| match *fact {
            Fact::AtLeast(of, least) if of == base => least,
            _ => 0,
        };
        self.facts.iter().map(bound).fold(0, i128::max)
    }

    /// How many elements from `base` on are written, with no gap.
    fn written_from(&self, base: Option<Value>) -> i128 {
        (0..).take_while(|&offset| self.facts.contains(&Fact::IsWritten(Element { base, offset }))).count()
            as i128
    }

    fn is_depth(&self, value: Value) -> bool {
        self.element(value).is_some_and(|element| element.offset <= self.written_from(element.base))
    }

    fn is_depth_if(&mut self, value: Value, condition: Value, truth: bool) -> bool {
        let facts = self.facts.len();
        self.assume(condition, truth);
        let is_depth = self.is_depth(value);
        self.facts.truncate(facts);
        is_depth
    }

    fn element(&self, value: Value) -> Option<Element> {
        let kernel = self.kernel;
        let Def { ty, op, .. } = kernel[value];
        let signed = |bits| if ty.bits() == 64 { Ty::I64.integer(bits) } else { Ty::I32.integer(bits) };
        let element = match op {
            _ if !ty.is_integer() || !self.is_after_fill() => return None,
            Op::Const(bits) => Element { base: None, offset: signed(bits) },
            Op::Unary(UnOp::Convert | UnOp::Bitcast, a) => self.element(a)?,
            Op::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) => {
                let step = signed(kernel.constant(b)?);
                let Element { base, offset } = self.element(a)?;
                Element { base, offset: if op == BinOp::Add { offset + step } else { offset - step } }
            }
            _ if self.facts.contains(&Fact::IsDepth(value)) => Element { base: Some(value), offset: 0 },
            _ => return None,
        };
        (-self.least(element.base)..FURTHEST_OFFSET).contains(&element.offset).then_some(element)
    }
}
