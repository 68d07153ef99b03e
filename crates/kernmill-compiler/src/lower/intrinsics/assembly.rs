//! The functions of `ptx`, and the rest of what puts a target's own text in a kernel.

use kernmill_lang::abi::intrinsic::Assembly;
use kernmill_lang::abi::types::Scalar;

use super::thread;
use crate::ir::{
    Access, Architecture, Inline, InlineKind, IrBuilder, Op, Overlap, Piece, Space, Stmt, Ty, Value,
};
use crate::lower::scalar::Num;
use crate::lower::storage::{Address, PlaceBuilder, RegionKind};
use crate::lower::value::{Place, RecordKind, Rvalue};
use crate::lower::{Flow, Lower};

/// What a tensor's tiles need under the widest swizzle.
pub const TILE_ALIGNMENT: u64 = 1024;

pub fn call(lower: &mut Lower, function: Assembly, arguments: &[Rvalue]) -> Flow<Rvalue> {
    let places = &mut lower.places;
    let mut overlapping = |part| splice(places, InlineKind::Overlapping(part), &arguments[0], &arguments[1]);
    match function {
        Assembly::Product => overlapping(Overlap::Product)?,
        Assembly::Wait => overlapping(Overlap::Wait)?,
        Assembly::Harmless => overlapping(Overlap::Harmless)?,
        Assembly::Arrival => overlapping(Overlap::Arrival)?,
        Assembly::Release => overlapping(Overlap::Release)?,
        Assembly::Inline => splice(places, InlineKind::Instructions, &arguments[0], &arguments[1])?,
        Assembly::Directive if !arguments[1].is_constant(places.kernel()) => {
            return places.refuse("the operands of a directive must be constants");
        }
        Assembly::Directive => splice(places, InlineKind::Directive, &arguments[0], &arguments[1])?,
        Assembly::Cooperative => {
            let role = Some(text(places, &arguments[0])?).filter(|role| !role.is_empty());
            splice(places, InlineKind::Cooperative(role), &arguments[1], &arguments[2])?;
        }
        Assembly::Require => {
            let Some(needed) =
                Architecture::parse(text(places, &arguments[0])?, text(places, &arguments[1])?)
            else {
                return places.refuse(
                    "`ptx::require` takes a target such as \"sm_90a\" and a version such as \"8.0\"",
                );
            };
            let inline = empty(places.b(), InlineKind::Require(needed));
            places.b().push(Stmt::Inline(Box::new(inline)));
        }
        Assembly::Shared => return aligned_shared_memory(lower, &arguments[0]),
        Assembly::MapWords => return map_words(lower, &arguments[0], &arguments[1]),
    }
    Ok(Rvalue::unit())
}

/// Gives its address.
fn aligned_shared_memory(lower: &mut Lower, bytes: &Rvalue) -> Flow<Rvalue> {
    let bytes = lower.places.num(bytes)?.value;
    let Some(bytes) = lower.b().kernel.constant(bytes) else {
        return lower.refuse("the size of `ptx::shared` must be a constant");
    };
    let memory = thread::shared_memory(lower, bytes)?;
    let b = lower.b();
    b.kernel.memories[memory.index()].zeroed = false;
    b.kernel.memories[memory.index()].align = TILE_ALIGNMENT;
    let start = b.index(0);
    let access = b.access(memory, 1, start);
    Ok(Num::new(Scalar::U32, address_of(b, Piece::Memory, Some(access))).into())
}

fn map_words(lower: &mut Lower, value: &Rvalue, function: &Rvalue) -> Flow<Rvalue> {
    let mut mapped = vec![];
    for num in value.numbers() {
        let mut words = lower.b().words(num.value);
        for word in &mut words {
            let result =
                lower.invoke(Place::Fixed(function.clone()), vec![Num::new(Scalar::U32, *word).into()])?;
            *word = lower.places.num(&result)?.value;
        }
        let b = lower.b();
        mapped.push(b.join(b.ty(num.value), &words));
    }
    Ok(value.with_numbers(&mut mapped.into_iter()))
}

pub fn text(places: &mut PlaceBuilder, value: &Rvalue) -> Flow<&'static str> {
    match places.owned(value)? {
        Rvalue::Record(RecordKind::Text(text), _) if text.is_ascii() && !text.contains('\0') => Ok(text),
        _ => places.refuse("PTX must be a string literal, in ASCII"),
    }
}

