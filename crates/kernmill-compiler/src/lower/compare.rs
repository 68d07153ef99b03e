//! `==`, `<`, `cmp` and their kin, on scalars and on what is built from them.
//!
//! A tuple, an array or a type with a derived impl is compared part by part, and the first difference decides. That takes no
//! branch, unless a later part may need a call or a load.

use kernmill_lang::abi::description::Callee;
use kernmill_lang::abi::enums::{ORDERING, SOME};
use kernmill_lang::abi::impls::Impls;
use kernmill_lang::abi::types::Scalar;
use kernmill_tree::{Comparison, Unroll};

use super::scalar::Num;
use super::value::{EnumValue, Place, RecordKind, Rvalue};
use super::{Flow, Lower};
use crate::ir::{BinOp, IrBuilder, Ty, Value};
use crate::resolve::unsupported;

/// The method by which two values are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Eq,
    /// As a constant in a pattern does: field by field, whatever its type's `==` is.
    Structural,
    PartialCmp,
    Cmp,
}

impl Relation {
    pub fn of(comparison: Comparison) -> Self {
        if matches!(comparison, Comparison::Eq | Comparison::Ne) { Self::Eq } else { Self::PartialCmp }
    }

    fn orders(self) -> bool {
        matches!(self, Self::PartialCmp | Self::Cmp)
    }

    /// The marked impl, and whether there is a derived one.
    fn find(self, impls: Impls) -> (Option<Callee>, bool) {
        match self {
            Self::Eq => (impls.eq, impls.derives.partial_eq),
            Self::Structural => (None, true),
            Self::PartialCmp => (impls.partial_cmp, impls.derives.partial_ord),
            Self::Cmp => (impls.cmp, impls.derives.ord),
        }
    }

    fn trait_name(self) -> &'static str {
        match self {
            Self::Eq | Self::Structural => "PartialEq",
            Self::PartialCmp => "PartialOrd",
            Self::Cmp => "Ord",
        }
    }
}

/// How one value stands to another. At most one of the three holds, and a test of equality never finds the other two.
#[derive(Clone, Copy)]
pub struct Order {
    pub is_less: Value,
    pub is_equal: Value,
    pub is_greater: Value,
}

impl Order {
    fn equal_if(b: &mut IrBuilder, is_equal: Value) -> Self {
        Self { is_less: b.bool(false), is_equal, is_greater: b.bool(false) }
    }

    fn of_numbers(b: &mut IrBuilder, relation: Relation, x: Value, y: Value) -> Self {
        let is_equal = b.binary(BinOp::Eq, x, y);
        match relation.orders() {
            true => Self { is_less: b.lt(x, y), is_equal, is_greater: b.lt(y, x) },
            false => Self::equal_if(b, is_equal),
        }
    }

    /// From what the user's `eq`, `partial_cmp` or `cmp` has returned.
    pub fn of_answer(b: &mut IrBuilder, answer: &Rvalue) -> Self {
        match answer {
            Rvalue::Enum(ordering) if std::ptr::eq(ordering.definition, &ORDERING) => {
                let [is_less, is_equal, is_greater] = [0, 1, 2].map(|variant| ordering.is(b, variant));
                Self { is_less, is_equal, is_greater }
            }
            Rvalue::Enum(option) => {
                let never = b.bool(false);
                let unordered = Self::equal_if(b, never);
                let Some([ordering]) = option.fields(SOME) else { return unordered };
                let is_ordered = option.is(b, SOME);
                let order = Self::of_answer(b, ordering);
                Self::select(b, is_ordered, order, unordered)
            }
            is_equal => Self::equal_if(b, is_equal.numbers()[0].value),
        }
    }

    fn select(b: &mut IrBuilder, condition: Value, then: Self, otherwise: Self) -> Self {
        Self {
            is_less: b.select(condition, then.is_less, otherwise.is_less),
            is_equal: b.select(condition, then.is_equal, otherwise.is_equal),
            is_greater: b.select(condition, then.is_greater, otherwise.is_greater),
        }
    }

    fn packed(self) -> Rvalue {
        Rvalue::tuple([self.is_less, self.is_equal, self.is_greater].map(Rvalue::bool))
    }

    fn unpacked(packed: Rvalue) -> Self {
        let numbers = packed.numbers();
        Self { is_less: numbers[0].value, is_equal: numbers[1].value, is_greater: numbers[2].value }
    }

    pub fn satisfies(self, b: &mut IrBuilder, comparison: Comparison) -> Value {
        match comparison {
            Comparison::Eq => self.is_equal,
            Comparison::Ne => b.not(self.is_equal),
            Comparison::Lt => self.is_less,
            Comparison::Le => b.or(self.is_less, self.is_equal),
            Comparison::Gt => self.is_greater,
            Comparison::Ge => b.or(self.is_greater, self.is_equal),
        }
    }

