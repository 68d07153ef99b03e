//! The functions of `ptx`, and those that `fragment` is built on.

use kernmill_lang::abi::intrinsic::Assembly;
use kernmill_lang::abi::types::Scalar;

use super::storage::{Shape, Stored, origin};
use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{Access, Architecture, Inline, InlineKind, Op, Piece, Space, Stmt, Ty, Value};

/// What a tensor's tiles need under the widest swizzle.
const TILE_ALIGNMENT: u64 = 1024;

impl Lower<'_> {
    pub(super) fn assembly(&mut self, function: Assembly, arguments: &[Val]) -> Flow<Val> {
        match (function, arguments) {
            (Assembly::Inline, [text, operands]) => self.splice(InlineKind::Instructions, text, operands),
            (Assembly::Directive, [text, operands]) if self.is_constant(operands) => {
                self.splice(InlineKind::Directive, text, operands)
            }
            (Assembly::Directive, _) => self.refuse("the operands of a directive must be constants"),
            (Assembly::Require, [target, version]) => {
                let Some(needed) = Architecture::parse(self.text(target)?, self.text(version)?) else {
                    return self.refuse(
                        "`ptx::require` takes a target such as \"sm_90a\" and a version such as \"8.0\"",
                    );
                };
                let inline = self.empty(InlineKind::Require(needed));
                self.b.push(Stmt::Inline(Box::new(inline)));
                Ok(Val::unit())
            }
            (Assembly::Shared, [bytes]) => {
                let Some(bytes) = self.num(bytes).map(|bytes| self.b.kernel.constant(bytes.value))? else {
                    return self.refuse("the size of `ptx::shared` must be a constant");
                };
                let (memory, start) = (self.shared(bytes.min(1 << 40))?, self.b.index(0));
                let own = &mut self.b.kernel.memories[memory.index()];
                (own.zeroed, own.align) = (false, TILE_ALIGNMENT);
                let access = self.b.access(memory, 1, start);
                Ok(Num::new(Scalar::U32, self.address(Piece::Memory, Some(access))).into())
            }
            (Assembly::Cooperative, [role, text, operands]) => {
                let role = Some(self.text(role)?).filter(|role| !role.is_empty());
                self.splice(InlineKind::Cooperative(role), text, operands)
            }
            (Assembly::Together, _) => {
                self.b.push(Stmt::Together(self.b.position));
                Ok(Val::unit())
            }
            (Assembly::MapWords, [value, function]) => self.map_words(value, function),
            (Assembly::Units, _) => {
                let units = [self.shape.units.mma, self.shape.units.cooperative];
                Ok(Val::Array(units.map(|unit| Val::usize(self.b.usize(unit.into()))).into()))
            }
            _ => unreachable!("{function:?} has other arguments"),
        }
    }

    fn text(&mut self, value: &Val) -> Flow<&'static str> {
        match self.owned(value)? {
            Val::Record(Form::Text(text), _) if text.is_ascii() && !text.contains('\0') => Ok(text),
            _ => self.refuse("PTX must be a string literal, in ASCII"),
        }
    }

    fn empty(&self, kind: InlineKind) -> Inline {
        let (text, inputs, seeds, outputs, access) = Default::default();
        Inline { kind, text, inputs, seeds, outputs, access, position: self.b.position }
    }

    fn splice(&mut self, kind: InlineKind, template: &Val, operands: &Val) -> Flow<Val> {
        let Val::Record(Form::Tuple, operands) = operands else {
            return self.refuse("the operands must be a tuple, as in `(&mut sum, x)` or `(x,)`");
        };
        let (mut rest, mut inline, mut written) = (self.text(template)?, self.empty(kind), vec![]);
        let operands = operands.iter().map(|operand| self.operand(operand, &mut inline, &mut written));
        let (operands, mut text) = (operands.collect::<Flow<Vec<_>>>()?, vec![]);
        while let Some((before, after)) = rest.split_once('$') {
            text.push(Piece::Text(before.into()));
            if let Some(after) = after.strip_prefix('$') {
                text.push(Piece::Text("$".into()));
                rest = after;
                continue;
            }
            rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let number = &after[..after.len() - rest.len()];
            let Some(pieces) = number.parse().ok().and_then(|k: usize| operands.get(k)) else {
                let count = operands.len();
                return self.refuse(format!(
                    "`${number}` is none of the {count} operands, which count from `$0`: write `$$` for a `$`"
                ));
            };
            text.extend(pieces.iter().cloned());
        }
        inline.text = text.into_iter().chain([Piece::Text(rest.into())]).collect();
        inline.outputs = inline.seeds.iter().map(|&seed| self.b.result(self.b.ty(seed))).collect();
        let mut outputs = inline.outputs.clone().into_iter();
        self.b.push(Stmt::Inline(Box::new(inline)));
        for (place, before) in written {
            self.store(&place, &before.map_numbers(&mut |num| outputs.next().unwrap_or(num.value)))?;
        }
        Ok(Val::unit())
    }

    /// What stands for `operand` in the text. A place that it may change is added to `written`.
    fn operand(
        &mut self,
        operand: &Val,
        inline: &mut Inline,
        written: &mut Vec<(Stored, Val)>,
    ) -> Flow<Vec<Piece>> {
        let place = self.referent(Place::Fixed(operand.clone()))?;
        if let Place::Stored(stored) = &place
            && let Some(access) = self.start_of(stored)
        {
            if !matches!(stored.shape(), Shape::Array(..)) {
                return self.refuse("PTX cannot take a reference to one element: pass its value, or a slice that starts at it");
            }
            if let InlineKind::Cooperative(_) = inline.kind {
                inline.access = Some(access);
                return Ok(vec![Piece::Memory]);
            }
            inline.inputs.push(self.address(Piece::Memory, Some(access)));
            return Ok(vec![Piece::Register(inline.inputs.len() - 1)]);
        }
        let value = self.read(&place)?;
        let mut numbers = vec![];
        if let Val::Record(Form::Text(_), _) = value {
            return self.text(&value).map(|text| vec![Piece::Text(text.into())]);
        } else if let Some(Val::Num(address)) = tensor_map(&value) {
            inline.inputs.push(address.value);
            return Ok(vec![Piece::Register(inline.inputs.len() - 1)]);
        } else if !gather(&value, &mut numbers) {
            return self.refuse(format!(
                "{} cannot be an operand of PTX: pass numbers, arrays of them, strings, slices, or a `TensorMap` \
                 that is a parameter",
                value.describe()
            ));
        }
        let is_vector = matches!(value, Val::Array(_));
        let registers: Vec<_> = if let Place::Stored(stored) = place
            && origin(&stored.slot).is_none_or(|(memory, _)| !self.b.kernel[memory].is_read_only())
        {
            if let Some(narrow) =
                numbers.iter().find(|num| num.scalar != Scalar::Bool && num.scalar.size() < 4)
            {
                return self
                    .refuse(format!("PTX cannot write a `{}`: use 32 bits, and convert", narrow.scalar));
            }
            written.push((stored, value));
            let first = inline.seeds.len();
            inline.seeds.extend(numbers.iter().map(|num| num.value));
            (first..inline.seeds.len()).map(Piece::Output).collect()
        } else {
            let first = inline.inputs.len();
            inline.inputs.extend(numbers.iter().map(|num| num.value));
            (first..inline.inputs.len())
                .map(if is_vector { Piece::Register } else { Piece::Operand })
                .collect()
        };
        if !is_vector {
            return Ok(registers);
        }
        let separators =
            ["{"].into_iter().chain(std::iter::repeat(", ")).map(|text| Piece::Text(text.into()));
        Ok(separators.zip(registers).flat_map(<[_; 2]>::from).chain([Piece::Text("}".into())]).collect())
    }

    /// Where `stored` starts, if it is in a buffer or in shared memory. One that is empty or out of range gets
    /// the start of the whole memory.
    fn start_of(&mut self, stored: &Stored) -> Option<Access> {
        let (mut first, zero) = (stored.clone(), self.b.index(0));
        loop {
            first = match first.shape() {
                Shape::Array(_, item) => {
                    let [start, len] = first.window.unwrap_or([zero, self.b.index(1)]);
                    let has_some = self.b.nonzero(len);
                    Stored { guard: self.b.and(first.guard, has_some), ..first.item(&item, start) }
                }
                Shape::Record(_, slots) => first.child(slots.iter().min_by_key(|slot| origin(slot))?),
                Shape::Cell(cell)
                    if matches!(self.b.kernel[cell.memory].space, Space::Buffer { .. } | Space::Shared) =>
                {
                    let access = self.access(&cell, &first);
                    let at = self.b.select(access.guard, access.at, zero);
                    return Some(Access { at, guard: self.b.bool(true), ..access });
                }
                _ => return None,
            };
        }
    }

    /// An argument in which each `TensorMap` has its address in place of its words.
    pub(super) fn with_maps_in_place(&mut self, value: Val) -> Val {
        match &value {
            _ if let Some(Val::Num(first)) = tensor_map(&value).and_then(|words| words.parts().first())
                && let (Op::Param(word), Val::Record(form, _)) = (self.b.kernel[first.value].op, &value) =>
            {
                Val::record(
                    form.clone(),
                    [Num::new(Scalar::U64, self.address(Piece::Argument(word), None)).into()],
                )
            }
            Val::Record(form, parts) => Val::Record(
                form.clone(),
                parts.iter().map(|part| self.with_maps_in_place(part.clone())).collect(),
            ),
            Val::Array(parts) => {
                Val::Array(parts.iter().map(|part| self.with_maps_in_place(part.clone())).collect())
            }
            _ => value,
        }
    }

    fn address(&mut self, of: Piece, access: Option<Access>) -> Value {
        let is_shared = access.is_some_and(|access| self.b.kernel[access.memory].space == Space::Shared);
        let (ty, name) = if is_shared { (Ty::U32, "mov.u32 ") } else { (Ty::U64, "mov.u64 ") };
        let (seed, address) = (self.b.constant(ty, 0), self.b.result(ty));
        let text = [
            Piece::Text(name.into()),
            Piece::Output(0),
            Piece::Text(", ".into()),
            of,
            Piece::Text(";".into()),
        ];
        let (seeds, outputs, empty) = (vec![seed], vec![address], self.empty(InlineKind::Instructions));
        self.b.push(Stmt::Inline(Box::new(Inline { text: text.into(), seeds, outputs, access, ..empty })));
        address
    }
}

/// The one field of the library's `TensorMap`.
fn tensor_map(value: &Val) -> Option<&Val> {
    let Val::Record(Form::Struct(fields), parts) = value else { return None };
    parts.first().filter(|_| fields.type_name == "TensorMap" && fields.names == ["__opaque"])
}

/// Whether `value` is a number or nested arrays of them.
fn gather(value: &Val, numbers: &mut Vec<Num>) -> bool {
    match value {
        Val::Num(num) => numbers.push(*num),
        Val::Array(items) if !items.is_empty() => return items.iter().all(|item| gather(item, numbers)),
        _ => return false,
    }
    true
}
