//! What an entry point takes, as naga reads it.

use std::collections::HashMap;
use std::error::Error as _;

use kernmill_compiler::sorting::sort_by_key;
use kernmill_lang::abi::types::Scalar;
use naga::back::pipeline_constants::process_overrides;
use naga::common::wgsl::TypeContext;
use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{
    AddressSpace, ArraySize, GlobalVariable, Handle, Module, ScalarKind, ShaderStage, StorageAccess,
    StructMember, TypeInner,
};

use super::ragged::length_calls;
use crate::backend::Span;
use crate::raw::extent::Extent;
use crate::raw::foreign_type::{Contents, ForeignLeaf, ForeignType};
use crate::raw::signature::{Parameter, Passing};
use crate::raw::{listed, no_such_entry};
use crate::{Error, ErrorKind, Result};

/// A larger element is passed as its words.
const LARGEST_ELEMENT: usize = 1 << 20;

/// No GPU gives a thread more, and a driver may take minutes to say so.
const MOST_LOCAL_BYTES: u64 = 512 << 10;

pub struct Interface {
    /// In order of group, and then binding.
    pub parameters: Vec<Parameter>,
    pub bindings: Vec<Binding>,
    pub workgroup: [usize; 3],
    pub shared_bytes: u64,
    /// The overrides, under the keys that a pipeline knows them by.
    pub constants: Vec<(String, f64)>,
}

/// A variable's `@group` and `@binding`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BindingPoint {
    pub group: u32,
    pub binding: u32,
}

pub struct Binding {
    pub place: BindingPoint,
    pub least_bytes: usize,
    /// What its bytes must be a multiple of.
    stride: usize,
    /// Where the source asks for its length, if two more bytes would change that.
    pub length_calls: Vec<usize>,
}

impl Binding {
    /// Says why exactly this span cannot be bound, if it cannot.
    pub fn validate(&self, Span { start, len, .. }: Span, offset_alignment: usize) -> Result<(), String> {
        if !start.is_multiple_of(offset_alignment) {
            Err(format!(
                "the slice starts at byte {start} of its buffer, and this device binds only from multiples \
                 of {offset_alignment}"
            ))
        } else if len < self.least_bytes {
            Err(format!("the slice has {len} bytes, and the binding needs at least {}", self.least_bytes))
        } else if !len.is_multiple_of(self.stride) {
            Err(format!("the slice has {len} bytes, which must be a multiple of {}", self.stride))
        } else {
            Ok(())
        }
    }
}

impl Interface {
    pub fn read(name: &str, text: &str, entry: &str, constants: &[(String, f64)]) -> Result<Self> {
        let module = parse(name, text)?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all())
            .validate(&module)
            .map_err(|error| refused(error.emit_to_string_with_path(text, name)))?;
        let kernels = || {
            module.entry_points.iter().enumerate().filter(|(_, point)| point.stage == ShaderStage::Compute)
        };
        let Some((number, _)) = kernels().find(|(_, point)| point.name == entry) else {
            return Err(no_such_entry(
                entry,
                &kernels().map(|(_, point)| point.name.clone()).collect::<Vec<_>>(),
            ));
        };

        let constants = keyed(&module, constants)?;
        let values = constants.iter().cloned().collect();
        let (settled, settled_info) =
            process_overrides(&module, &info, Some((ShaderStage::Compute, entry)), &values).map_err(
                |error| {
                    let causes = std::iter::successors(error.source(), |&cause| cause.source());
                    refused(causes.fold(format!("{name}: {error}"), |text, cause| format!("{text}: {cause}")))
                },
            )?;
        let workgroup = settled.entry_points[0].workgroup_size.map(|len| len as usize);

