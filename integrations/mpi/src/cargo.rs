//! Devices' bytes where MPI can reach them: as they lie on the CPU, and otherwise copied to the host.

use std::borrow::Cow;
use std::cell::Cell;

use kernmill::untyped::{self, Untyped};
use kernmill::{Buffer, Error, ErrorKind, Result, SliceMut, SliceRef};

/// What a rank sends, or why it cannot.
pub type Sources<'a> = Result<Vec<Untyped<SliceRef<'a, u8>>>>;
/// What a rank writes, or why it cannot.
pub type Targets<'a> = Result<Vec<Untyped<SliceMut<'a, u8>>>>;

pub fn lent(buffers: &mut Result<Vec<Untyped<Buffer<u8>>>>) -> Targets<'_> {
    let buffers = buffers.as_mut().map_err(|error| error.clone())?;
    Ok(buffers.iter_mut().map(|buffer| buffer.with(()).with(buffer.bytes.slice_mut(..))).collect())
}

/// A line for each array, for ranks to compare.
pub fn describe<B>(arrays: &[Untyped<B>]) -> String {
    let line = |Untyped { name, element, shape, .. }: &Untyped<B>| match &name[..] {
        "" => format!("{shape:?} of `{element}`\n"),
        name => format!("`{name}`, {shape:?} of `{element}`\n"),
    };
    // Types of one name may differ from one program to another.
    let bytes: usize =
        arrays.iter().map(|array| array.element.size() * array.shape.iter().product::<usize>()).sum();
    arrays.iter().map(line).chain([format!("{bytes} bytes in all")]).collect()
}

pub struct Outgoing<'a> {
    pub description: String,
    pub pieces: Vec<Cow<'a, [u8]>>,
}

impl<'a> Outgoing<'a> {
    pub fn new(sources: &'a Sources) -> Result<Self> {
        let sources = sources.as_ref().map_err(Clone::clone)?;
        let piece = |source: &'a Untyped<SliceRef<u8>>| match untyped::on_host(&source.bytes) {
            Some(bytes) => Ok(Cow::Borrowed(bytes)),
            None => source.bytes.read().map(Cow::Owned),
        };
        Ok(Self { description: describe(sources), pieces: sources.iter().map(piece).collect::<Result<_>>()? })
    }
}

pub struct Incoming<'a> {
    pub targets: Vec<Untyped<SliceMut<'a, u8>>>,
    /// Where each target's copy starts among the words, if it needs one.
    starts: Vec<Option<usize>>,
    words: Vec<u64>,
    spare: &'a Cell<Vec<u64>>,
}

impl<'a> Incoming<'a> {
    /// With `reads`, the pieces start as the targets are.
    pub fn new(targets: Targets<'a>, reads: bool, spare: &'a Cell<Vec<u64>>) -> Result<Self> {
        let mut own = Self { targets: targets?, starts: vec![], words: spare.take(), spare };
        let mut len = 0;
        for Untyped { bytes, .. } in &mut own.targets {
            // A bad range or a lost device must be known before the ranks agree.
            bytes.slice_mut(..0).write(&[])?;
            let start = untyped::on_host(bytes).is_none().then_some(len);
            len += start.map_or(0, |_| bytes.len().div_ceil(8));
            own.starts.push(start);
        }
        let full =
            |_| Error::new(ErrorKind::OutOfMemory, format!("the host has no {} bytes for MPI", 8 * len));
        own.words.try_reserve_exact(len.saturating_sub(own.words.len())).map_err(full)?;
        own.words.resize(len.max(own.words.len()), 0);
        for (target, start) in own.targets.iter().zip(&own.starts).filter(|_| reads) {
            if let Some(start) = *start {
                target.bytes.read_into(
                    &mut bytemuck::cast_slice_mut(&mut own.words[start..])[..target.bytes.len()],
                )?;
            }
        }
        Ok(own)
    }

    /// Has `fill` change each piece, and writes it to its device. A device that fails does not stop the other pieces,
    /// for which other ranks are waiting.
    pub fn change(mut self, mut fill: impl FnMut(usize, &mut [u8])) -> Result<()> {
        let mut outcome = Ok(());
        for (k, (Untyped { bytes, .. }, start)) in self.targets.iter_mut().zip(&self.starts).enumerate() {
            let len = bytes.len();
            let written = match *start {
                Some(start) => {
                    let piece = &mut bytemuck::cast_slice_mut(&mut self.words[start..])[..len];
                    fill(k, piece);
                    bytes.write(piece)
                }
                None => match untyped::on_host_mut(bytes) {
                    Some(piece) => {
                        fill(k, piece);
                        Ok(())
                    }
                    // Another thread has destroyed the device.
                    None => {
                        let mut words = vec![0u64; len.div_ceil(8)];
                        let piece = &mut bytemuck::cast_slice_mut(&mut words)[..len];
                        fill(k, piece);
                        bytes.write(piece)
                    }
                },
            };
            outcome = outcome.and(written);
        }
        outcome
    }
}

impl Drop for Incoming<'_> {
    fn drop(&mut self) {
        self.spare.set(std::mem::take(&mut self.words));
    }
}