fn empty(b: &IrBuilder, kind: InlineKind) -> Inline {
    Inline {
        kind,
        text: Default::default(),
        inputs: vec![],
        seeds: vec![],
        outputs: vec![],
        access: None,
        position: b.position,
    }
}

/// An inline statement whose operands are being gathered.
struct Splice {
    inline: Inline,
    /// The places that it may change, and what each held before.
    written: Vec<(Address, Rvalue)>,
}

fn splice(places: &mut PlaceBuilder, kind: InlineKind, template: &Rvalue, operands: &Rvalue) -> Flow<()> {
    let Rvalue::Record(RecordKind::Tuple, operands) = operands else {
        return places.refuse("the operands must be a tuple, as in `(&mut sum, x)` or `(x,)`");
    };
    let template = text(places, template)?;
    let mut splice = Splice { inline: empty(places.b(), kind), written: vec![] };
    let operands = operands.iter().map(|operand| splice.add(places, operand)).collect::<Flow<Vec<_>>>()?;
    let Splice { mut inline, written } = splice;
    inline.text = fill_in(template, &operands).or_else(|reason| places.refuse(reason))?.into();
    let b = places.b();
    inline.outputs = inline.seeds.iter().map(|&seed| b.result(b.ty(seed))).collect();
    let mut outputs = inline.outputs.clone().into_iter();
    b.push(Stmt::Inline(Box::new(inline)));
    written.iter().try_for_each(|(address, before)| places.store(address, &before.with_numbers(&mut outputs)))
}

/// Puts each operand in place of its `$` and number.
fn fill_in(mut template: &str, operands: &[Vec<Piece>]) -> Result<Vec<Piece>, String> {
    let mut pieces = vec![];
    while let Some((before, after)) = template.split_once('$') {
        pieces.push(Piece::Text(before.into()));
        if let Some(after) = after.strip_prefix('$') {
            pieces.push(Piece::Text("$".into()));
            template = after;
            continue;
        }
        template = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = &after[..after.len() - template.len()];
        let Some(operand) = number.parse().ok().and_then(|k: usize| operands.get(k)) else {
            let count = operands.len();
            return Err(format!(
                "`${number}` is none of the {count} operands, which count from `$0`: write `$$` for a `$`"
            ));
        };
        pieces.extend(operand.iter().cloned());
    }
    pieces.push(Piece::Text(template.into()));
    Ok(pieces)
}

impl Splice {
    /// Returns what stands for `operand` in the text.
    fn add(&mut self, places: &mut PlaceBuilder, operand: &Rvalue) -> Flow<Vec<Piece>> {
        let place = places.referent(Place::Fixed(operand.clone()))?;
        if let Place::OneOf(_) = place {
            return places
                .refuse("an operand of inline PTX cannot be a reference that is chosen at run time");
        }
        if let Place::Stored(address) = &place
            && let Some(start) = start_of(places.b(), address)
        {
            if !matches!(address.region.kind(), RegionKind::Array { .. }) {
                return places
                    .refuse("PTX cannot take a reference to one element: pass its value, or a slice that starts at it");
            }
            return Ok(vec![self.add_memory(places.b(), start)]);
        }
        let value = places.read(&place)?;
        if let Rvalue::Record(RecordKind::Text(_), _) = value {
            return Ok(vec![Piece::Text(text(places, &value)?.into())]);
        }
        if let Some(Rvalue::Num(address)) = tensor_map(&value) {
            return Ok(vec![Piece::Register(self.add_input(address.value))]);
        }
        if !is_numbers(&value) {
            return places.refuse(format!(
                "{} cannot be an operand of PTX: pass numbers, arrays of them, strings, slices, or a `TensorMap` \
                 that is a parameter",
                value.describe()
            ));
        }
        let is_vector = matches!(value, Rvalue::Array(_) | Rvalue::Record(RecordKind::Registers(_), _));
        let registers = match place {
            Place::Stored(address)
                if address
                    .region
                    .origin()
                    .is_none_or(|(memory, _)| !places.kernel()[memory].is_read_only()) =>
            {
                self.add_outputs(address, value).or_else(|reason| places.refuse(reason))?
            }
            _ => {
                let inputs = value.numbers().into_iter().map(|num| self.add_input(num.value));
                inputs.map(if is_vector { Piece::Register } else { Piece::Operand }).collect()
            }
        };
        Ok(if is_vector { in_braces(registers) } else { registers })
    }

    fn add_input(&mut self, value: Value) -> usize {
        self.inline.inputs.push(value);
        self.inline.inputs.len() - 1
    }

