//! Patterns: whether one matches, and then the locals that it binds.
//!
//! A test has no branches. It reads every part that the pattern names, each under its guard, and joins the answers.

use kernmill_lang::abi::enums::{Definition, Variant};
use kernmill_tree::Comparison;

use crate::hir::{self, Arm, Bound, LocalId, NameBinding, Pattern, VariantName};
use crate::ir::{BinOp, Value};
use crate::lower::compare::{self, Relation};
use crate::lower::storage::Address;
use crate::lower::value::{Place, RecordKind, Rvalue};
use crate::lower::{Flow, Lower};
use crate::resolve::unsupported::{self, UNMARKED_ENUM};

/// A place that is being matched.
#[derive(Clone)]
struct Scrutinee {
    place: Place,
    /// The match has gone through a reference, after which names bind by reference.
    is_behind_reference: bool,
}

/// The outermost layer of a pattern, matched.
struct Destructured<'p> {
    fits: Value,
    /// What is left to match.
    parts: Vec<(&'p Pattern, Place)>,
}

impl Lower<'_> {
    /// Gives each of `locals` a variable with nothing in it.
    pub(super) fn declare(&mut self, locals: &[LocalId]) -> Vec<Address> {
        let variables = Vec::from_iter(locals.iter().map(|_| self.places.vacant()));
        self.frame_mut()
            .locals
            .extend(locals.iter().copied().zip(variables.iter().cloned().map(Place::Stored)));
        variables
    }

    /// The patterns for each of which the arm's body is lowered. A name that is bound by reference may be a different variable
    /// in each alternative, and no one reference could stand for them all.
    pub(super) fn alternatives<'p>(&mut self, arm: &'p Arm, place: &Place) -> Flow<&'p [Pattern]> {
        let is_ref = |pattern: &Pattern| matches!(pattern, Pattern::Bind { binding, .. } if binding.is_ref);
        Ok(match &arm.alternatives[..] {
            [whole @ Pattern::Either(cases)]
                if whole.has_bindings() && (whole.has(&is_ref) || self.places.follow(place)?.is_some()) =>
            {
                cases
            }
            all => all,
        })
    }

    pub(super) fn test(&mut self, pattern: &Pattern, place: Place) -> Flow<Value> {
        self.matches(pattern, &Scrutinee { place, is_behind_reference: false })
    }

    /// For a pattern that is known to match.
    pub(super) fn bind(&mut self, pattern: &Pattern, place: Place) -> Flow<()> {
        self.bind_all(pattern, &Scrutinee { place, is_behind_reference: false })
    }

    fn matches(&mut self, pattern: &Pattern, scrutinee: &Scrutinee) -> Flow<Value> {
        match pattern {
            Pattern::Any | Pattern::Rest | Pattern::Bind { inner: None, .. } => Ok(self.b().bool(true)),
            Pattern::Bind { inner: Some(inner), .. } => self.matches(inner, scrutinee),
            Pattern::Equals(bound) => {
                let value = Rvalue::reference(scrutinee.place.clone());
                let constant = self.bound(bound, &value)?;
                Ok(compare::compare(self, Relation::Structural, &value, &constant)?.is_equal)
            }
            Pattern::Range { start, end, is_inclusive } => {
                let value = self.places.read(&scrutinee.place)?;
                let mut is_inside = self.b().bool(true);
                if let Some(start) = start {
                    let start = self.bound(start, &value)?;
                    is_inside = compare::operator(self, Comparison::Le, &start, &value)?;
                }
                let Some(end) = end else { return Ok(is_inside) };
                let end = self.bound(end, &value)?;
                let comparison = if *is_inclusive { Comparison::Le } else { Comparison::Lt };
                let is_below = compare::operator(self, comparison, &value, &end)?;
                Ok(self.b().and(is_inside, is_below))
            }
            Pattern::Either(cases) => cases.iter().try_fold(self.b().bool(false), |any, case| {
                self.matches(case, scrutinee).map(|matches| self.b().or(any, matches))
            }),
            _ => {
                let (layer, is_behind_reference) = self.destructure(pattern, scrutinee)?;
                let Some(Destructured { fits, parts }) = layer else { return Ok(self.b().bool(false)) };
                parts.into_iter().try_fold(fits, |all, (part, place)| {
                    let matches = self.matches(part, &Scrutinee { place, is_behind_reference })?;
                    Ok(self.b().and(all, matches))
                })
            }
        }
    }

    /// A literal takes its type from the value that it is `matched` with.
    fn bound(&mut self, bound: &Bound, matched: &Rvalue) -> Flow<Rvalue> {
        match bound {
            Bound::Constant(constant) => self.value_of(constant),
            Bound::Literal(literal) => {
                let scalar = self.places.num(matched)?.scalar;
                let bits = hir::literal_bits(*literal, scalar).or_else(|reason| self.refuse(reason))?;
                Ok(self.scalars().literal(scalar, bits).into())
            }
        }
    }

    fn bind_all(&mut self, pattern: &Pattern, scrutinee: &Scrutinee) -> Flow<()> {
        match pattern {
            _ if !pattern.has_bindings() => Ok(()),
            Pattern::Bind { binding, inner } => {
                self.bind_name(binding, scrutinee)?;
                inner.iter().try_for_each(|inner| self.bind_all(inner, scrutinee))
            }
            Pattern::Either(cases) => self.bind_either(&pattern.locals(), cases, scrutinee),
            _ => {
                let (layer, is_behind_reference) = self.destructure(pattern, scrutinee)?;
                let Some(Destructured { parts, .. }) = layer else { return self.scalars().unreachable() };
                parts.into_iter().try_for_each(|(part, place)| {
                    self.bind_all(part, &Scrutinee { place, is_behind_reference })
                })
            }
        }
    }

    fn bind_name(&mut self, binding: &NameBinding, scrutinee: &Scrutinee) -> Flow<()> {
        let NameBinding { local, name, is_ref, is_mutable } = *binding;
        let value = match scrutinee.place.clone() {
            place if is_ref && is_mutable => self.places.borrow(place, true)?,
            place if is_ref || (scrutinee.is_behind_reference && !is_mutable) => Rvalue::reference(place),
            place => self.places.read(&place)?,
        };
        let place = self.places.local(value, is_mutable && !is_ref)?;
        // The names in the library's own functions would mean nothing to a user.
        if self.frame().blamed.is_none() && name != "self" {
            self.places.name(&place, name);
        }
        self.frame_mut().locals.insert(local, place);
        Ok(())
    }

    /// Going backwards, each case that matches overwrites the names, so that the first has the last word.
    fn bind_either(&mut self, locals: &[LocalId], cases: &[Pattern], scrutinee: &Scrutinee) -> Flow<()> {
        let variables = self.declare(locals);
        for case in cases.iter().rev() {
            let matches = self.matches(case, scrutinee)?;
            self.when(matches, &mut |lower| {
                lower.bind_all(case, scrutinee)?;
                locals.iter().zip(&variables).try_for_each(|(local, variable)| {
                    let bound = lower.frame().locals[local].clone();
                    lower.places.read(&bound).and_then(|value| lower.places.store(variable, &value))
                })
            })?;
        }
        self.frame_mut().locals.extend(locals.iter().copied().zip(variables.into_iter().map(Place::Stored)));
        Ok(())
    }

    /// Takes apart a reference, a record, an enum or a slice. It gives `None` if the pattern is known not to fit, and says
    /// whether the parts are behind a reference.
    fn destructure<'p>(
        &mut self,
        pattern: &'p Pattern,
        scrutinee: &Scrutinee,
    ) -> Flow<(Option<Destructured<'p>>, bool)> {
        if let Pattern::Deref(inner) = pattern {
            let place = self.places.follow(&scrutinee.place)?.unwrap_or(scrutinee.place.clone());
            return Ok((
                Some(Destructured { fits: self.b().bool(true), parts: vec![(inner, place)] }),
                false,
            ));
        }
        let mut steps = self.places.autoderef(scrutinee.place.clone())?;
        let is_behind_reference = scrutinee.is_behind_reference || steps.len() > 1;
        let place = steps.swap_remove(steps.len() - 1);
        let layer = match (pattern, place.enum_definition()) {
            (Pattern::Slice(parts), _) => self.destructure_slice(parts, place)?,
            (
                Pattern::Unit(name) | Pattern::TupleStruct(name, _) | Pattern::Struct(name, _),
                Some(definition),
            ) => self.destructure_enum(pattern, *name, definition, &place)?,
            _ => Some(self.destructure_record(pattern, place)?),
        };
        Ok((layer, is_behind_reference))
    }

    fn destructure_record<'p>(&mut self, pattern: &'p Pattern, place: Place) -> Flow<Destructured<'p>> {
        let is_cut_down =
            place.impls().is_some_and(|impls| self.resolver.plain_types.kept_fields(impls.type_id).is_some());
        let parts: Flow<_> = match (pattern, self.places.fields(&place)?) {
            (Pattern::TupleStruct(name, parts), _) if is_cut_down && parts.iter().any(Pattern::is_rest) => {
                self.refuse(format!(
                    "a kernel cannot count the fields of `{}`: put `#[device]` on its definition",
                    name.name
                ))
            }
            (_, Some((RecordKind::Opaque(ty), _))) => self.refuse(unsupported::opaque(ty)),
            (
                Pattern::Tuple(parts) | Pattern::TupleStruct(_, parts),
                Some((RecordKind::Tuple | RecordKind::Struct(_), fields)),
            ) => {
                let field =
                    |(part, k): (_, usize)| Ok((part, self.places.field(place.clone(), &k.to_string())?));
                spread(parts, fields.len()).map(field).collect()
            }
            (Pattern::Struct(VariantName { name, .. }, parts), Some((RecordKind::Struct(ty), _)))
                if ["Self", ty.name.own].contains(name) || ty.may_be_written(Some(name)) =>
            {
                parts.iter().map(|(name, part)| Ok((part, self.places.field(place.clone(), name)?))).collect()
            }
            _ => self.refuse(UNMARKED_ENUM),
        };
        Ok(Destructured { parts: parts?, fits: self.b().bool(true) })
    }

    fn destructure_enum<'p>(
        &mut self,
        pattern: &'p Pattern,
        name: VariantName,
        definition: &Definition,
        place: &Place,
    ) -> Flow<Option<Destructured<'p>>> {
        let variant = name
            .find(definition, &|variant| subpatterns(pattern, variant).is_some())
            .or_else(|reason| self.refuse(reason))?;
        let Some((fits, fields)) = self.places.downcast(place, variant)? else { return Ok(None) };
        let parts = subpatterns(pattern, &definition.variants[variant]).into_iter().flatten();
        Ok(Some(Destructured { fits, parts: parts.map(|(part, k)| (part, fields[k].clone())).collect() }))
    }

    fn destructure_slice<'p>(
        &mut self,
        patterns: &'p [Pattern],
        place: Place,
    ) -> Flow<Option<Destructured<'p>>> {
        let rest = patterns.iter().position(Pattern::is_rest);
        let before = rest.unwrap_or(patterns.len());
        let named = patterns.len() - usize::from(rest.is_some());
        if let Place::Fixed(Rvalue::Array(items)) = &place {
            let Some(spare) = items.len().checked_sub(named).filter(|&spare| spare == 0 || rest.is_some())
            else {
                return Ok(None);
            };
            let middle = rest.map(|k| (&patterns[k], Rvalue::Array(items[before..][..spare].into())));
            let others = spread(patterns, items.len()).map(|(part, k)| (part, items[k].clone()));
            let parts = others.chain(middle).map(|(part, value)| (part, Place::Fixed(value))).collect();
            return Ok(Some(Destructured { fits: self.b().bool(true), parts }));
        }
        let sequence = self.places.sequence(place)?;
        if named > 0 && sequence.is_of_nothing() {
            return Ok(None);
        }
        let b = self.b();
        let named = b.usize(named);
        let fits =
            if rest.is_some() { b.le(named, sequence.len) } else { b.binary(BinOp::Eq, named, sequence.len) };
        let spare = b.binary(BinOp::Sub, sequence.len, named);
        let place_of = |(k, part)| {
            let at = b.usize(k - usize::from(k > before));
            if Some(k) == rest {
                let len = b.select_or(fits, spare, 0);
                return (part, sequence.part(b, at, len));
            }
            let at = if k > before { b.add(spare, at) } else { at };
            (part, sequence.element(b, at, Some(fits)))
        };
        Ok(Some(Destructured { fits, parts: patterns.iter().enumerate().map(place_of).collect() }))
    }
}