        let functions =
            settled.functions.iter().map(|(_, function)| function).chain([&settled.entry_points[0].function]);
        let locals =
            functions.flat_map(|function| function.local_variables.iter().map(|(_, local)| local.ty));
        let privates = settled
            .global_variables
            .iter()
            .filter(|(_, global)| global.space == AddressSpace::Private)
            .map(|(_, global)| global.ty);
        let bytes: u64 =
            locals.chain(privates).map(|ty| u64::from(settled.types[ty].inner.size(settled.to_ctx()))).sum();
        if bytes > MOST_LOCAL_BYTES {
            let message = format!(
                "{name}: each thread has {bytes} bytes of variables, beyond the limit of {MOST_LOCAL_BYTES}"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }

        let uses = info.get_entry_point(number);
        let mut globals = vec![];
        for (handle, global) in module.global_variables.iter() {
            let used = !uses[handle].is_empty();
            match (global.space, &global.binding) {
                (AddressSpace::Uniform | AddressSpace::Storage { .. }, Some(at))
                    if !is_binding_array(&module, global) =>
                {
                    globals.push((BindingPoint { group: at.group, binding: at.binding }, used, handle));
                }
                (AddressSpace::Private | AddressSpace::WorkGroup, _) => {}
                _ if used => {
                    let line = module.global_variables.get_span(handle).location(text).line_number;
                    let message =
                        format!("{name}:{line}: a raw kernel can take only `storage` and `uniform` buffers");
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
                _ => {}
            }
        }
        // Entry points may each have their own variable at one binding.
        sort_by_key(&mut globals, |&(place, used, _)| (place, !used));
        globals.dedup_by_key(|&mut (place, ..)| place);
        let (parameters, bindings) =
            globals.into_iter().map(|(place, used, global)| describe(&module, global, place, used)).unzip();
        let is_used = |handle: Handle<GlobalVariable>| !settled_info.get_entry_point(0)[handle].is_empty();
        let shared = settled
            .global_variables
            .iter()
            .filter(|&(handle, own)| own.space == AddressSpace::WorkGroup && is_used(handle));
        let sizes = shared.map(|(_, global)| settled.types[global.ty].inner.size(settled.to_ctx()));
        let shared_bytes = sizes.map(|size| u64::from(size).next_multiple_of(16)).sum();
        Ok(Self { parameters, bindings, workgroup, shared_bytes, constants })
    }
}

fn refused(message: String) -> Error {
    Error::new(ErrorKind::Compile, message.trim_end())
}

pub fn parse(name: &str, text: &str) -> Result<Module> {
    naga::front::wgsl::parse_str(text).map_err(|error| refused(error.emit_to_string_with_path(text, name)))
}

pub fn overrides(module: &Module) -> Vec<String> {
    module.overrides.iter().filter_map(|(_, own)| own.name.clone()).collect()
}

fn is_binding_array(module: &Module, global: &GlobalVariable) -> bool {
    matches!(module.types[global.ty].inner, TypeInner::BindingArray { .. })
}

/// The overrides under their keys. Of two values for one name the later holds, but a name and an `@id` may
/// meet by mistake.
fn keyed(module: &Module, constants: &[(String, f64)]) -> Result<Vec<(String, f64)>> {
    let mut spellings = HashMap::new();
    let checked = constants.iter().map(|(name, value)| {
        let (key, value) = constant(module, name, *value)?;
        match spellings.insert(key.clone(), name) {
            Some(other) if other != name => {
                Err(Error::invalid(format!("`{other}` and `{name}` are one override, which is given twice")))
            }
            _ => Ok((key, value)),
        }
    });
    checked.collect()
}

/// An override's key, and its value if that fits: naga would truncate a fraction.
fn constant(module: &Module, name: &str, value: f64) -> Result<(String, f64)> {
    let named = |own: &&naga::Override| {
        own.name.as_deref() == Some(name) || own.id.is_some_and(|id| name.parse::<u16>() == Ok(id))
    };
    let Some(own) = module.overrides.iter().map(|(_, own)| own).find(named) else {
        return Err(Error::invalid(format!(
            "there is no override `{name}` in the source, which has {}",
            listed(&overrides(module))
        )));
    };
    let is_whole_in = |range: std::ops::RangeInclusive<f64>| range.contains(&value) && value.fract() == 0.0;
    let fits = match module.types[own.ty].inner.scalar().map(|scalar| (scalar.kind, scalar.width)) {
        Some((ScalarKind::Bool, _)) => is_whole_in(0.0..=1.0),
        Some((ScalarKind::Uint, _)) => is_whole_in(0.0..=u32::MAX.into()),
        Some((ScalarKind::Sint, _)) => is_whole_in(i32::MIN.into()..=i32::MAX.into()),
        Some((ScalarKind::Float, 2)) => half::f16::from_f64(value).is_finite(),
        Some((ScalarKind::Float, 4)) => (value as f32).is_finite(),
        _ => value.is_finite(),
    };
    if !fits {
        let ty = module.to_ctx().type_to_string(own.ty);
        return Err(Error::invalid(format!("the override `{name}` is `{ty}`, which cannot hold {value:?}")));
    }
    Ok((own.id.map_or(name.into(), |id| id.to_string()), value))
}

fn describe(
    module: &Module,
    handle: Handle<GlobalVariable>,
    place: BindingPoint,
    used: bool,
) -> (Parameter, Binding) {
    let global = &module.global_variables[handle];
    let passing = match global.space {
        AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => Passing::Writes,
        AddressSpace::Storage { .. } => Passing::Reads,
        _ => Passing::Value,
    };
    let inner = |ty: Handle<naga::Type>| &module.types[ty].inner;
    let mut ty = global.ty;
    let least_bytes = inner(ty).size(module.to_ctx()) as usize;
    while let TypeInner::Struct { members, .. } = inner(ty)
        && let [only] = &members[..]
        && matches!(inner(only.ty), TypeInner::Array { .. })
    {
        ty = only.ty;
    }
    let (foreign_type, extent) = match *inner(ty) {
        TypeInner::Array { base, stride, size } if passing != Passing::Value => {
            let extent = if let ArraySize::Constant(len) = size {
                Extent::Fixed(len.get() as usize)
            } else {
                Extent::Open
            };
            (foreign_type(module, base, stride as usize), extent)
        }
        // A header and an array are no one element, so they are passed as their scalars or words.
        TypeInner::Struct { ref members, .. } if inner(ty).is_dynamically_sized(&module.types) => {
            let whole = foreign_type(module, ty, least_bytes);
            (
                ForeignType::of_leaf(whole.sole_leaf().unwrap_or(ForeignLeaf::Is(Scalar::U32))),
                headed(module, whole, members),
            )
        }
        _ => (foreign_type(module, global.ty, least_bytes), Extent::Fixed(1)),
    };
    let (stride, element) = match &extent {
        Extent::Headed { element, .. } => (if element.size.is_multiple_of(4) { 4 } else { 2 }, element.size),
        _ => match *inner(ty) {
            TypeInner::Array { stride, .. } => (stride as usize, stride as usize),
            _ => (2, foreign_type.size),
        },
    };
    let length_calls = if element == 2 { length_calls(module, handle) } else { vec![] };
    let mut parameter = Parameter::new(global.name.clone().unwrap_or_default(), passing, foreign_type);
    parameter.extent = extent;
    parameter.used = used;
    (parameter, Binding { place, least_bytes, stride, length_calls })
}

/// `whole` is a struct of `members`, with one element in the array that ends it.
fn headed(module: &Module, whole: ForeignType, members: &[StructMember]) -> Extent {
    let Some(last) = members.last() else { return Extent::Open };
    let TypeInner::Array { base, stride, .. } = module.types[last.ty].inner else { return Extent::Open };
    let size = last.offset as usize;
    let leaves = match whole.size < size {
        // It is too large to list its scalars.
        true => (0..size / 4).map(|word| (ForeignLeaf::Is(Scalar::U32), 4 * word)).collect(),
        false => whole.leaves().iter().copied().filter(|&(_, offset)| offset < size).collect(),
    };
    let header = ForeignType { size, contents: Contents::unnamed(leaves), ..whole };
    Extent::Headed { header, element: foreign_type(module, base, stride as usize) }
}

fn foreign_type(module: &Module, ty: Handle<naga::Type>, size: usize) -> ForeignType {
    if size > LARGEST_ELEMENT {
        return ForeignType::of_leaf(ForeignLeaf::Is(Scalar::U32));
    }
    let mut scalars = vec![];
    let mut names = vec![];
    place(module, ty, 0, &mut scalars);
    name(module, ty, "", 0, &mut names);
    let contents = Contents::Placed { leaves: scalars, members: names };
    ForeignType { name: module.to_ctx().type_to_string(ty), size, alignment: 1, loose: true, contents }
}

/// Lists the members of a `ty` at `path` and `start`. An array's first element stands for all.
fn name(module: &Module, ty: Handle<naga::Type>, path: &str, start: usize, names: &mut Vec<(String, usize)>) {
    match &module.types[ty].inner {
        TypeInner::Array { base, .. } => name(module, *base, &format!("{path}0."), start, names),
        TypeInner::Struct { members, .. } => {
            for member in members {
                let path = format!("{path}{}", member.name.as_deref().unwrap_or_default());
                let offset = start + member.offset as usize;
                name(module, member.ty, &format!("{path}."), offset, names);
                names.push((path, offset));
            }
        }
        _ => {}
    }
}

/// Lists the scalars of a `ty` at `offset`. An array of run-time length counts as one element.
fn place(module: &Module, ty: Handle<naga::Type>, offset: usize, scalars: &mut Vec<(ForeignLeaf, usize)>) {
    let (scalar, columns, rows) = match module.types[ty].inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => (scalar, 1, 1),
        TypeInner::Vector { size, scalar } => (scalar, 1, size as usize),
        TypeInner::Matrix { columns, rows, scalar } => (scalar, columns as usize, rows as usize),
        TypeInner::Array { base, size, stride } => {
            let len = if let ArraySize::Constant(len) = size { len.get() } else { 1 };
            return (0..len as usize)
                .for_each(|k| place(module, base, offset + k * stride as usize, scalars));
        }
        TypeInner::Struct { ref members, .. } => {
            return members
                .iter()
                .for_each(|member| place(module, member.ty, offset + member.offset as usize, scalars));
        }
        _ => return,
    };
    let scalar = match (scalar.kind, scalar.width) {
        (ScalarKind::Float, 2) => Scalar::F16,
        (ScalarKind::Float, 4) => Scalar::F32,
        (ScalarKind::Float, _) => Scalar::F64,
        (ScalarKind::Sint, 2) => Scalar::I16,
        (ScalarKind::Sint, 4) => Scalar::I32,
        (ScalarKind::Sint, _) => Scalar::I64,
        (_, 2) => Scalar::U16,
        (_, 4) => Scalar::U32,
        _ => Scalar::U64,
    };
    let leaves =
        (0..columns).flat_map(|column| (0..rows).map(move |row| column * rows.next_power_of_two() + row));
    scalars.extend(leaves.map(|leaf| (ForeignLeaf::Is(scalar), offset + leaf * scalar.size())));
}
