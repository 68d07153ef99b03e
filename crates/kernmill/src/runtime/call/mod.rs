//! A kernel with its arguments, and launching it.

pub mod for_macros;

use std::sync::Arc;

use kernmill_compiler::ir::{self, Stmt};
use kernmill_compiler::lang::arguments::{Arguments, header, set_double_word};
use kernmill_compiler::lang::data::Words;
use kernmill_compiler::lang::types::Type;
use kernmill_compiler::lower::Shape;
use kernmill_compiler::lower::stage::Generator;
use kernmill_compiler::pipeline::Prepared;
use kernmill_compiler::target::Overwrite;
use smallvec::SmallVec;

use super::buffer::Storage;
use super::grid::{Axes, Geometry, Grid};
use super::ledger::{Entry, Reserved};
use super::queue::Queue;
use super::recording::{Command, Reports, Touch, recorder};
use super::source::{self, Target};
use crate::backend::info::Info;
use crate::backend::{Backend, Handle, Launch, Span};
use crate::{Device, Element, Error, Feature, Result, Slice};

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
    pub(crate) arguments: Arguments,
    /// It counts beyond its buffers and its grid.
    pub(crate) wide: bool,
    /// The size in the kernel's attribute.
    workgroup: Option<Axes>,
    buffers: SmallVec<[Bound<'a>; 4]>,
    device: Option<&'a Device>,
    /// The first bad argument.
    error: Option<Error>,
    replaces: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Atomic,
}

struct Bound<'a> {
    name: &'static str,
    storage: &'a Arc<Storage>,
    span: Span,
    element: &'static Type,
    usage: Use,
    /// Where its address goes among the arguments.
    word: usize,
    /// The grid with a thread for each element.
    each: Axes,
}

impl<'a> Bound<'a> {
    fn touch(&self) -> Touch<&'a Arc<Storage>> {
        Touch { buffer: self.storage, span: self.span, writes: self.usage != Use::Read }
    }
}

/// Launches `code`. Each buffer comes with where its address goes among the `words`.
fn start(
    backend: &mut dyn Backend,
    code: &Handle,
    words: &mut [u32],
    grid: [u32; 3],
    buffers: impl Iterator<Item = (usize, Span)>,
    reserved: Option<Reserved>,
) -> Result<Option<Error>> {
    let mut allocations = SmallVec::<[_; 8]>::new();
    for (word, span) in buffers {
        set_double_word(words, word, backend.address(span));
        allocations.push(span.allocation);
    }
    if let Some((allocation, slot, ticket)) = reserved {
        set_double_word(words, header::PAGE, backend.address(Span { allocation, start: 0, len: 0 }));
        (words[header::SLOT], words[header::TICKET]) = (slot as u32, ticket);
    }
    backend.launch(&Launch {
        code,
        words,
        grid,
        buffers: &allocations,
        page: reserved.map(|(page, ..)| page),
    })
}

impl<'a> Call<'a> {
    /// Enqueues the kernel on a grid: `n` threads, `[width, height]`, or a [`Grid`]. It does not
    /// wait, so a fault in the kernel comes from a later read.
    pub fn launch(mut self, grid: impl Into<Grid>) -> Result<()> {
        self.submit(grid.into(), true, None).map_err(|error| self.blame(error))
    }

    /// Launches a thread for each element of the kernel's `&mut` slices, which must be of one length.
    /// For a `ViewMut` the grid has its shape, with x along the last axis.
    pub fn launch_each(mut self) -> Result<()> {
        self.grid_of_outputs()
            .and_then(|grid| self.submit(grid, true, None))
            .map_err(|error| self.blame(error))
    }

    /// Compiles all that launching on `grid` would, and runs nothing.
    pub fn compile(&mut self, grid: impl Into<Grid>) -> Result<()> {
        self.submit(grid.into(), false, None).map_err(|error| self.blame(error))
    }