    /// As an `Ordering`, which is `Equal` if there is no order.
    pub fn ordering(self, b: &mut IrBuilder) -> Rvalue {
        let [less, greater] = [u64::MAX, 1].map(|sign| b.constant(Ty::I32, sign));
        let not_less = b.select_or(self.is_greater, greater, 0);
        let tag = Num::new(Scalar::I32, b.select(self.is_less, less, not_less));
        EnumValue { tag, ..EnumValue::new(b, &ORDERING, 0, vec![]) }.into()
    }

    pub fn partial_ordering(self, b: &mut IrBuilder) -> Rvalue {
        let differ = b.or(self.is_less, self.is_greater);
        EnumValue::option(b.or(differ, self.is_equal), self.ordering(b)).into()
    }
}

/// One of the six operators, where the types of its two sides have shown no marked impl.
pub fn operator(lower: &mut Lower, comparison: Comparison, a: &Rvalue, b: &Rvalue) -> Flow<Value> {
    let Some([x, y]) = numbers(lower, a, b)? else {
        return Ok(compare(lower, Relation::of(comparison), a, b)?.satisfies(lower.b(), comparison));
    };
    let b = lower.b();
    Ok(match comparison {
        Comparison::Eq => b.binary(BinOp::Eq, x, y),
        Comparison::Ne => b.ne(x, y),
        Comparison::Lt => b.lt(x, y),
        Comparison::Le => b.le(x, y),
        Comparison::Gt => b.lt(y, x),
        Comparison::Ge => b.le(y, x),
    })
}

/// The numbers that `a` and `b` are or refer to, in a type that the IR can compare.
fn numbers(lower: &mut Lower, a: &Rvalue, b: &Rvalue) -> Flow<Option<[Value; 2]>> {
    let places = &mut lower.places;
    let referents = [places.referent(Place::Fixed(a.clone()))?, places.referent(Place::Fixed(b.clone()))?];
    if !referents.iter().all(Place::is_number) {
        return Ok(None);
    }
    let nums = [places.read_num(&referents[0])?, places.read_num(&referents[1])?];
    Ok(Some(nums.map(|num| match num.scalar {
        Scalar::Bool => places.b().convert(Ty::U32, num.value),
        _ => places.scalars.widen_half(num).value,
    })))
}

pub fn compare(lower: &mut Lower, relation: Relation, a: &Rvalue, b: &Rvalue) -> Flow<Order> {
    use RecordKind::{Opaque, Struct, Tuple};
    use Rvalue::{Array, Enum, Record};
    if let Some([x, y]) = numbers(lower, a, b)? {
        return Ok(Order::of_numbers(lower.b(), relation, x, y));
    }
    let a = lower.places.referent(Place::Fixed(a.clone()))?;
    let b = lower.places.referent(Place::Fixed(b.clone()))?;
    if a.is_slice() || b.is_slice() {
        return slices(lower, relation, a, b);
    }
    if let (Some(impls), Some(other)) = (a.impls(), b.impls()) {
        match relation.find(impls) {
            // An impl for two different types is found only where they are compared directly.
            _ if impls.type_id != other.type_id => return unmarked(lower, relation, &a),
            (_, true) => {}
            (Some(marked), false) => {
                let arguments = vec![lower.places.borrow(a, false)?, lower.places.borrow(b, false)?];
                let answer = lower.call(marked, arguments, &[])?;
                return Ok(Order::of_answer(lower.b(), &answer));
            }
            (None, false) => return unmarked(lower, relation, &a),
        }
    }
    match (&lower.places.read(&a)?, &lower.places.read(&b)?) {
        (Enum(x), Enum(y)) => enums(lower, relation, x, y),
        (Array(x), Array(y)) | (Record(Tuple, x), Record(Tuple, y)) => in_turn(lower, relation, x, y),
        (Record(Struct(_), x), Record(Struct(_), y)) if relation == Relation::Structural => {
            in_turn(lower, relation, x, y)
        }
        (Record(Struct(ty), _), Record(Struct(_), _)) => {
            let mut declared = |place: &Place| {
                let field = |name: &&str| {
                    lower.places.field(place.clone(), name).and_then(|field| lower.places.read(&field))
                };
                ty.name.impls.derives.fields.iter().map(field).collect::<Flow<Vec<_>>>()
            };
            let (x, y) = (declared(&a)?, declared(&b)?);
            in_turn(lower, relation, &x, &y)
        }
        (Record(Opaque(ty), x), Record(Opaque(other), y))
            if ty == other
                && (relation == Relation::Structural
                    || relation == Relation::Eq && lower.resolver.plain_types.has_equality(*ty)) =>
        {
            in_turn(lower, relation, x, y)
        }
        (Record(Struct(_), _), Record(Opaque(ty), _)) | (Record(Opaque(ty), _), Record(Struct(_), _)) => {
            lower.refuse(unsupported::opaque(*ty))
        }
        (Enum(_) | Record(Struct(_) | Opaque(_), _), _) => unmarked(lower, relation, &a),
        (Array(_) | Record(Tuple, _) | Rvalue::Num(_), other) => {
            lower.places.unsupported("comparing with", other)
        }
        (other, _) => lower.places.unsupported("comparing", other),
    }
}