/// Each part of `pattern` with the number of its field, or `None` if it could not be a pattern for this variant.
fn subpatterns<'p>(pattern: &'p Pattern, variant: &Variant) -> Option<Vec<(&'p Pattern, usize)>> {
    let len = variant.fields.len();
    match pattern {
        Pattern::TupleStruct(_, parts) => {
            let has_room =
                if parts.iter().any(Pattern::is_rest) { len + 1 >= parts.len() } else { len == parts.len() };
            let is_tuple = variant.fields.first().is_none_or(|&name| name == "0");
            (has_room && is_tuple).then(|| spread(parts, len).collect())
        }
        Pattern::Struct(_, parts) => {
            let field = |name| variant.fields.iter().position(|own| own == name);
            parts.iter().map(|(name, part)| Some((part, field(name)?))).collect()
        }
        _ => (len == 0).then(Vec::new),
    }
}

/// Each part other than `..`, with the place that it takes among `len`.
fn spread(parts: &[Pattern], len: usize) -> impl Iterator<Item = (&Pattern, usize)> {
    let rest = parts.iter().position(Pattern::is_rest).unwrap_or(parts.len());
    let place = move |k| if k < rest { k } else { k + len - parts.len() };
    parts.iter().enumerate().filter(move |(k, _)| *k != rest).map(move |(k, part)| (part, place(k)))
}
