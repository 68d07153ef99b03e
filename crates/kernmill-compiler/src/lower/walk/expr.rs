//! Each kind of expression, as a value or as a place.

use kernmill_lang::abi::description::{Callee, Describer};
use kernmill_lang::abi::enums::Definition;
use kernmill_tree::{Comparison, Operator};

use crate::hir::{Assignee, Expr, ExprKind, MarkedIndex, Message, StructName, Usage};
use crate::ir::{Stmt, Value};
use crate::lower::compare::{self, Order};
use crate::lower::scalar::{Num, Rounding};
use crate::lower::storage::Bounds;
use crate::lower::value::{Adaptor, EnumValue, FunctionValue, Place, RecordKind, Rvalue};
use crate::lower::{Flow, Lower, Stop, constants, data};
use crate::resolve::unsupported;
use crate::sorting::sort_by_key;

/// The most scalars that one array value may have.
const LARGEST_ARRAY: usize = 1 << 16;

impl Lower<'_> {
    pub(super) fn value(&mut self, expr: &Expr) -> Flow<Rvalue> {
        self.at(expr.position, |lower| {
            if unsupported::is_short_of_stack() {
                return lower.refuse(unsupported::TOO_DEEP);
            }
            lower.value_of(&expr.kind)
        })
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Flow<Vec<Rvalue>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub(super) fn truth(&mut self, expr: &Expr) -> Flow<Value> {
        let value = self.value(expr)?;
        Ok(self.places.num(&value)?.value)
    }

    pub(super) fn place(&mut self, expr: &Expr) -> Flow<Place> {
        self.place_for(expr, Usage::Read)
    }

    pub(super) fn place_for(&mut self, expr: &Expr, usage: Usage) -> Flow<Place> {
        self.at(expr.position, |lower| lower.place_of(&expr.kind, usage))
    }

    fn place_of(&mut self, kind: &ExprKind, usage: Usage) -> Flow<Place> {
        match kind {
            ExprKind::Local(local) => Ok(self.frame().locals[local].clone()),
            ExprKind::Captured(number) => Ok(self.frame().captured[*number].clone()),
            ExprKind::Field(base, name) => {
                self.place_for(base, usage).and_then(|base| self.places.field(base, name))
            }
            ExprKind::Index { base, index, marked } => {
                let base = self.place_for(base, usage)?;
                let index = self.value(index)?;
                match marked {
                    Some(marked) => self.call_index(*marked, base, index, usage),
                    None => Ok(self.places.index(base, &index, Bounds::Fault)?.place),
                }
            }
            ExprKind::Deref { reference, references_left } => self.deref(reference, *references_left, usage),
            temporary => self.value_of(temporary).map(Place::Fixed),
        }
    }

    fn call_index(&mut self, marked: MarkedIndex, base: Place, index: Rvalue, usage: Usage) -> Flow<Place> {
        let callee = match (usage, marked.mutable) {
            (Usage::Read, _) => marked.shared,
            (Usage::Write, Some(mutable)) => mutable,
            (Usage::Write, None) => {
                return self.refuse("this needs an `impl IndexMut` that is marked `#[device]`");
            }
        };
        let base = self.places.referent(base)?;
        let base = self.places.borrow(base, usage == Usage::Write)?;
        let reference = Place::Fixed(self.call(callee, vec![base, index], &[])?);
        Ok(self.places.follow(&reference)?.unwrap_or(reference))
    }

    pub(super) fn value_of(&mut self, kind: &ExprKind) -> Flow<Rvalue> {
        let unit = |()| Rvalue::unit();
        match kind {
            ExprKind::Number(scalar, bits) => Ok(self.scalars().literal(*scalar, *bits).into()),
            ExprKind::Text(text) => Ok(Rvalue::record(RecordKind::Text(text), [])),
            ExprKind::Constant(constant) => constants::value(self, constant),
            ExprKind::Function(callee) => Ok(FunctionValue::plain(*callee).into()),
            ExprKind::Closure(closure) => self.closure(closure),
            ExprKind::Refused(reason) => self.refuse(reason),

            ExprKind::Local(_)
            | ExprKind::Captured(_)
            | ExprKind::Field(..)
            | ExprKind::Index { .. }
            | ExprKind::Deref { .. } => {
                self.place_of(kind, Usage::Read).and_then(|place| self.places.read(&place))
            }
            ExprKind::Borrow { place, is_mutable } => {
                let place = self.place_for(place, Usage::writing_if(*is_mutable))?;
                self.places.borrow(place, *is_mutable)
            }

            ExprKind::Tuple(parts) => self.values(parts).map(Rvalue::tuple),
            ExprKind::Array(items) => self.values(items).map(|items| Rvalue::Array(items.into())),
            ExprKind::Repeat { item, len } => self.repeated(item, *len),
            ExprKind::Range { start, end, is_inclusive } => self.range(start, end, *is_inclusive),
            ExprKind::Struct { name, fields, rest } => self.struct_literal(**name, fields, rest.as_deref()),
            ExprKind::Variant { definition, variant, fields } => {
                self.variant_literal(definition, *variant, fields)
            }

            ExprKind::Call { callee, arguments } => {
                self.values(arguments).and_then(|arguments| self.call(*callee, arguments, &[]))
            }
            ExprKind::MethodCall { callee, receiver, arguments } => {
                self.method_call(*callee, receiver, arguments)
            }
            ExprKind::Invoke { function, arguments } => {
                let function = self.place(function)?;
                self.values(arguments).and_then(|arguments| self.invoke(function, arguments))
            }
            ExprKind::Compare { comparison, left, right, marked } => {
                self.comparison(*comparison, left, right, *marked).map(Rvalue::bool)
            }
            ExprKind::Cast(operand, to) => {
                let operand = self.value(operand).and_then(|operand| self.places.castable(&operand))?;
                Ok(self.scalars().cast(operand, *to).into())
            }
            ExprKind::And(left, right) => {
                let left = self.truth(left)?;
                self.choose(left, &mut |lower| lower.value(right), &mut |_| Ok(Rvalue::bool(left)))
            }
            ExprKind::Or(left, right) => {
                let left = self.truth(left)?;
                self.choose(left, &mut |_| Ok(Rvalue::bool(left)), &mut |lower| lower.value(right))
            }

            ExprKind::Assign { target, value } => {
                self.value(value).and_then(|value| self.assign(target, value)).map(unit)
            }
            ExprKind::CompoundAssign { operator, place, value, is_place_first } => {
                self.compound_assign(*operator, place, value, *is_place_first).map(unit)
            }

            ExprKind::Let { pattern, value, otherwise } => {
                self.let_statement(pattern, value, otherwise.as_deref()).map(unit)
            }
            ExprKind::Declare(locals) => {
                self.declare(locals);
                Ok(Rvalue::unit())
            }
            ExprKind::Block { statements, tail } => {
                statements.iter().try_for_each(|statement| self.value(statement).map(drop))?;
                self.value(tail)
            }
            ExprKind::Labelled(body) => self.labelled_block(body),
            ExprKind::If { condition, then, otherwise } => {
                self.conditional(condition, &mut |lower| lower.value(then), &mut |lower| {
                    lower.value(otherwise)
                })
            }
            ExprKind::Match { scrutinee, arms } => {
                let mut patterns = arms.iter().flat_map(|arm| &arm.alternatives);
                let usage = Usage::writing_if(patterns.any(|pattern| pattern.usage() == Usage::Write));
                self.place_for(scrutinee, usage).and_then(|place| self.arms(&place, arms))
            }
            ExprKind::Loop { condition, body, unroll } => {
                self.while_loop(condition.as_deref(), body, *unroll)
            }
            ExprKind::For { pattern, items, body, unroll } => self.for_loop(pattern, items, body, *unroll),
            ExprKind::Break { levels, value } => {
                self.value(value).and_then(|value| self.break_out(*levels, &value))
            }
            ExprKind::Continue { levels } => self.continue_loop(*levels),
            ExprKind::Return(value) => self.value(value).and_then(|value| self.return_value(&value)),
            ExprKind::Try { operand, conversion } => {
                self.value(operand).and_then(|operand| self.propagate(&operand, *conversion))
            }

            ExprKind::Panic(message) => self.panic(message),
            ExprKind::Print(message) => self.print(message).map(unit),
            ExprKind::WhenChecking(check) if self.shape.checked => self.value(check),
            ExprKind::WhenChecking(_) => Ok(Rvalue::unit()),
        }
    }

    fn deref(&mut self, reference: &Expr, references_left: usize, usage: Usage) -> Flow<Place> {
        let reference = self.place_for(reference, usage)?;
        let mut steps = self.places.autoderef(reference)?;
        if let [only] = &steps[..]
            && let Some((RecordKind::Opaque(ty), _)) = self.places.fields(only)?
        {
            return self.refuse(unsupported::has_deref(ty.short()));
        }
        Ok(steps.swap_remove((steps.len() - 1).saturating_sub(references_left)))
    }

    fn repeated(&mut self, item: &Expr, len: usize) -> Flow<Rvalue> {
        let item = self.value(item)?;
        if item.numbers().len().max(1).saturating_mul(len) > LARGEST_ARRAY {
            return self.refuse(format!(
                "an array in a kernel may have {LARGEST_ARRAY} scalars: keep more in a buffer"
            ));
        }
        Ok(Rvalue::Array(vec![item; len].into()))
    }

    fn range(&mut self, start: &Expr, end: &Expr, is_inclusive: bool) -> Flow<Rvalue> {
        let start = self.value(start)?;
        let end = self.value(end)?;
        Ok(Adaptor::Range { is_inclusive }.over(self.scalars(), start, Some(end)))
    }

    fn struct_literal(
        &mut self,
        name: StructName,
        given: &[(String, Expr)],
        rest: Option<&Expr>,
    ) -> Flow<Rvalue> {
        let mut fields = vec![];
        for (field, value) in given {
            fields.push((field.clone(), self.value(value)?));
        }
        match rest.map(|rest| self.value(rest)).transpose()? {
            Some(Rvalue::Record(RecordKind::Struct(base), values)) => {
                let others = base.fields.iter().cloned().zip(values.iter().cloned());
                fields.extend(others.filter(|(field, _)| given.iter().all(|(own, _)| own != field)));
            }
            Some(Rvalue::Record(RecordKind::Opaque(ty), _)) => return self.refuse(unsupported::opaque(ty)),
            _ => {}
        }
        if let Some(kept) = self.resolver.plain_types.kept_fields(name.impls.type_id) {
            fields.retain(|(field, _)| kept.iter().any(|reader| reader.name == field));
        }
        Ok(Rvalue::structure(name, fields))
    }

    fn variant_literal(
        &mut self,
        definition: &'static Definition,
        variant: usize,
        given: &[(usize, Expr)],
    ) -> Flow<Rvalue> {
        let mut fields = vec![];
        for (number, value) in given {
            fields.push((*number, self.value(value)?));
        }
        sort_by_key(&mut fields, |(number, _)| *number);
        let fields = fields.into_iter().map(|(_, value)| value).collect();
        Ok(EnumValue::new(self.b(), definition, variant, fields).into())
    }

    fn comparison(
        &mut self,
        comparison: Comparison,
        left: &Expr,
        right: &Expr,
        marked: Option<Describer>,
    ) -> Flow<Value> {
        let left = self.operand(left)?;
        let right = self.operand(right)?;
        let Some(marked) = marked else { return compare::operator(self, comparison, &left, &right) };
        let answer = self.call(Callee::Function(marked), vec![left, right], &[])?;
        Ok(Order::of_answer(self.b(), &answer).satisfies(self.b(), comparison))
    }

    /// A reference to one side of a comparison. Only a slice is left where it is, since the other side may change it.
    fn operand(&mut self, side: &Expr) -> Flow<Rvalue> {
        match self.place(side)? {
            slice if slice.is_slice() => Ok(Rvalue::reference(slice)),
            place => Ok(self.at(side.position, |lower| lower.places.read(&place))?.borrowed()),
        }
    }

    /// An operator on numbers, which rounds as the function that it is written in asks.
    pub(in crate::lower) fn operate(&mut self, operator: Operator, a: Num, b: Num) -> Num {
        let is_fast = self.frame().function.fast_math && !self.is_array_step;
        self.scalars().operate(operator, a, b, if is_fast { Rounding::FastMath } else { Rounding::AsWritten })
    }

    fn compound_assign(
        &mut self,
        operator: Operator,
        target: &Expr,
        operand: &Expr,
        is_place_first: bool,
    ) -> Flow<()> {
        let early = is_place_first.then(|| self.place_for(target, Usage::Write)).transpose()?;
        let operand = self.value(operand)?;
        let place = early.map_or_else(|| self.place_for(target, Usage::Write), Ok)?;
        let current = self.at(target.position, |lower| lower.places.read_num(&place))?;
        let operand = self.places.num(&operand)?;
        let result = self.operate(operator, current, operand);
        self.places.write(&place, &result.into())
    }

    fn assign(&mut self, target: &Assignee, value: Rvalue) -> Flow<()> {
        match target {
            Assignee::Discard => Ok(()),
            Assignee::Place(place) => {
                self.place_for(place, Usage::Write).and_then(|place| self.places.write(&place, &value))
            }
            Assignee::Parts(parts) => parts.iter().enumerate().try_for_each(|(k, (name, target))| {
                let part = match &value {
                    Rvalue::Array(items) => Place::Fixed(items[k].clone()),
                    record => self.places.field(Place::Fixed(record.clone()), name)?,
                };
                self.places.read(&part).and_then(|part| self.assign(target, part))
            }),
        }
    }

    fn words(&mut self, message: &Message) -> Flow<Vec<Value>> {
        let mut words = vec![];
        for (ty, value) in &message.values {
            let value = self.value(value)?;
            data::encode(&mut self.places, ty, &value, &mut words)?;
        }
        Ok(words)
    }

    fn print(&mut self, message: &Message) -> Flow<()> {
        let words = self.words(message)?;
        let report = self.scalars().report("print", Some(message.render));
        self.b().push(Stmt::Print(report, words));
        Ok(())
    }

    fn panic(&mut self, message: &Message) -> Flow<Rvalue> {
        let words = self.words(message)?;
        let never = self.b().bool(false);
        self.scalars().check_with(never, "panic", Some(message.render), words);
        Err(Stop::Diverged)
    }
}
