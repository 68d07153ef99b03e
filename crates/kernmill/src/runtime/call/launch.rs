//! Launching a call: finding its code, and starting that as a [`Command`].

use std::borrow::Cow;
use std::sync::Arc;

use kernmill_compiler::arguments::{LaunchArguments, header, set_double_word};
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::lower::stage::Generator;
use kernmill_compiler::target::Overwrite;
use smallvec::SmallVec;

use super::{BoundBuffer, BufferUse, Call, NARROW_INDICES, indirect};
use crate::backend::info::Info;
use crate::backend::{Backend, Launch, Span};
use crate::runtime::buffer::Storage;
use crate::runtime::cache::{CodeRequest, Compiled, Dispatch};
use crate::runtime::command::{Command, Touch};
use crate::runtime::ledger::ReportSlot;
use crate::runtime::observer::{self, Work};
use crate::runtime::queue::Queue;
use crate::runtime::recording::recorder::{self, LaunchMode};
use crate::runtime::recording::rehearsal::CompileJob;
use crate::{Device, Error, Feature, Grid, Result};

const ARRAYS_WITHIN: &str = "arrays that are made within a custom operation";

/// A tensor map among a launch's words, which describes the `buffer` of this number where that has this `span`.
struct PassedMap {
    word: usize,
    buffer: usize,
    span: Span,
}

