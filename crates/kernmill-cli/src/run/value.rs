//! An argument, from what the command line says of it.

use std::path::Path;

use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill::raw::{Argument, Parameter};

use super::layout::{Layout, width};
use crate::Result;

/// A buffer whose type is known only at run time.
pub trait Held {
    fn argument(&mut self) -> Argument<'_>;

    fn bytes(&self) -> Result<Vec<u8>>;

    /// Saves it to each of `paths`, or if there are none, returns its text.
    fn finish(self: Box<Self>, paths: &[&str]) -> Result<Option<String>>;
}

impl<T: kernmill::Numeric + std::fmt::Debug> Held for (Buffer<T>, Vec<usize>) {
    fn argument(&mut self) -> Argument<'_> {
        (&mut self.0).into()
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.reinterpret::<u8>().read()?)
    }

    fn finish(self: Box<Self>, paths: &[&str]) -> Result<Option<String>> {
        let array = self.0.into_array(self.1);
        paths.iter().try_for_each(|path| array.save(path))?;
        Ok(paths.is_empty().then(|| array.to_string()))
    }
}

/// An array of one scalar, which the kernel takes as bytes, and which is saved as it came.
struct Converted {
    device: Device,
    bytes: Buffer<u8>,
    scalar: String,
    shape: Vec<usize>,
    /// `None` if the array had the padding already.
    padding: Option<Layout>,
}

impl Held for Converted {
    fn argument(&mut self) -> Argument<'_> {
        (&mut self.bytes).into()
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        Ok(self.bytes.read()?)
    }

    fn finish(self: Box<Self>, paths: &[&str]) -> Result<Option<String>> {
        let bytes = match &self.padding {
            Some(layout) => layout.packed(&self.bytes()?, width(&self.scalar)),
            None => self.bytes()?,
        };
        typed(&self.device, &self.scalar, &bytes, self.shape)?.finish(paths)
    }
}

/// A buffer's numbers, without its padding.
pub fn shown(device: &Device, parameter: &Parameter, held: Box<dyn Held>) -> Result<String> {
    let layout = Layout::of(parameter);
    let array = match layout.scalar() {
        _ if layout.is_dense() || layout.element.scalars.is_empty() => held,
        Some(scalar) if layout.header.size == 0 => {
            let bytes = held.bytes()?;
            let shape = vec![layout.elements_in(bytes.len()), layout.element.scalars.len()];
            typed(device, scalar, &layout.packed(&bytes, width(scalar)), shape)?
        }
        _ => return layout.text(&held.bytes()?),
    };
    Ok(array.finish(&[])?.unwrap_or_default())
}

pub enum Value {
    Buffer(Box<dyn Held>),
    Bytes(Vec<u8>),
}

/// Evaluates `$body` with `$T` as the type that is named.
macro_rules! with_type {
    ($name:expr, |$T:ident| $body:expr, $($ty:ty),*) => {
        match $name {
            $(stringify!($ty) => { type $T = $ty; $body })*
            other => return Err(format!("it cannot be given as `{other}`").into()),
        }
    };
    ($name:expr, |$T:ident| $body:expr $(; $($more:ty),*)?) => {
        with_type!(
            $name, |$T| $body, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64 $($(, $more)*)?
        )
    };
}

pub(super) use with_type;

impl Value {
    /// A 64-bit integer of PTX can take a buffer, but a number for it is only a number.
    pub fn read(device: &Device, parameter: &Parameter, text: &str, is_ptx: bool) -> Result<Self> {
        if let Some(len) = text.strip_prefix("zeros:") {
            return zeros(device, parameter, len.parse().map_err(|_| "expected a count after `zeros:`")?);
        }
        let numbers = Vec::from_iter(text.trim().split_terminator(',').map(str::trim));
        let is_numbers = numbers.iter().all(|number| number.parse::<f64>().is_ok());
        if !is_numbers && Path::new(text).is_file() || text.ends_with(".npy") {
            return loaded(device, parameter, text);
        }
        if !parameter.is_buffer() || is_ptx {
            return encoded(parameter, &numbers).map(Self::Bytes);
        }
        let bytes = encoded(parameter, &numbers)
            .map_err(|error| format!("{error}. It may also be an .npy file or `zeros:N`"))?;
        if !text.contains(',') && parameter.layout(2).is_ok() {
            let hint = format!("`zeros:{text}` has that many elements, and `{text},` has the one");
            return Err(format!(
                "pass a buffer, since one number could be its length or its element: {hint}"
            )
            .into());
        }
        uploaded(device, parameter, &bytes)
    }
}

/// How a buffer is held and saved: as an element's one scalar if it has no other and no padding, and
/// otherwise as bytes.
struct Elements {
    scalar: String,
    /// How many of those make an element.
    count: usize,
}

impl Elements {
    fn of(parameter: &Parameter) -> Self {
        let scalars = parameter.scalars();
        let is_dense = |name: &str| {
            scalars.iter().all(|(other, _)| other == name) && width(name) * scalars.len() == parameter.size()
        };
        match scalars.first() {
            Some((first, _)) if is_dense(first) => Self { scalar: first.clone(), count: scalars.len() },
            _ => Self { scalar: "u8".into(), count: parameter.size().max(1) },
        }
    }

    /// How a buffer of so many bytes is held, and how many elements it then has.
    fn filling(parameter: &Parameter, bytes: usize) -> (Self, usize) {
        // A header of words may be followed by half of one.
        match bytes.is_multiple_of(parameter.size()) {
            true => (Self::of(parameter), bytes / parameter.size()),
            false => (Self { scalar: "u8".into(), count: 1 }, bytes),
        }
    }

