//! A raw kernel's parameters, and what every raw launch does with its arguments.

use std::fmt;
use std::sync::OnceLock;

use kernmill_lang::abi::types::{Scalar, Type};

use super::argument::{Argument, ArgumentValue};
use super::extent::Extent;
use super::foreign_type::{ForeignLeaf, ForeignType};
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
    pub(super) foreign_type: ForeignType,
    pub(super) extent: Extent,
    pub(super) used: bool,
    /// The first type that matched, so that a launch need not compare it again.
    matched: OnceLock<&'static Type>,
}

impl Parameter {
    pub(super) fn new(name: String, passing: Passing, foreign_type: ForeignType) -> Self {
        let extent =
            if matches!(passing, Passing::Reads | Passing::Writes) { Extent::Open } else { Extent::Fixed(1) };
        Self { name, passing, foreign_type, extent, used: true, matched: OnceLock::new() }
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
        named(self.foreign_type.leaves())
    }

    /// As [`scalars`](Self::scalars), for a whole value or buffer that has `count` of them, with its size in
    /// bytes. It fails, and says which counts would do, if there can be none such.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// # let Ok(device) = Device::open("wgpu") else { return Ok(()) };
    /// # #[cfg(feature = "wgpu")] {
    /// let source = "@group(0) @binding(0) var<storage> points: array<vec3f>;
    ///     @compute @workgroup_size(1) fn main() {}";
    /// let kernel = device.wgsl(source).build("main")?;
    /// let (scalars, bytes) = kernel.parameters()[0].layout(6)?;
    /// assert_eq!((&scalars[3], bytes), (&("f32".to_string(), 16), 32));
    /// assert!(kernel.parameters()[0].layout(4).is_err());
    /// # }
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn layout(&self, count: usize) -> Result<(Vec<(String, usize)>, usize)> {
        match self.extent.place(&self.foreign_type, count) {
            Some((leaves, bytes)) => Ok((named(&leaves), bytes)),
            None if self.foreign_type.leaves().is_empty() => {
                Err(Error::invalid(format!("the scalars of `{self:?}` are not known")))
            }
            None => Err(Error::invalid(format!("expected {}", self.extent.counts(&self.foreign_type)))),
        }
    }

    /// The [`scalars`](Self::scalars) and the bytes of its header, and then of each element. Only a WGSL
    /// struct that ends in an array of run-time length has anything in its header.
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
        let part = |foreign_type: &ForeignType| (named(foreign_type.leaves()), foreign_type.size);
        match &self.extent {
            Extent::Headed { header, element } => [part(header), part(element)],
            _ => [(vec![], 0), part(&self.foreign_type)],
        }
    }

    /// The bytes of the value, or of each element.
    pub fn size(&self) -> usize {
        self.foreign_type.size
    }

    pub(super) fn validate(&self, argument: &Argument, device: &Device) -> Result<()> {
        let refuse =
            |reason: &str| Err(Error::invalid(format!("`{self:?}` cannot take `{argument:?}`: {reason}")));
        if let ArgumentValue::Buffer { storage, span, .. } = &argument.value {
            if let Err(error) = span {
                return refuse(&error.to_string());
            }
            if storage.device != *device {
                let own = device.name();
                let other = storage.device.in_place_of(device);
                return refuse(&format!("the kernel is on {own}, and the buffer on {other}"));
            }
        }
        match (self.passing, &argument.value) {
            (Passing::Either, ArgumentValue::Buffer { .. }) => return Ok(()),
            (Passing::Value, ArgumentValue::Buffer { .. }) => return refuse("pass a value"),
            (Passing::Reads | Passing::Writes, ArgumentValue::Value(_)) => return refuse("pass a buffer"),
            (Passing::Writes, ArgumentValue::Buffer { writable: false, .. }) => {
                return refuse("the kernel may write it, so pass `&mut`, or declare it read-only there");
            }
            (_, ArgumentValue::Value(bytes)) if argument.untyped => {
                return if bytes.len() == self.foreign_type.size {
                    Ok(())
                } else {
                    refuse(&format!("it has {}", self.foreign_type.size))
                };
            }
            // Words cannot hold a header and an odd number of `f16`s.
            _ if matches!((&self.extent, argument.ty), (Extent::Headed { .. }, Type::Scalar(Scalar::U8))) => {
                return Ok(());
            }
            _ => {}
        }
        if self.matched.get().is_none_or(|&matched| !std::ptr::eq(matched, argument.ty)) {
            self.foreign_type
                .validate(argument.ty, matches!(argument.value, ArgumentValue::Buffer { .. }))
                .or_else(|reason| refuse(&reason))?;
            _ = self.matched.set(argument.ty);
        }
        Ok(())
    }
}

fn named(leaves: &[(ForeignLeaf, usize)]) -> Vec<(String, usize)> {
    leaves.iter().map(|(leaf, offset)| (leaf.scalar().to_string(), *offset)).collect()
}

/// As a Rust kernel would declare it.
impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, foreign_type: ForeignType { name: ty, .. }, .. } = self;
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
