//! A raw kernel's parameters, and what every raw launch does with its arguments.

use std::fmt;
use std::sync::OnceLock;

use kernmill_lang::abi::types::{Scalar, Type};

use super::argument::{Argument, Held};
use super::extent::Extent;
use super::form::{Cell, Form};
use crate::{Device, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passing {
    Value,
    Reads,
    Writes,
    /// PTX's 64-bit integer, which may be an address.
    Either,
}

/// A parameter of a CUDA kernel, or a binding of a WGSL one.
pub struct Parameter {
    pub(super) name: String,
    pub(super) passing: Passing,
    pub(super) form: Form,
    pub(super) extent: Extent,
    pub(super) used: bool,
    /// The first type that matched, so that a launch need not compare it again.
    matched: OnceLock<&'static Type>,
}

impl Parameter {
    pub(super) fn new(name: String, passing: Passing, form: Form) -> Self {
        let extent =
            if matches!(passing, Passing::Reads | Passing::Writes) { Extent::Open } else { Extent::Fixed(1) };
        Self { name, passing, form, extent, used: true, matched: OnceLock::new() }
    }

    /// Its name in the source. Where macros hide that, it is its position, counted from 0.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it can take a buffer.
    pub fn is_buffer(&self) -> bool {
        self.passing != Passing::Value
    }

    /// Whether it needs `&mut`.
    pub fn is_writable(&self) -> bool {
        self.passing == Passing::Writes
    }

    /// Whether the entry point uses it. WGSL's unused bindings may be left out of a call.
    pub fn is_used(&self) -> bool {
        self.used
    }

    /// The Rust type, such as `f32`, and the offset of each scalar in the value or in one element. It is
    /// empty if those are not known.
    pub fn scalars(&self) -> Vec<(String, usize)> {
        named(self.form.cells())
    }

    /// As [`scalars`](Self::scalars), for a whole value or buffer that has `count` of them, with its size in bytes. It fails,
    /// and says which counts would do, if there can be none such.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// # let Ok(device) = Device::open("wgpu") else { return Ok(()) };
    /// # #[cfg(feature = "wgpu")] {
    /// let source = "@group(0) @binding(0) var<storage> points: array<vec3f>; @compute @workgroup_size(1) fn main() {}";
    /// let kernel = device.wgsl(source).build("main")?;
    /// let (scalars, bytes) = kernel.parameters()[0].layout(6)?;
    /// assert_eq!((&scalars[3], bytes), (&("f32".to_string(), 16), 32));
    /// assert!(kernel.parameters()[0].layout(4).is_err());
    /// # }
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn layout(&self, count: usize) -> Result<(Vec<(String, usize)>, usize)> {
        match self.extent.place(&self.form, count) {
            Some((cells, bytes)) => Ok((named(&cells), bytes)),
            None if self.form.cells().is_empty() => {
                Err(Error::invalid(format!("the scalars of `{self:?}` are not known")))
            }
            None => Err(Error::invalid(format!("expected {}", self.extent.counts(&self.form)))),
        }
    }

    /// The [`scalars`](Self::scalars) and the bytes of its header, and then of each element. Only a WGSL struct that ends
    /// in an array of run-time length has anything in its header.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// # let Ok(device) = Device::open("wgpu") else { return Ok(()) };
    /// # #[cfg(feature = "wgpu")] {
    /// let source = "struct List { len: u32, items: array<vec2f> }
    ///     @group(0) @binding(0) var<storage> list: List; @compute @workgroup_size(1) fn main() {}";
    /// let [header, element] = device.wgsl(source).build("main")?.parameters()[0].parts();
    /// assert_eq!((header.0.len(), header.1, element.0.len(), element.1), (1, 8, 2, 8));
    /// # }
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn parts(&self) -> [(Vec<(String, usize)>, usize); 2] {
        let part = |form: &Form| (named(form.cells()), form.size);
        match &self.extent {
            Extent::Headed { header, element } => [part(header), part(element)],
            _ => [(vec![], 0), part(&self.form)],
        }
    }

    /// The bytes of the value, or of each element.
    pub fn size(&self) -> usize {
        self.form.size
    }

    pub(super) fn validate(&self, argument: &Argument, device: &Device) -> Result<()> {
        let refuse =
            |reason: &str| Err(Error::invalid(format!("`{self:?}` cannot take `{argument:?}`: {reason}")));
        if let Held::Buffer { storage, span, .. } = &argument.held {
            if let Err(error) = span {
                return refuse(&error.to_string());
            }
            if storage.device != *device {
                let (own, other) = (device.name(), storage.device.in_place_of(device));
                return refuse(&format!("the kernel is on {own}, and the buffer on {other}"));
            }
        }
        match (self.passing, &argument.held) {
            (Passing::Either, Held::Buffer { .. }) => return Ok(()),
            (Passing::Value, Held::Buffer { .. }) => return refuse("pass a value"),
            (Passing::Reads | Passing::Writes, Held::Value(_)) => return refuse("pass a buffer"),
            (Passing::Writes, Held::Buffer { writable: false, .. }) => {
                return refuse("the kernel may write it, so pass `&mut`, or declare it read-only there");
            }
            (_, Held::Value(bytes)) if argument.untyped => {
                return if bytes.len() == self.form.size {
                    Ok(())
                } else {
                    refuse(&format!("it has {}", self.form.size))
                };
            }
            // Words cannot hold a header and an odd number of `f16`s.
            _ if matches!((&self.extent, argument.ty), (Extent::Headed { .. }, Type::Scalar(Scalar::U8))) => {
                return Ok(());
            }
            _ => {}
        }
        if self.matched.get().is_none_or(|&matched| !std::ptr::eq(matched, argument.ty)) {
            self.form
                .validate(argument.ty, matches!(argument.held, Held::Buffer { .. }))
                .or_else(|reason| refuse(&reason))?;
            _ = self.matched.set(argument.ty);
        }
        Ok(())
    }
}

fn named(cells: &[(Cell, usize)]) -> Vec<(String, usize)> {
    cells.iter().map(|(cell, offset)| (cell.scalar().to_string(), *offset)).collect()
}

/// As a Rust kernel would declare it.
impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, form: Form { name: ty, .. }, .. } = self;
        match self.passing {
            Passing::Value | Passing::Either => write!(f, "{name}: {ty}"),
            Passing::Reads => write!(f, "{name}: &[{ty}]"),
            Passing::Writes => write!(f, "{name}: &mut [{ty}]"),
        }
    }
}

pub fn wrong_count(parameters: &[Parameter], given: usize) -> Error {
    let listed: Vec<_> = parameters.iter().map(|parameter| format!("{parameter:?}")).collect();
    Error::invalid(format!(
        "it takes {} arguments but was given {given}: ({})",
        listed.len(),
        listed.join(", ")
    ))
}

pub fn blame(kernel: &str, error: Error) -> Error {
    error.reworded(|error| format!("kernel `{kernel}`: {error}"))
}
