//! A kernel with its arguments.

pub mod for_macros;
pub mod held;
mod indirect;
mod launch;

use std::sync::Arc;

use kernmill_compiler::arguments::LaunchArguments;
use kernmill_lang::abi::types::Type;
use kernmill_lang::tile::Units;
use smallvec::SmallVec;

use super::buffer::Storage;
use super::command::{Spoils, Touch};
use super::grid::{Grid, GridCounts, IntoGrid};
use super::source::{self, Target};
use crate::backend::Span;
use crate::{Device, Element, Error, Result, Slice};

/// From here on indices have 64 bits, which leaves narrow ones room to step past the end.
pub const NARROW_INDICES: u64 = 1 << 31;

/// A kernel with its arguments, ready to be launched on the device that its buffers are on.
///
/// ```
/// # use kernmill::prelude::*;
/// #[kernel]
/// fn double(x: &mut [u32]) {
///     x[thread::index()] *= 2;
/// }
///
/// let mut x = Device::best()?.upload(&[1u32, 2, 3])?;
/// let mut call = double(&mut x);
/// assert!(call.source(Target::Wgsl)?.contains("@compute"));
/// call.compile(2)?;
/// call.launch(2)?;
/// assert_eq!(x.read()?, [2, 4, 3]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[must_use = "a kernel runs only when it is launched"]
pub struct Call<'a> {
    pub(crate) arguments: LaunchArguments,
    /// It counts beyond its buffers and its grid.
    pub(crate) wide: bool,
    /// What its tiles run on, in place of the best that the device has.
    pub(crate) units: Option<Units>,
    /// The room on its tape for each thread, if the user has said.
    tape_words: Option<usize>,
    /// The size in the kernel's attribute.
    workgroup: Option<GridCounts>,
    buffers: SmallVec<[BoundBuffer<'a>; 4]>,
    device: Option<&'a Device>,
    /// The first bad argument.
    error: Option<Error>,
    spoils: Spoils,
}

#[derive(Clone, Copy, PartialEq)]
enum BufferUse {
    Read,
    Write,
    Atomic,
    /// It has an indirect grid's counts.
    Counts,
}

impl BufferUse {
    fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Atomic)
    }
}

#[derive(Clone, Copy)]
struct BoundBuffer<'a> {
    name: &'static str,
    storage: &'a Arc<Storage>,
    span: Span,
    element: &'static Type,
    usage: BufferUse,
    /// Where its address goes among the arguments.
    word: usize,
    /// Where a tensor map of it is among them, if there is one.
    map_word: Option<usize>,
    /// The grid with a thread for each element.
    each: GridCounts,
}

impl<'a> BoundBuffer<'a> {
    fn touch(&self) -> Touch<&'a Arc<Storage>> {
        Touch { buffer: self.storage, span: self.span, writes: self.writes() }
    }

    fn writes(&self) -> bool {
        self.usage.writes()
    }

    fn is_in(&self, storage: &Arc<Storage>) -> bool {
        Arc::ptr_eq(self.storage, storage)
    }

    /// Whether it has too many scalars for narrow indices.
    fn is_long(&self) -> bool {
        self.span.len as u64 >= NARROW_INDICES
            && (self.span.len / self.element.smallest_scalar()) as u64 >= NARROW_INDICES
    }

    fn is_aligned(&self) -> bool {
        self.span.start.is_multiple_of(16) && self.storage.ends_whole()
    }
}

impl<'a> Call<'a> {
    /// Enqueues the kernel on a grid: `n` threads, `[width, height]`, or a [`Grid`]. It does not
    /// wait, so a fault in the kernel comes from a later read.
    pub fn launch(mut self, grid: impl IntoGrid) -> Result<()> {
        let launched = match grid.into_grid() {
            (grid, None) => self.submit(grid, None),
            (grid, Some(counts)) => self.with_counts(counts, |call| call.submit(grid, None)),
        };
        launched.map_err(|error| self.blame(error))
    }

    /// Launches a thread for each element of the kernel's `&mut` slices, which must be of one length.
    /// For a `ViewMut` the grid has its shape, with x along the last axis.
    pub fn launch_each(mut self) -> Result<()> {
        self.grid_of_outputs().and_then(|grid| self.submit(grid, None)).map_err(|error| self.blame(error))
    }

    /// Compiles all that launching on `grid` would, and runs nothing.
    pub fn compile(&mut self, grid: impl IntoGrid) -> Result<()> {
        let compiled = match grid.into_grid() {
            (grid, None) => self.compile_for(grid),
            (grid, Some(counts)) => self.with_counts(counts, |call| call.compile_for(grid)),
        };
        compiled.map_err(|error| self.blame(error))
    }

    /// The kernel's generated source, with every check in it. It needs no such device, and runs nothing.
    pub fn source(&self, target: Target) -> Result<String> {
        source::general(&self.arguments, self.workgroup, target).map_err(|error| self.blame(error))
    }