    /// The kernel's generated source, with every check in it. It needs no such device, and runs nothing.
    pub fn source(&self, target: Target) -> Result<String> {
        source::general(&self.arguments, self.workgroup, target).map_err(|error| self.blame(error))
    }

    /// Names the device, which only a kernel with no buffers needs.
    pub fn on(self, device: &'a Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Says that the launch writes every byte of its outputs.
    pub(super) fn replacing(self, replaces: bool) -> Self {
        Self { replaces, ..self }
    }

    #[cold]
    fn blame(&self, error: Error) -> Error {
        error.reworded(|error| format!("kernel `{}`: {error}", (self.arguments.kernel)().function.name))
    }

    fn grid_of_outputs(&self) -> Result<Grid> {
        self.error.clone().map_or(Ok(()), Err)?;
        let mut outputs = self.buffers.iter().filter(|bound| bound.usage == Use::Write);
        let first = outputs
            .next()
            .ok_or_else(|| Error::invalid("`launch_each` needs a `&mut` slice to count: use `launch(n)`"))?;
        match outputs.find(|other| other.each.lens != first.each.lens) {
            None => Ok(Grid::threads(first.each)),
            Some(other) => Err(Error::invalid(format!(
                "`launch_each` needs outputs of one size, but `{}` has {:?} and `{}` has {:?}: use `launch(n)`",
                first.name, first.each, other.name, other.each
            ))),
        }
    }

    fn device(&self) -> Result<&'a Device> {
        let first = self.buffers.first().map(|bound| &bound.storage.device);
        let device = self
            .device
            .or(first)
            .ok_or_else(|| Error::invalid("it has no buffer to say where it runs: add `.on(&device)`"))?;
        for Bound { name, storage, .. } in &self.buffers {
            if storage.device != *device {
                let (own, other) = (device.name(), storage.device.in_place_of(device));
                return Err(Error::invalid(format!(
                    "it runs on {own}, but `{name}` is on {other}: copy it with `to_buffer`"
                )));
            }
        }
        Ok(device)
    }

    fn shape(&self, geometry: &Geometry, info: &Info) -> Shape {
        let long = |Bound { span, element, .. }: &Bound| {
            span.len as u64 >= NARROW_INDICES
                && (span.len / element.smallest_scalar()) as u64 >= NARROW_INDICES
        };
        let wide = (self.wide || geometry.threads >= NARROW_INDICES || self.buffers.iter().any(long))
            && info.features.contains(&Feature::WideIndices);
        Shape {
            rank: geometry.rank,
            workgroup: geometry.size.unwrap_or([1; 3]),
            wide,
            checked: info.checks,
            units: info.units,
        }
    }

    fn admit(&self, prepared: &Prepared, geometry: &Geometry) -> Result<()> {
        if let Some(position) = prepared.kernel.cooperates.filter(|_| !geometry.whole) {
            return Err(Error::invalid(format!(
                "it uses its workgroup, so it runs whole ones: launch it with `Grid::covering(threads)` or `Grid::workgroups(count)`\n  --> {position}"
            )));
        }
        Ok(())
    }

