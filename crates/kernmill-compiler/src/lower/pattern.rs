//! Patterns: whether one matches, and then the locals that it binds.

use kernmill_lang::abi::enums::{Definition, Variant};
use kernmill_lang::abi::note::Note;
use kernmill_lang::abi::tree::{Arm, Bound, Mention, Pattern, VariantPath};

use super::compare::Equality;
use super::storage::{Shape, Slot, Stored};
use super::value::{Form, Place, Val, short_name};
use super::{Flow, Lower};
use crate::ir::{BinOp, Kernel, Value};

/// A place being matched. `through` is set once the match has gone through a reference, after which
/// names bind by reference.
#[derive(Clone)]
struct Subject {
    place: Place,
    through: bool,
}

impl Lower<'_> {
    fn key(&self, mention: Mention) -> u32 {
        self.frame().description.function.locals[mention]
    }

    pub(super) fn variable(&mut self, mention: Mention) -> Flow<Place> {
        let place = self.frame().locals.get(&self.key(mention)).cloned();
        place.map_or_else(|| self.unset(), Ok)
    }

    /// Where a new local keeps `value`. An array goes to storage at once, not at each index.
    pub(super) fn local(&mut self, value: Val, mutable: bool) -> Flow<Place> {
        let indexable = value.has(&|part| matches!(part, Val::Array(_)))
            && !value.has(&|part| matches!(part, Val::Ref(_)));
        if mutable || (indexable && !self.is_constant(&value)) {
            return self.spill(&value).map(Place::Stored);
        }
        Ok(Place::Fixed(value))
    }

    /// Lets the generated code call what is in a user's local by its name.
    fn name(&mut self, place: &Place, name: &'static str) {
        fn name_vars(kernel: &mut Kernel, slot: &Slot, name: &'static str) {
            match &*slot.shape.borrow() {
                Shape::Var(_, var) => kernel.var_names[var.index()] = Some(name),
                Shape::Record(_, slots) => slots.iter().for_each(|slot| name_vars(kernel, slot, name)),
                _ => {}
            }
        }
        match place {
            _ if self.frame().pinned.is_some() || name == "self" => {}
            Place::Fixed(Val::Array(_)) => {}
            Place::Fixed(value) => drop(value.map_numbers(&mut |num| {
                self.b.name(num.value, name);
                num.value
            })),
            Place::Stored(stored) => name_vars(&mut self.b.kernel, &stored.slot, name),
        }
    }

    /// `let x;`
    pub(super) fn declare_only(&mut self, pattern: &Pattern) -> Vec<(u32, Stored)> {
        let mut declared = vec![];
        each_binding(pattern, &mut |mention| declared.push((self.key(mention), self.fresh())));
        self.frame_mut()
            .locals
            .extend(declared.iter().map(|(key, stored)| (*key, Place::Stored(stored.clone()))));
        declared
    }

    /// The patterns for each of which the arm's body is lowered. A guard is tried for each alternative that matches, which
    /// shows if they bind differently. And a name that is bound by reference may be a different variable in each.
    pub(super) fn alternatives(&mut self, arm: &'static Arm, subject: &Place) -> Flow<&'static [Pattern]> {
        let alternatives = match &arm.pattern {
            Pattern::Either(cases)
                if has_bindings(&arm.pattern)
                    && (arm.guard.is_some() || has_ref(&arm.pattern) || self.follow(subject)?.is_some()) =>
            {
                cases
            }
            whole => std::slice::from_ref(whole),
        };
        fn nests(pattern: &Pattern) -> bool {
            matches!(pattern, Pattern::Either(_)) && has_bindings(pattern)
                || children(pattern).into_iter().any(nests)
        }
        if arm.guard.is_some() && alternatives.iter().any(nests) {
            return self.refuse("under a guard, `|` between patterns that bind names must be outermost");
        }
        Ok(alternatives)
    }

    pub(super) fn test(&mut self, pattern: &'static Pattern, place: Place) -> Flow<Value> {
        self.matches(pattern, Subject { place, through: false })
    }

    pub(super) fn bind(&mut self, pattern: &'static Pattern, place: Place) -> Flow<()> {
        self.bind_to(pattern, Subject { place, through: false })
    }

    fn bound(&mut self, bound: &Bound, like: &Val) -> Flow<Val> {
        let description = self.frame().description.clone();
        match bound {
            Bound::Number(digits) => {
                self.num(like).and_then(|like| self.number(digits, like.scalar)).map(Val::from)
            }
            Bound::Constant(note) if let Note::Constant(constant, comparable) = &description.notes[*note] => {
                self.constant(constant, *comparable)
            }
            Bound::Constant(_) => self.mismatched_note(),
        }
    }

    fn matches(&mut self, pattern: &'static Pattern, subject: Subject) -> Flow<Value> {
        match pattern {
            Pattern::Equals(bound) => {
                let value = self.read(&subject.place)?;
                let constant = self.bound(bound, &value)?;
                self.equal(&value, &constant, Equality::Structural)
            }
            Pattern::Range(start, end, inclusive) => {
                let (value, mut inside) = (self.read(&subject.place)?, self.b.bool(true));
                if let Some(start) = start {
                    inside = self.bound(start, &value).and_then(|start| self.less(&start, &value, true))?;
                }
                let Some(end) = end else { return Ok(inside) };
                let below = self.bound(end, &value).and_then(|end| self.less(&value, &end, *inclusive))?;
                Ok(self.b.and(inside, below))
            }
            Pattern::Either(cases) => cases.iter().try_fold(self.b.bool(false), |any, case| {
                self.matches(case, subject.clone()).map(|matches| self.b.or(any, matches))
            }),
            _ => {
                let (fits, parts) = self.open(pattern, subject)?;
                parts.into_iter().try_fold(fits, |all, (pattern, part)| {
                    self.matches(pattern, part).map(|matches| self.b.and(all, matches))
                })
            }
        }
    }

    fn bind_to(&mut self, pattern: &'static Pattern, subject: Subject) -> Flow<()> {
        match *pattern {
            _ if !has_bindings(pattern) => return Ok(()),
            Pattern::Bind { name, mention, by_ref, mutable, .. } => {
                let value = match subject.place.clone() {
                    place if by_ref && mutable => self.borrow(place, true)?,
                    place if by_ref || (subject.through && !mutable) => Val::reference(place),
                    place => self.read(&place)?,
                };
                let (key, place) = (self.key(mention), self.local(value, mutable && !by_ref)?);
                self.name(&place, name);
                self.frame_mut().locals.insert(key, place);
            }
            Pattern::Either(cases) => return self.bind_either(pattern, cases, &subject),
            _ => {}
        }
        self.open(pattern, subject)?.1.into_iter().try_for_each(|(pattern, part)| self.bind_to(pattern, part))
    }

    /// Going backwards, each case that matches overwrites the names, so that the first has the last word.
    fn bind_either(&mut self, whole: &Pattern, cases: &'static [Pattern], subject: &Subject) -> Flow<()> {
        let shared = self.declare_only(whole);
        for case in cases.iter().rev() {
            let matches = self.matches(case, subject.clone())?;
            self.when(matches, &mut |lower| {
                lower.bind_to(case, subject.clone())?;
                shared.iter().try_for_each(|(key, stored)| {
                    let own = lower.frame().locals[key].clone();
                    lower.read(&own).and_then(|value| lower.store(stored, &value))
                })
            })?;
        }
        self.frame_mut().locals.extend(shared.into_iter().map(|(key, stored)| (key, Place::Stored(stored))));
        Ok(())
    }

    /// Whether the outermost layer of `pattern` fits, and the parts that are left to match.
    fn open(
        &mut self,
        pattern: &'static Pattern,
        subject: Subject,
    ) -> Flow<(Value, Vec<(&'static Pattern, Subject)>)> {
        let yes = self.b.bool(true);
        match pattern {
            Pattern::Bind { inner, .. } => {
                return Ok((yes, inner.iter().map(|&inner| (inner, subject.clone())).collect()));
            }
            Pattern::Deref(inner) => {
                let place = self.follow(&subject.place)?.unwrap_or(subject.place);
                return Ok((yes, vec![(inner, Subject { place, through: false })]));
            }
            Pattern::None
            | Pattern::Tuple(_)
            | Pattern::TupleStruct(..)
            | Pattern::Slice(_)
            | Pattern::Struct(..) => {}
            _ => return Ok((yes, vec![])),
        }
        let mut chain = self.chain(subject.place)?;
        let (through, place) = (subject.through || chain.len() > 1, chain.swap_remove(chain.len() - 1));
        let (fits, parts) = match (pattern, self.fields(&place)?) {
            (Pattern::Slice(parts), _) => self.open_slice(parts, place)?,
            (_, Some((Form::Enum(definition), parts))) => self.open_enum(pattern, definition, &parts)?,
            (
                Pattern::Tuple(parts) | Pattern::TupleStruct(_, parts),
                Some((form @ (Form::Tuple | Form::Struct(_)), fields)),
            ) => {
                let field = |k: usize| {
                    form.field(&k.to_string()).map_or(Place::Fixed(Val::Unset), |k| fields[k].clone())
                };
                (yes, spread(parts, fields.len()).map(|(part, k)| (part, field(k))).collect())
            }
            (
                Pattern::Struct(VariantPath::Bare(written) | VariantPath::Qualified(written), parts),
                Some((Form::Struct(own), _)),
            ) if own.may_be_called(
                Some(*written).filter(|name| !["Self", short_name(own.type_name)].contains(name)),
            ) =>
            {
                (
                    yes,
                    parts
                        .iter()
                        .map(|(name, part)| Ok((part, self.field(place.clone(), name)?)))
                        .collect::<Flow<_>>()?,
                )
            }
            _ => return self.refuse(super::enums::UNMARKED),
        };
        Ok((fits, parts.into_iter().map(|(part, place)| (part, Subject { place, through })).collect()))
    }

    fn open_enum(
        &mut self,
        pattern: &'static Pattern,
        definition: &Definition,
        parts: &[Place],
    ) -> Flow<(Value, Vec<(&'static Pattern, Place)>)> {
        let path = match *pattern {
            Pattern::TupleStruct(path, _) | Pattern::Struct(path, _) => path,
            _ => VariantPath::Bare("None"),
        };
        let variant =
            self.find_variant(definition, path, &|variant| subpatterns(pattern, variant).is_some())?;
        let (fits, fields) = self.open_variant(definition, variant, parts)?;
        let (Some(fields), Some(inner)) = (fields, subpatterns(pattern, &definition.variants[variant]))
        else {
            return Ok((fits, vec![]));
        };
        Ok((fits, inner.into_iter().map(|(part, k)| (part, fields[k].clone())).collect()))
    }

    fn open_slice(
        &mut self,
        parts: &'static [Pattern],
        place: Place,
    ) -> Flow<(Value, Vec<(&'static Pattern, Place)>)> {
        let rest = parts.iter().position(is_rest);
        let (before, after) = rest.map_or((parts.len(), 0), |k| (k, parts.len() - k - 1));
        if let Place::Fixed(Val::Array(items)) = &place {
            let fits = if rest.is_some() { items.len() >= before + after } else { items.len() == before };
            if !fits {
                return Ok((self.b.bool(false), vec![]));
            }
            let middle = rest.map(|k| (&parts[k], Val::Array(items[before..items.len() - after].into())));
            let others = spread(parts, items.len()).map(|(part, k)| (part, items[k].clone()));
            return Ok((
                self.b.bool(true),
                others.chain(middle).map(|(part, value)| (part, Place::Fixed(value))).collect(),
            ));
        }
        let (sequence, named) = (self.sequence(place)?, self.b.usize(before + after));
        let fits = if rest.is_some() {
            self.b.le(named, sequence.len)
        } else {
            self.b.binary(BinOp::Eq, named, sequence.len)
        };
        let spare = self.b.binary(BinOp::Sub, sequence.len, named);
        let mut places = vec![];
        for (k, part) in parts.iter().enumerate() {
            let at = self.b.usize(k - usize::from(k > before));
            places.push(if Some(k) == rest {
                let len = self.b.select_or(fits, spare, 0);
                (part, self.part(&sequence, at, len).place())
            } else {
                let at = if k > before { self.b.add(spare, at) } else { at };
                (part, self.element(&sequence, at, Some(fits)))
            });
        }
        Ok((fits, places))
    }
}

/// Each part of `pattern` with the number of its field, or `None` if it could not be a pattern for this variant.
fn subpatterns(pattern: &'static Pattern, variant: &Variant) -> Option<Vec<(&'static Pattern, usize)>> {
    let len = variant.fields.len();
    match pattern {
        Pattern::TupleStruct(_, parts) => {
            let has_room =
                if parts.iter().any(is_rest) { len + 1 >= parts.len() } else { len == parts.len() };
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

fn is_rest(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Rest | Pattern::Bind { inner: Some(Pattern::Rest), .. })
}

/// Each part other than `..`, with the place that it takes among `len`.
fn spread(parts: &[Pattern], len: usize) -> impl Iterator<Item = (&Pattern, usize)> {
    let rest = parts.iter().position(is_rest).unwrap_or(parts.len());
    let place = move |k| if k < rest { k } else { k + len - parts.len() };
    parts.iter().enumerate().filter(move |(k, _)| *k != rest).map(move |(k, part)| (part, place(k)))
}

fn children(pattern: &Pattern) -> Vec<&Pattern> {
    match *pattern {
        Pattern::Bind { inner: Some(inner), .. } | Pattern::Deref(inner) => vec![inner],
        Pattern::Either(parts)
        | Pattern::Tuple(parts)
        | Pattern::TupleStruct(_, parts)
        | Pattern::Slice(parts) => parts.iter().collect(),
        Pattern::Struct(_, parts) => parts.iter().map(|(_, part)| part).collect(),
        _ => vec![],
    }
}

fn has_bindings(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Bind { .. }) || children(pattern).into_iter().any(has_bindings)
}

fn has_ref(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Bind { by_ref: true, .. }) || children(pattern).into_iter().any(has_ref)
}

/// Of alternatives, which all bind the same names, only the first is visited.
fn each_binding(pattern: &Pattern, visit: &mut dyn FnMut(Mention)) {
    if let Pattern::Bind { mention, .. } = pattern {
        visit(*mention);
    }
    let count = if matches!(pattern, Pattern::Either(_)) { 1 } else { usize::MAX };
    children(pattern).into_iter().take(count).for_each(|child| each_binding(child, visit));
}