fn unmarked<T>(lower: &mut Lower, relation: Relation, place: &Place) -> Flow<T> {
    let ty = lower.places.read(place)?.describe();
    let name = relation.trait_name();
    lower.refuse(format!(
        "a kernel cannot compare this {ty}: put `#[device]` above its `#[derive({name})]` or its `impl {name}`"
    ))
}

/// What `next` gives where `condition` holds, and elsewhere `otherwise`. `parts` are what `next` compares.
fn only_where(
    lower: &mut Lower,
    condition: Value,
    parts: &[Rvalue],
    next: &dyn Fn(&mut Lower) -> Flow<Order>,
    otherwise: Order,
) -> Flow<Order> {
    let has_effect = |part: &Rvalue| {
        let has_marked = |impls: Impls| impls.eq.or(impls.partial_cmp).or(impls.cmp).is_some();
        matches!(part, Rvalue::Ref(_)) || part.impls().is_some_and(has_marked)
    };
    if lower.places.kernel().constant(condition).is_none() && !parts.iter().any(|part| part.has(&has_effect))
    {
        let order = next(lower)?;
        return Ok(Order::select(lower.b(), condition, order, otherwise));
    }
    let chosen =
        lower.choose(condition, &mut |lower| next(lower).map(Order::packed), &mut |_| Ok(otherwise.packed()));
    chosen.map(Order::unpacked)
}

fn in_turn(lower: &mut Lower, relation: Relation, a: &[Rvalue], b: &[Rvalue]) -> Flow<Order> {
    let may_be_equal = lower.b().bool(relation.orders() || a.len() == b.len());
    let mut order = Order::equal_if(lower.b(), may_be_equal);
    for (x, y) in a.iter().zip(b) {
        order = only_where(
            lower,
            order.is_equal,
            std::slice::from_ref(x),
            &|lower| compare(lower, relation, x, y),
            order,
        )?;
    }
    let builder = lower.b();
    let [x, y] = [a, b].map(|side| builder.usize(side.len()));
    let of_lengths = Order::of_numbers(builder, relation, x, y);
    Ok(Order::select(builder, order.is_equal, of_lengths, order))
}

/// The discriminants decide, and between two values of one variant their fields.
fn enums(lower: &mut Lower, relation: Relation, a: &EnumValue, b: &EnumValue) -> Flow<Order> {
    let mut order = compare(lower, relation, &a.tag.into(), &b.tag.into())?;
    for variant in 0..a.payloads.len() {
        let (Some(x @ [_, ..]), Some(y)) = (a.fields(variant), b.fields(variant)) else { continue };
        let [first, second] = [a, b].map(|side| side.is(lower.b(), variant));
        let both = lower.b().and(first, second);
        order = only_where(lower, both, x, &|lower| in_turn(lower, relation, x, y), order)?;
    }
    Ok(order)
}

/// The same as [`in_turn`], in a loop.
fn slices(lower: &mut Lower, relation: Relation, a: Place, b: Place) -> Flow<Order> {
    let a = lower.places.sequence(a)?;
    let b = lower.places.sequence(b)?;
    let builder = lower.b();
    let of_lengths = Order::of_numbers(builder, relation, a.len, b.len);
    if a.is_of_nothing() || b.is_of_nothing() {
        return Ok(of_lengths);
    }
    let zero = builder.usize(0);
    let shorter = builder.binary(BinOp::Min, a.len, b.len);
    let count = if relation.orders() { shorter } else { builder.select(of_lengths.is_equal, shorter, zero) };
    let order = lower.exitable(&mut |lower, exit| {
        lower.count(zero, count, Unroll::BySize, &mut |lower, k| {
            let [x, y] = [&a, &b].map(|side| Rvalue::reference(side.element(lower.b(), k, None)));
            let order = compare(lower, relation, &x, &y)?;
            lower.unless(order.is_equal, &mut |lower| lower.leave(exit, &order.packed()))
        })?;
        Ok(of_lengths.packed())
    });
    order.map(Order::unpacked)
}