    fn add_memory(&mut self, b: &mut IrBuilder, start: Access) -> Piece {
        if let InlineKind::Cooperative(_) = self.inline.kind {
            self.inline.access = Some(start);
            return Piece::Memory;
        }
        Piece::Register(self.add_input(address_of(b, Piece::Memory, Some(start))))
    }

    fn add_outputs(&mut self, address: Address, before: Rvalue) -> Result<Vec<Piece>, String> {
        let numbers = before.numbers();
        if let Some(narrow) = numbers.iter().find(|num| num.scalar != Scalar::Bool && num.scalar.size() < 4) {
            return Err(format!("PTX cannot write a `{}`: use 32 bits, and convert", narrow.scalar));
        }
        self.written.push((address, before));
        let first = self.inline.seeds.len();
        self.inline.seeds.extend(numbers.iter().map(|num| num.value));
        Ok((first..self.inline.seeds.len()).map(Piece::Output).collect())
    }
}

/// `{a, b, c}`.
fn in_braces(registers: Vec<Piece>) -> Vec<Piece> {
    let separators = ["{"].into_iter().chain(std::iter::repeat(", ")).map(|text| Piece::Text(text.into()));
    separators.zip(registers).flat_map(<[_; 2]>::from).chain([Piece::Text("}".into())]).collect()
}

/// Whether `value` is a number or nested arrays of them.
fn is_numbers(value: &Rvalue) -> bool {
    match value {
        Rvalue::Array(items) | Rvalue::Record(RecordKind::Registers(_), items) => {
            !items.is_empty() && items.iter().all(is_numbers)
        }
        other => matches!(other, Rvalue::Num(_)),
    }
}

/// Where `address` starts, if it is in a buffer or in shared memory. One that is empty or out of range gets
/// the start of the whole memory.
fn start_of(b: &mut IrBuilder, address: &Address) -> Option<Access> {
    let zero = b.index(0);
    let first = match address.region.kind() {
        RegionKind::Array { item, .. } => {
            let [start, len] = address.window.unwrap_or([zero, b.index(1)]);
            let has_items = b.nonzero(len);
            Address { guard: b.and(address.guard, has_items), ..address.item(&item, start) }
        }
        RegionKind::Record(_, parts) | RegionKind::Enum(_, parts) => address
            .child(parts.iter().filter(|part| part.origin().is_some()).min_by_key(|part| part.origin())?),
        RegionKind::Cell(cell)
            if matches!(b.kernel[cell.memory].space, Space::Buffer { .. } | Space::Shared) =>
        {
            let access = cell.access(b, address);
            let at = b.select(access.guard, access.at, zero);
            return Some(Access { at, guard: b.bool(true), ..access });
        }
        _ => return None,
    };
    start_of(b, &first)
}

fn address_of(b: &mut IrBuilder, what: Piece, access: Option<Access>) -> Value {
    let is_shared = access.is_some_and(|access| b.kernel[access.memory].space == Space::Shared);
    let (ty, instruction) = if is_shared { (Ty::U32, "mov.u32 ") } else { (Ty::U64, "mov.u64 ") };
    let seed = b.constant(ty, 0);
    let address = b.result(ty);
    let text = [
        Piece::Text(instruction.into()),
        Piece::Output(0),
        Piece::Text(", ".into()),
        what,
        Piece::Text(";".into()),
    ];
    let inline = Inline {
        text: text.into(),
        seeds: vec![seed],
        outputs: vec![address],
        access,
        ..empty(b, InlineKind::Overlapping(Overlap::Harmless))
    };
    b.push(Stmt::Inline(Box::new(inline)));
    address
}

/// A kernel's argument, in which each `TensorMap` has its address in place of its words.
pub fn with_tensor_maps_in_place(b: &mut IrBuilder, value: &Rvalue) -> Rvalue {
    if let Some(Rvalue::Num(first)) = tensor_map(value).and_then(|words| words.parts().first())
        && let Op::Param(word) = b.kernel[first.value].op
    {
        let address = Num::new(Scalar::U64, address_of(b, Piece::Argument(word), None));
        return value.map_parts(&mut |_| address.into());
    }
    value.map_parts(&mut |part| with_tensor_maps_in_place(b, part))
}

/// The one field of the library's `TensorMap`.
fn tensor_map(value: &Rvalue) -> Option<&Rvalue> {
    let Rvalue::Record(RecordKind::Struct(ty), fields) = value else { return None };
    fields.first().filter(|_| ty.name.own == "TensorMap" && ty.fields == ["__opaque"])
}