    fn shape(&self, len: usize) -> Vec<usize> {
        if self.count == 1 { vec![len] } else { vec![len, self.count] }
    }
}

fn zeros(device: &Device, parameter: &Parameter, len: usize) -> Result<Value> {
    let layout = Layout::of(parameter);
    let (elements, len) = match layout.header.size {
        0 => (Elements::of(parameter), len),
        _ => Elements::filling(parameter, layout.size(len)),
    };
    let scalars = len.saturating_mul(elements.count);
    Ok(Value::Buffer(
        with_type!(&*elements.scalar, |T| Box::new((device.zeros::<T>(scalars)?, elements.shape(len))); bool),
    ))
}

fn loaded(device: &Device, parameter: &Parameter, path: &str) -> Result<Value> {
    let mut archive = Archive::open(path)?;
    let element = archive.element_type(&archive.names().pop().ok_or("it has no arrays")?)?;
    let layout = Layout::of(parameter);
    let is_verbatim = element == "u8" || element == Elements::of(parameter).scalar;
    let needs_converting =
        parameter.is_buffer() && !is_verbatim && !layout.is_dense() && !layout.element.scalars.is_empty();
    Ok(Value::Buffer(with_type!(&*element, |T| {
        let array = Array::<T>::load(device, path)?;
        let bytes = || -> Result<Vec<u8>> { Ok(array.buffer()?.reinterpret::<u8>().read()?) };
        if !parameter.is_buffer() && parameter.scalars().iter().all(|(scalar, _)| *scalar == element) {
            let bytes = bytes()?;
            let padded = layout.padded(&bytes, size_of::<T>());
            let padded = padded.filter(|padded| padded.len() == parameter.size());
            return Ok(Value::Bytes(padded.unwrap_or(bytes)));
        }
        if needs_converting {
            return converted(device, layout, element, bytes()?, array.shape());
        }
        let shape = array.shape().to_vec();
        Box::new((array.into_buffer()?, shape))
    }; bool, Complex<f32>, Complex<f64>)))
}

/// Takes an array of `scalar`s for a buffer that has padding, or several types.
fn converted(
    device: &Device,
    layout: Layout,
    scalar: String,
    bytes: Vec<u8>,
    shape: &[usize],
) -> Result<Value> {
    let size = layout.element.size;
    let count = layout.element.scalars.len();
    match layout.scalar() {
        Some(own) if own == scalar => {}
        Some(own) => return Err(format!("it has `{scalar}`s: save it as `{own}`s").into()),
        None => {
            let remedy =
                format!("give them as numbers, or as an array of `u8` with {size} bytes for each element");
            return Err(format!(
                "it has only `{scalar}`s, and the kernel's numbers are of several types: {remedy}"
            )
            .into());
        }
    }
    let has_rows_of = |count: usize| {
        layout.header.size == 0
            && (1..shape.len()).any(|axis| shape[axis..].iter().product::<usize>() == count)
    };
    let (bytes, padding) = match layout.padded(&bytes, width(&scalar)) {
        Some(padded)
            if shape.len() == 1 || has_rows_of(count) || layout.header.size == 0 && padded.len() == size =>
        {
            (padded, Some(layout))
        }
        _ if has_rows_of(size / width(&scalar)) => (bytes, None),
        _ => {
            let wanted = match layout.header.scalars.len() {
                0 => format!("[N, {count}]"),
                header => format!("[{header} + {count} * N]"),
            };
            return Err(format!("it has the shape {shape:?}: reshape it to {wanted}, for N elements").into());
        }
    };
    let bytes = device.upload(&bytes)?;
    Ok(Value::Buffer(Box::new(Converted {
        device: device.clone(),
        bytes,
        scalar,
        shape: shape.to_vec(),
        padding,
    })))
}

fn uploaded(device: &Device, parameter: &Parameter, bytes: &[u8]) -> Result<Value> {
    let (elements, len) = Elements::filling(parameter, bytes.len());
    typed(device, &elements.scalar, bytes, elements.shape(len)).map(Value::Buffer)
}

fn typed(device: &Device, scalar: &str, bytes: &[u8], shape: Vec<usize>) -> Result<Box<dyn Held>> {
    Ok(match scalar {
        "bool" => Box::new((device.upload(&Vec::from_iter(bytes.iter().map(|&byte| byte == 1)))?, shape)),
        scalar => with_type!(scalar, |T| {
            let values = Vec::from_iter(bytes.as_chunks().0.iter().map(|&bytes| T::from_le_bytes(bytes)));
            Box::new((device.upload(&values)?, shape))
        }),
    })
}

/// The bytes of a whole value or buffer, from its scalars in order.
fn encoded(parameter: &Parameter, numbers: &[&str]) -> Result<Vec<u8>> {
    if !parameter.is_buffer() && parameter.scalars().is_empty() {
        return Err(format!("expected an .npy file of {} bytes", parameter.size()).into());
    }
    let (scalars, size) = parameter.layout(numbers.len())?;
    let mut bytes = vec![0; size];
    for (&number, (scalar, offset)) in numbers.iter().zip(&scalars) {
        let own = match (scalar.as_str(), number) {
            ("bool", "0" | "1" | "false" | "true") => vec![u8::from(matches!(number, "1" | "true"))],
            (scalar, _) => with_type!(scalar, |T| {
                let value = number.parse::<T>().map_err(|_| format!("`{number}` is not a `{scalar}`"))?;
                if value.cast::<f64>().is_infinite() && number.contains(|c: char| c.is_ascii_digit()) {
                    return Err(format!("`{number}` is too large for a `{scalar}`").into());
                }
                value.to_le_bytes().to_vec()
            }),
        };
        bytes[*offset..][..own.len()].copy_from_slice(&own);
    }
    Ok(bytes)
}