impl Call<'_> {
    /// Launches a kernel whose IR `generator` writes. The arguments' identity must cover all that shapes that
    /// IR.
    pub(crate) fn launch_generated(
        &mut self,
        grid: Grid,
        generator: impl Generator + Send + 'static,
    ) -> Result<()> {
        match recorder::mode() {
            LaunchMode::Rehearsing => self.rehearse(grid, Some(Box::new(generator))),
            _ => self.submit(grid, Some(&generator)),
        }
    }

    pub(in crate::runtime) fn submit(&mut self, grid: Grid, generator: Option<&dyn Generator>) -> Result<()> {
        let mode = recorder::mode();
        if mode == LaunchMode::Rehearsing {
            return self.rehearse(grid, None);
        }
        let device = self.device()?;
        let observed = observer::pause();
        match (&observed, generator) {
            (Some((observer, _)), None) => return observer.launch(self, grid),
            (Some((observer, _)), Some(_)) => observer.note(Work::Opaque(ARRAYS_WITHIN), &self.touches())?,
            (None, _) => {}
        }
        let request = self.request(grid, device.info())?;
        let geometry = request.geometry;
        if mode == LaunchMode::Running && !geometry.is_indirect && self.launch_if_cached(device, &request)? {
            return Ok(());
        }
        match request.compile(device, &mut self.arguments, generator)? {
            Some(Dispatch { compiled, workgroups }) => {
                let touches = self.touches();
                let address_words: SmallVec<[_; 8]> = self.buffers.iter().map(|bound| bound.word).collect();
                let words = self.arguments.words.clone();
                let command = self.command(&compiled);
                let compiled = compiled.clone();
                let maps = self.tensor_maps();
                let counts = self.buffers.iter().position(|bound| bound.usage == BufferUse::Counts);
                let counts_for_host = counts.filter(|_| !device.info().target.traits().is_gpu);
                device.submit(&command, &touches, move |backend, spans, slot| {
                    let words = &mut words.clone();
                    for map in maps.iter().filter(|map| spans[map.buffer] != map.span) {
                        let described = words[map.word..].first_chunk_mut().expect("a map has 32 words");
                        backend.move_tensor_map(described, spans[map.buffer])?;
                    }
                    let workgroups = match counts_for_host {
                        Some(counts) => {
                            indirect::read_grid(backend, spans[counts], &geometry, &compiled, words)?
                        }
                        None => Some(workgroups),
                    };
                    let Some(workgroups) = workgroups else { return Ok(None) };
                    let buffers = address_words.iter().copied().zip(spans.iter().copied());
                    start(backend, &compiled, workgroups, words, buffers, slot, Backend::launch)
                })
            }
            None => Ok(()),
        }
    }

    /// Launches it as a part of `work`, an operation that the back end has its own code for, and which also
    /// reads `inputs`. `work` gets the spans of the call's buffers, and then those of the inputs.
    pub(crate) fn launch_within(
        mut self,
        grid: Grid,
        inputs: &[Touch<&Arc<Storage>>],
        work: impl Fn(&mut dyn Backend, &Launch, &[Span]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if recorder::mode() == LaunchMode::Rehearsing {
            return self.rehearse(grid, None);
        }
        let device = self.device()?;
        let dispatch = self.request(grid, device.info())?.compile(device, &mut self.arguments, None)?;
        let Some(Dispatch { compiled, workgroups }) = dispatch else { return Ok(()) };
        let touches =
            Vec::from_iter(self.buffers.iter().map(BoundBuffer::touch).chain(inputs.iter().copied()));
        observer::note(Work::Opaque("a matrix product that the device has its own code for"), &touches)?;
        let address_words: SmallVec<[_; 8]> = self.buffers.iter().map(|bound| bound.word).collect();
        let words = self.arguments.words.clone();
        let command = self.command(&compiled);
        let compiled = compiled.clone();
        device.submit(&command, &touches, move |backend, spans, slot| {
            let buffers = address_words.iter().copied().zip(spans.iter().copied());
            start(backend, &compiled, workgroups, &mut words.clone(), buffers, slot, |backend, launch| {
                work(backend, launch, spans).map(|()| None)
            })
        })
    }

    fn tensor_maps(&self) -> Vec<PassedMap> {
        let map = |(buffer, bound): (usize, &BoundBuffer)| {
            Some(PassedMap { word: bound.map_word?, buffer, span: bound.span })
        };
        self.buffers.iter().enumerate().filter_map(map).collect()
    }

    /// The usual case, which takes one lock and allocates nothing. It returns whether it found the code.
    fn launch_if_cached(&mut self, device: &Device, request: &CodeRequest) -> Result<bool> {
        device.with_queue_owing_zeros(|Queue { cache, backend, ledger, launches, owed_zeros, .. }| {
            let found = cache.find(request, &mut self.arguments, device.info());
            let Some(Dispatch { compiled, workgroups }) = found else { return Ok(false) };
            if let Some(span) = owed_zeros.take()
                && !self.overwrites(compiled, request.geometry.threads, span)
            {
                backend.clear(span)?;
            }
            let touches = self.buffers.iter().map(|bound| bound.touch().of(&bound.storage.spoilage));
            let buffers = self.buffers.iter().map(|bound| (bound.word, bound.span));
            self.command(compiled).run(&mut **backend, ledger, launches, touches, |backend, slot| {
                start(
                    backend,
                    compiled,
                    workgroups,
                    &mut self.arguments.words,
                    buffers,
                    slot,
                    Backend::launch,
                )
            })?;
            Ok(true)
        })
    }

    fn rehearse(&mut self, grid: Grid, generator: Option<Box<dyn Generator + Send>>) -> Result<()> {
        let device = self.device()?;
        let request = self.request(grid, device.info())?;
        let spent = LaunchArguments::new(self.arguments.kernel);
        let arguments = std::mem::replace(&mut self.arguments, spent);
        recorder::add_job(CompileJob { device: device.clone(), request, arguments, generator });
        Ok(())
    }

    #[inline]
    pub(super) fn request(&self, grid: Grid, info: &Info) -> Result<CodeRequest> {
        let geometry = grid.resolve(self.workgroup, info)?;
        let needs_wide_indices =
            self.wide || geometry.threads >= NARROW_INDICES || self.buffers.iter().any(BoundBuffer::is_long);
        let shape = LaunchShape {
            rank: geometry.rank,
            workgroup: geometry.size.unwrap_or([1; 3]),
            wide: needs_wide_indices && info.features.contains(&Feature::WideIndices),
            checked: info.checks,
            units: self.units.unwrap_or(info.units),
        };
        Ok(CodeRequest { shape, geometry, aligned: self.buffers.iter().all(BoundBuffer::is_aligned) })
    }

    #[inline]
    fn command<'c>(&self, compiled: &'c Compiled) -> Command<'c> {
        Command {
            name: compiled.name.into(),
            spoils: self.spoils,
            is_opaque: compiled.is_opaque,
            reports: compiled.reports.as_ref().map(Cow::Borrowed),
        }
    }

    /// Whether a launch of so many threads is sure to write every byte of `span`.
    fn overwrites(&self, compiled: &Compiled, threads: u64, span: Span) -> bool {
        compiled.overwrites.iter().any(|&Overwrite { binding, scalar_bytes }| {
            self.buffers[binding as usize].span == span
                && threads * u64::from(scalar_bytes) == span.len as u64
        })
    }
}

/// Completes the launch, and hands it to `run`. Each buffer comes with where its address goes among the `words`.
fn start<B: Backend + ?Sized>(
    backend: &mut B,
    compiled: &Compiled,
    workgroups: [u32; 3],
    words: &mut [u32],
    buffers: impl Iterator<Item = (usize, Span)>,
    slot: Option<ReportSlot>,
    run: impl FnOnce(&mut B, &Launch) -> Result<Option<Error>>,
) -> Result<Option<Error>> {
    let mut allocations = SmallVec::<[_; 8]>::new();
    for (word, span) in buffers {
        set_double_word(words, word, backend.address(span));
        allocations.push(span.allocation);
    }
    if let Some(ReportSlot { page, index, ticket }) = slot {
        set_double_word(words, header::PAGE, backend.address(Span { allocation: page, start: 0, len: 0 }));
        words[header::SLOT] = index as u32;
        words[header::TICKET] = ticket;
    }
    let page = slot.map(|slot| slot.page);
    run(backend, &Launch { code: &compiled.code, words, grid: workgroups, buffers: &allocations, page })
}