    pub(crate) fn submit(&mut self, grid: Grid, run: bool, generator: Option<&dyn Generator>) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)?;
        let device = self.device()?;
        let info = device.info();
        let geometry = grid.resolve(self.workgroup, info)?;
        let shape = self.shape(&geometry, info);
        let command = device.with_queue_owing_zeros(
            |Queue { cache, ledger, backend, launches, owed_zeros, .. }| {
                let (backend, (cached, compilations)) =
                    (&mut **backend, cache.kernel(&self.arguments, shape, generator)?);
                self.admit(&cached.prepared, &geometry)?;
                if geometry.threads == 0 {
                    return Ok(None);
                }
                let layout = geometry.layout(
                    &cached.prepared,
                    self.buffers
                        .iter()
                        .all(|bound| bound.span.start.is_multiple_of(16) && bound.storage.ends_whole()),
                    info,
                );
                let words = &mut self.arguments.words[..];
                let mut grid = geometry.write(&layout, false, words)?;
                let is_inline = |stmt: &Stmt| matches!(stmt, Stmt::Inline(_));
                let is_opaque =
                    recorder::is_on().then(|| ir::contains(&cached.prepared.kernel.body, &is_inline));
                let compiled = cached.variant(words, layout, info, backend, compilations)?;
                if !run {
                    return Ok(None);
                }
                if compiled.by_four {
                    grid = geometry.write(&layout, true, words)?;
                }
                let (buffers, reports) = (self.buffers.iter(), compiled.reports.as_ref());
                if let Some(is_opaque) = is_opaque {
                    let (code, words) = (compiled.code.clone(), Words::from_slice(words));
                    let places = Vec::from_iter(buffers.clone().map(|bound| bound.word));
                    return Ok(Some(Command {
                        name: compiled.name.into(),
                        work: Box::new(move |backend, spans, reserved| {
                            let buffers = places.iter().copied().zip(spans.iter().copied());
                            start(backend, &code, &mut words.clone(), grid, buffers, reserved)
                        }),
                        touches: buffers.map(Bound::touch).collect(),
                        replaces: self.replaces,
                        is_opaque,
                        reports: reports.map(Reports::recorded),
                    }));
                }
                if let Some(span) = owed_zeros.take() {
                    let covers = |&Overwrite { binding, scalar_bytes }: &Overwrite| {
                        self.buffers[binding as usize].span == span
                            && geometry.threads * u64::from(scalar_bytes) == span.len as u64
                    };
                    if !compiled.overwrites.iter().any(covers) {
                        backend.clear(span)?;
                    }
                }
                let reserved = reports.map(|_| ledger.reserve(backend)).transpose()?;
                let spans = buffers.clone().map(|bound| (bound.word, bound.span));
                let found = launches.run(backend, compiled.name, |backend| {
                    start(backend, &compiled.code, words, grid, spans, reserved)
                })?;
                if reserved.is_some() || found.is_some() || ledger.is_tracking() {
                    let touched = buffers.map(|bound| (&bound.storage.spoilage, bound.usage != Use::Read));
                    let record = reports.and_then(|reports| reports.record(reserved));
                    let entry = Entry { replaces: self.replaces, record, found, ..Entry::of(touched) };
                    ledger.note(backend, [entry], reports.and_then(Reports::printer))?;
                }
                Ok(None)
            },
        )?;
        command.map_or(Ok(()), |command| recorder::add(device, command))
    }

    fn bind<T: Element>(
        &mut self,
        name: &'static str,
        slice: &'a Slice<T>,
        element: &'static Type,
        usage: Use,
        shape: Option<&[usize]>,
    ) {
        let word = self.arguments.buffer(name, element, usage != Use::Read, slice.len(), shape);
        let each = match shape {
            Some(&[rows, columns]) => [columns, rows].into(),
            Some(&[layers, rows, columns]) => [columns, rows, layers].into(),
            _ => slice.len().into(),
        };
        match slice.span() {
            Ok(span) => {
                self.buffers.push(Bound { name, storage: slice.storage(), span, element, usage, word, each })
            }
            Err(error) => self.reject(name, error),
        }
    }

    /// Adds a buffer whose type is known only at run time.
    pub(crate) fn bind_bytes(
        &mut self,
        bytes: &'a Slice<u8>,
        element: &'static Type,
        writable: bool,
    ) -> Result<()> {
        let (word, usage) = (
            self.arguments.buffer("array", element, writable, 0, None),
            if writable { Use::Write } else { Use::Read },
        );
        self.buffers.push(Bound {
            name: "array",
            storage: bytes.storage(),
            span: bytes.span()?,
            element,
            usage,
            word,
            each: 0.into(),
        });
        Ok(())
    }

    fn reject(&mut self, name: &str, problem: impl std::fmt::Display) {
        self.error.get_or_insert_with(|| Error::invalid(format!("`{name}`: {problem}")));
    }
}

impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Call").field(&(self.arguments.kernel)().function.name).finish()
    }
}
