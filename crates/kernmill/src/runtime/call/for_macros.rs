//! What `#[kernel]` builds a call with.
#![allow(missing_docs)]

use kernmill_lang::abi::description::{Description, describer};
use kernmill_lang::abi::impls::Impls;
use kernmill_lang::atomic::{AtomicNumber, Shareable};
use kernmill_lang::data::Data;

use super::super::buffer::Shaped;
use super::*;
use crate::{Atomic, DeviceFn, SliceView, SliceViewMut};

#[inline]
pub fn call<'a>(describe: impl Fn() -> Description + Copy, workgroup: Option<GridCounts>) -> Call<'a> {
    Call {
        arguments: LaunchArguments::new(describer(describe)),
        wide: false,
        units: None,
        tape_words: None,
        workgroup,
        buffers: SmallVec::new(),
        device: None,
        error: None,
        spoils: Spoils::ByAnyBuffer,
    }
}

pub fn workgroup_size(size: impl Into<GridCounts>) -> Option<GridCounts> {
    Some(size.into())
}

pub fn pass_value<T: Data>(call: &mut Call<'_>, name: &'static str, value: T) {
    call.arguments.value(name, &value);
}

/// What the host passes for a type that a kernel takes by value.
pub trait Parameter {
    type Host<'call>;
}

#[diagnostic::do_not_recommend]
impl<T: Data> Parameter for T {
    type Host<'call> = T;
}

/// The same for a type that a kernel borrows.
#[diagnostic::on_unimplemented(
    message = "a kernel borrows only slices, and structs with `#[derive(Arguments)]`",
    label = "if it has slices in it, derive `Arguments`, and otherwise take it by value"
)]
pub trait BorrowedParameter {
    type Host<'call>;
}

/// A value, or the counterpart of a struct of slices.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a kernel's parameter",
    label = "a struct needs `#[derive(Element)]`, or `#[derive(Arguments)]` if it has slices in it"
)]
pub trait Argument<'call> {
    fn pass(self, call: &mut Call<'call>, name: &'static str);
}

#[diagnostic::do_not_recommend]
impl<'call, T: Data> Argument<'call> for T {
    fn pass(self, call: &mut Call<'call>, name: &'static str) {
        pass_value(call, name, self);
    }
}

pub fn pass_argument<'a>(call: &mut Call<'a>, name: &'static str, argument: impl Argument<'a>) {
    argument.pass(call, name);
}

pub fn pass_borrowed<'a>(call: &mut Call<'a>, name: &'static str, argument: impl Argument<'a>) {
    argument.pass(call, name);
    call.arguments.reference(name);
}

/// Follows a struct's `fields`.
pub fn end_struct(
    call: &mut Call<'_>,
    name: &'static str,
    type_name: &'static str,
    fields: usize,
    impls: fn() -> Impls,
) {
    call.arguments.structure(name, type_name, fields, impls);
}

pub fn pass_constant<T: Data>(call: &mut Call<'_>, name: &'static str, value: T) {
    call.arguments.constant(name, &value);
}

pub fn pass_function<F>(call: &mut Call<'_>, name: &'static str, function: DeviceFn<F>) {
    call.arguments.device_fn(name, &function);
}

pub fn pass_slice<'a, T: Element>(call: &mut Call<'a>, name: &'static str, slice: &'a Slice<T>) {
    call.bind(name, slice, const { &T::TYPE }, BufferUse::Read, None);
}

pub fn pass_slice_mut<'a, T: Element>(call: &mut Call<'a>, name: &'static str, slice: &'a mut Slice<T>) {
    call.bind(name, slice, const { &T::TYPE }, BufferUse::Write, None);
}

pub fn pass_atomics<'a, T: AtomicNumber>(call: &mut Call<'a>, name: &'static str, slice: &'a mut Slice<T>) {
    call.bind(name, slice, const { &Atomic::<T>::SHARED_TYPE }, BufferUse::Atomic, None);
}

pub fn pass_view<'a, T: Element, const N: usize>(
    call: &mut Call<'a>,
    name: &'static str,
    view: SliceView<'a, T, N>,
) {
    pass_shaped(call, name, view.0, const { &T::TYPE }, BufferUse::Read);
}

pub fn pass_view_mut<'a, T: Element, const N: usize>(
    call: &mut Call<'a>,
    name: &'static str,
    view: SliceViewMut<'a, T, N>,
) {
    pass_shaped(call, name, view.0, const { &T::TYPE }, BufferUse::Write);
}

pub fn pass_atomic_view<'a, T: AtomicNumber, const N: usize>(
    call: &mut Call<'a>,
    name: &'static str,
    view: SliceViewMut<'a, T, N>,
) {
    pass_shaped(call, name, view.0, const { &Atomic::<T>::SHARED_TYPE }, BufferUse::Atomic);
}

fn pass_shaped<'a, T: Element, const N: usize>(
    call: &mut Call<'a>,
    name: &'static str,
    view: Shaped<'a, T, N>,
    element: &'static Type,
    usage: BufferUse,
) {
    let Shaped { slice, shape, caller } = view;
    call.bind(name, slice, element, usage, Some(&shape));
    if shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis)) != Some(slice.len()) {
        call.reject(
            name,
            format!("view: the shape {shape:?} must have the slice's {} elements ({caller})", slice.len()),
        );
    }
}
