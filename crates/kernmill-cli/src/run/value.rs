//! An argument, from what the command line says of it.

use std::path::Path;

use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill::raw::{Argument, Parameter};

use crate::Result;

/// A buffer whose type is known only at run time.
pub trait Held {
    fn argument(&mut self) -> Argument<'_>;

    /// Saves it to each of `paths`, or if there are none, returns its text.
    fn finish(self: Box<Self>, paths: &[&str]) -> Result<Option<String>>;
}

impl<T: kernmill::Numeric + std::fmt::Debug> Held for (Buffer<T>, Vec<usize>) {
    fn argument(&mut self) -> Argument<'_> {
        (&mut self.0).into()
    }

    fn finish(self: Box<Self>, paths: &[&str]) -> Result<Option<String>> {
        let array = self.0.into_array(self.1);
        paths.iter().try_for_each(|path| array.save(path))?;
        Ok(paths.is_empty().then(|| array.to_string()))
    }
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
        with_type!($name, |$T| $body, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64 $($(, $more)*)?)
    };
}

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

/// How a buffer is held and shown: as an element's one scalar if it has no other and no padding, and otherwise as bytes.
struct Elements {
    scalar: String,
    /// How many of those make an element.
    count: usize,
}

impl Elements {
    fn of(parameter: &Parameter) -> Self {
        let scalars = parameter.scalars();
        let is_dense = |name: &str| {
            let bits = name[1..].trim_start_matches('f').parse().unwrap_or(8);
            scalars.iter().all(|(other, _)| other == name) && bits * scalars.len() == 8 * parameter.size()
        };
        match scalars.first() {
            Some((first, _)) if is_dense(first) => Self { scalar: first.clone(), count: scalars.len() },
            _ => Self { scalar: "u8".into(), count: parameter.size().max(1) },
        }
    }

    fn shape(&self, len: usize) -> Vec<usize> {
        if self.count == 1 { vec![len] } else { vec![len, self.count] }
    }
}

fn zeros(device: &Device, parameter: &Parameter, len: usize) -> Result<Value> {
    let elements = Elements::of(parameter);
    let scalars = len.saturating_mul(elements.count);
    Ok(Value::Buffer(
        with_type!(&*elements.scalar, |T| Box::new((device.zeros::<T>(scalars)?, elements.shape(len))); bool),
    ))
}

fn loaded(device: &Device, parameter: &Parameter, path: &str) -> Result<Value> {
    let mut archive = Archive::open(path)?;
    let element = archive.element_type(&archive.names().pop().ok_or("it has no arrays")?)?;
    Ok(Value::Buffer(with_type!(&*element, |T| {
        let array = Array::<T>::load(device, path)?;
        if !parameter.is_buffer() && parameter.scalars().iter().all(|(scalar, _)| *scalar == element) {
            return Ok(Value::Bytes(array.buffer()?.reinterpret::<u8>().read()?));
        }
        let shape = array.shape().to_vec();
        Box::new((array.into_buffer()?, shape))
    }; bool, Complex<f32>, Complex<f64>)))
}

fn uploaded(device: &Device, parameter: &Parameter, bytes: &[u8]) -> Result<Value> {
    // A header of words may be followed by half of one.
    let is_whole = bytes.len().is_multiple_of(parameter.size());
    let elements =
        if is_whole { Elements::of(parameter) } else { Elements { scalar: "u8".into(), count: 1 } };
    let shape = elements.shape(if is_whole { bytes.len() / parameter.size() } else { bytes.len() });
    Ok(Value::Buffer(match &*elements.scalar {
        "bool" => Box::new((device.upload(&Vec::from_iter(bytes.iter().map(|&byte| byte == 1)))?, shape)),
        scalar => with_type!(scalar, |T| {
            let values = Vec::from_iter(bytes.as_chunks().0.iter().map(|&bytes| T::from_le_bytes(bytes)));
            Box::new((device.upload(&values)?, shape))
        }),
    }))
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