    /// Names the device, which only a kernel with no buffers needs.
    pub fn on(self, device: &'a Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Gives each thread room for so many 32-bit words on the tape of this launch's gradient. It is needed only after a fault that says so,
    /// and does nothing unless a gradient is being taken.
    pub fn tape_words(self, words: usize) -> Self {
        Self { tape_words: Some(words), ..self }
    }

    pub(super) fn touches(&self) -> SmallVec<[Touch<&'a Arc<Storage>>; 8]> {
        self.buffers.iter().map(BoundBuffer::touch).collect()
    }

    /// Says that the launch writes every byte of its outputs.
    pub(super) fn replacing(self, replaces: bool) -> Self {
        Self { spoils: if replaces { Spoils::ByInputs } else { Spoils::ByAnyBuffer }, ..self }
    }

    /// Says that the launch obeys a [verdict](super::recording::verdict), and so spoils nothing.
    pub(crate) fn guarded(self) -> Self {
        Self { spoils: Spoils::Never, ..self }
    }

    /// Passes a tensor map of the buffer that was passed last. A replay that moves the buffer moves the map too.
    pub(crate) fn pass_tensor_map(&mut self, name: &'static str, map: impl Element) {
        self.arguments.value(name, &map);
        let word = self.arguments.parameters.last().map(|parameter| parameter.word);
        self.buffers.last_mut().into_iter().for_each(|bound| bound.map_word = word);
    }

    fn compile_for(&mut self, grid: Grid) -> Result<()> {
        let device = self.device()?;
        self.request(grid, device.info())?.compile(device, &mut self.arguments, None).map(drop)
    }

    #[cold]
    fn blame(&self, error: Error) -> Error {
        error.reworded(|error| format!("kernel `{}`: {error}", (self.arguments.kernel)().name()))
    }

    fn grid_of_outputs(&self) -> Result<Grid> {
        self.error.clone().map_or(Ok(()), Err)?;
        let mut outputs = self.buffers.iter().filter(|bound| bound.usage == BufferUse::Write);
        let first = outputs
            .next()
            .ok_or_else(|| Error::invalid("`launch_each` needs a `&mut` slice to count: use `launch(n)`"))?;
        match outputs.find(|other| other.each.lens != first.each.lens) {
            None => Ok(Grid::threads(first.each)),
            Some(other) => Err(Error::invalid(format!(
                "`launch_each` needs outputs of one size, but `{}` has {:?} and `{}` has {:?}: \
                 use `launch(n)`",
                first.name, first.each, other.name, other.each
            ))),
        }
    }

    /// Where it runs, if its arguments are sound.
    pub(crate) fn device(&self) -> Result<&'a Device> {
        self.error.clone().map_or(Ok(()), Err)?;
        let first = self.buffers.first().map(|bound| &bound.storage.device);
        let device = self
            .device
            .or(first)
            .ok_or_else(|| Error::invalid("it has no buffer to say where it runs: add `.on(&device)`"))?;
        for BoundBuffer { name, storage, .. } in &self.buffers {
            if storage.device != *device {
                let own = device.name();
                let other = storage.device.in_place_of(device);
                return Err(Error::invalid(format!(
                    "it runs on {own}, but `{name}` is on {other}: copy it with `to_buffer`"
                )));
            }
        }
        Ok(device)
    }

    fn bind<T: Element>(
        &mut self,
        name: &'static str,
        slice: &'a Slice<T>,
        element: &'static Type,
        usage: BufferUse,
        shape: Option<&[usize]>,
    ) {
        let word = self.arguments.buffer(name, element, usage != BufferUse::Read, slice.len(), shape);
        let each = match shape {
            Some(&[rows, columns]) => [columns, rows].into(),
            Some(&[layers, rows, columns]) => [columns, rows, layers].into(),
            _ => slice.len().into(),
        };
        match slice.span() {
            Ok(span) => self.add(BoundBuffer {
                name,
                storage: slice.storage(),
                span,
                element,
                usage,
                word,
                map_word: None,
                each,
            }),
            Err(error) => self.reject(name, error),
        }
    }

    fn add(&mut self, new: BoundBuffer<'a>) {
        let conflicts = |bound: &BoundBuffer| bound.is_in(new.storage) && (bound.writes() || new.writes());
        let is_shared = self.buffers.iter().any(conflicts);
        self.buffers.push(new);
        if is_shared {
            let parts = (0..).zip(&self.buffers).filter(|(_, bound)| bound.is_in(new.storage));
            self.arguments.share_buffer(parts.map(|(binding, _)| binding).collect());
        }
    }

    /// Adds a buffer whose type is known only at run time.
    pub(crate) fn bind_bytes(
        &mut self,
        bytes: &'a Slice<u8>,
        element: &'static Type,
        writable: bool,
    ) -> Result<()> {
        let word = self.arguments.buffer("array", element, writable, 0, None);
        let usage = if writable { BufferUse::Write } else { BufferUse::Read };
        self.buffers.push(BoundBuffer {
            name: "array",
            storage: bytes.storage(),
            span: bytes.span()?,
            element,
            usage,
            word,
            map_word: None,
            each: 0.into(),
        });
        Ok(())
    }

    pub(crate) fn reject(&mut self, name: &str, problem: impl std::fmt::Display) {
        self.error.get_or_insert_with(|| Error::invalid(format!("`{name}`: {problem}")));
    }
}

impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Call").field(&(self.arguments.kernel)().name()).finish()
    }
}
