//! The journal of a custom operation: its launches, kept so that they can be differentiated.
//!
//! While the operation's closure runs, the journal follows which buffers depend on the inputs. It keeps each launch that touches one, and
//! copies a buffer before it is overwritten if a kept launch will read it again. [`differentiate`] later goes through those launches, backwards
//! or forwards, with a shadow for each such buffer.
//!
//! Work with no derivative is no error at once, since the values are right and no gradient may need it. What it writes is *lost*, and so is
//! whatever is computed from that. The error comes when a gradient reaches a lost output.

mod derived;
mod differentiate;
mod floats;
mod open;
mod replicas;
mod tape;

use std::sync::Arc;

use derived::Derivatives;
pub use differentiate::Mode;
pub use floats::FloatLayout;
use kernmill_compiler::autodiff::{BufferActivity, Dependence};
use kernmill_compiler::derivatives::BufferRequest;
use kernmill_lang::abi::types::Type;
use rustc_hash::FxHashMap;
use tape::KeptTape;

use super::buffer::Storage;
use super::call::held::{HeldBuffer, HeldCall};
use super::command::Touch;
use super::observer::Work;
use crate::backend::Span;
use crate::support::caller;
use crate::{Buffer, Call, Error, ErrorKind, Grid, Result, Slice};

#[derive(Default)]
pub struct Journal {
    /// The operation's own come first, in the order in which they were added.
    buffers: Vec<FollowedBuffer>,
    /// Each one's number, by the address of its storage.
    numbers: FxHashMap<usize, usize>,
    entries: Vec<JournalEntry>,
    /// Why no gradient at all can be trusted.
    error: Option<Error>,
}

struct FollowedBuffer {
    storage: Arc<Storage>,
    /// The bytes of its allocation that its shadow stands for.
    bytes: std::ops::Range<usize>,
    contents: Contents,
    /// Where its floats have been since it first had a gradient.
    layout: Option<FloatLayout>,
    /// The entries that will read it again, each with the binding that it has there.
    readers: Vec<[usize; 2]>,
    /// It is an input or an output, which nothing changes once the operation has run.
    is_array: bool,
}

#[derive(Clone)]
enum Contents {
    Constant,
    /// They depend on the inputs.
    Active,
    /// They depend on the inputs in a way that has no derivative, for this reason.
    Lost(Error),
}

enum JournalEntry {
    Launch(Box<KeptLaunch>),
    /// Constants were written over a part of the buffer of this number.
    Overwrite(usize, Span),
}

struct KeptLaunch {
    call: HeldCall,
    /// For each binding: the buffer's number and its span at the time. The call itself may have a copy by now.
    places: Vec<(usize, Span)>,
    derivatives: Arc<Derivatives>,
    tape: Option<KeptTape>,
}

fn overlap(first: Span, second: Span) -> bool {
    first.start < second.start + second.len && second.start < first.start + first.len
}

fn no_gradient(through: &str) -> Error {
    Error::new(ErrorKind::Compile, format!("there is no gradient through {through}"))
}

impl Journal {
    /// Adds an input or an output, which must have a storage of its own.
    pub fn add_array(&mut self, bytes: &Slice<u8>, element: &'static Type, is_active: bool) -> Result<()> {
        let span = bytes.span()?;
        let number = self.number_of(bytes.storage(), span);
        let buffer = &mut self.buffers[number];
        buffer.bytes.start = span.start;
        buffer.is_array = true;
        buffer.layout = FloatLayout::of(element);
        buffer.contents = if is_active { Contents::Active } else { Contents::Constant };
        Ok(())
    }

    fn find(&self, storage: &Arc<Storage>) -> Option<&FollowedBuffer> {
        self.numbers.get(&Arc::as_ptr(storage).addr()).map(|&number| &self.buffers[number])
    }

    fn follows(&self, storage: &Arc<Storage>) -> bool {
        self.find(storage).is_some_and(|buffer| !matches!(buffer.contents, Contents::Constant))
    }

    /// It starts to follow the buffer if it is new.
    fn number_of(&mut self, storage: &Arc<Storage>, span: Span) -> usize {
        let number = *self.numbers.entry(Arc::as_ptr(storage).addr()).or_insert_with(|| {
            self.buffers.push(FollowedBuffer {
                storage: storage.clone(),
                bytes: 0..0,
                contents: Contents::Constant,
                layout: None,
                readers: vec![],
                is_array: false,
            });
            self.buffers.len() - 1
        });
        let bytes = &mut self.buffers[number].bytes;
        bytes.end = bytes.end.max(span.start + span.len).max(storage.bytes);
        number
    }

    fn launch(&mut self, call: &mut Call, grid: Grid) -> Result<()> {
        let touches = call.touches();
        if !touches.iter().any(|touch| self.follows(touch.buffer)) {
            self.protect(&touches)?;
            return call.submit(grid, None);
        }
        let held = call.held(grid)?;
        if held.geometry.threads == 0 {
            return call.submit(grid, None);
        }
        self.protect(&touches)?;
        let requests = held.buffers.iter().map(|buffer| self.request_for(buffer, &touches)).collect();
        let derivatives = match Derivatives::of(&held, requests) {
            Ok(derivatives) => derivatives,
            Err(refusal) => {
                self.lose(&touches, self.earlier_loss(&touches).unwrap_or(refusal));
                return call.submit(grid, None);
            }
        };
        let tape = KeptTape::launch(call, grid, &held, &derivatives)?;
        self.keep(KeptLaunch { call: held, places: vec![], derivatives, tape }, &touches);
        Ok(())
    }

    fn request_for(&self, held: &HeldBuffer, touches: &[Touch<&Arc<Storage>>]) -> BufferRequest {
        let layout = FloatLayout::of(held.element);
        let dependence = match self.find(held.bytes.storage()) {
            None => Dependence::None,
            Some(FollowedBuffer { contents: Contents::Lost(_), .. }) => Dependence::OnBits,
            Some(FollowedBuffer { contents: Contents::Constant, .. }) if !held.is_writable() => {
                Dependence::None
            }
            // Its shadow has no place for the floats of another type.
            Some(FollowedBuffer { layout: Some(own), .. }) if Some(*own) != layout => Dependence::OnBits,
            Some(FollowedBuffer { contents: Contents::Constant, .. }) => Dependence::None,
            Some(FollowedBuffer { contents: Contents::Active, .. }) => Dependence::Smooth,
        };
        let overlaps = |touch: &&Touch<&Arc<Storage>>| {
            Arc::ptr_eq(touch.buffer, held.bytes.storage())
                && held.bytes.span().is_ok_and(|own| overlap(own, touch.span))
        };
        let is_aliased = touches.iter().filter(overlaps).count() > 1;
        BufferRequest {
            activity: BufferActivity {
                dependence,
                has_halves: layout.is_some_and(|layout| layout.has_halves()),
            },
            has_replica_for_each_core: !is_aliased
                && layout.is_some_and(|layout| replicas::suit_cores(&held.bytes, layout)),
            is_aliased,
        }
    }

    fn keep(&mut self, mut launch: KeptLaunch, touches: &[Touch<&Arc<Storage>>]) {
        let earlier_loss = self.earlier_loss(touches);
        for (binding, (touch, effect)) in touches.iter().zip(&launch.derivatives.kernels.effects).enumerate()
        {
            let number = self.number_of(touch.buffer, touch.span);
            launch.places.push((number, touch.span));
            let buffer = &mut self.buffers[number];
            // A tape that is filled later is filled by the whole primal.
            let is_run_again = matches!(launch.tape, Some(KeptTape::Later(_))) && !touch.writes;
            if effect.is_read_again || is_run_again {
                buffer.readers.push([self.entries.len(), binding]);
            }
            let Some(position) = effect.written_at.filter(|_| effect.after != Dependence::None) else {
                continue;
            };
            let layout = FloatLayout::of(launch.call.buffers[binding].element);
            buffer.layout = buffer.layout.or(layout);
            if effect.after == Dependence::OnBits {
                let position = caller::shown(position, caller::entered());
                let own = || {
                    no_gradient(&format!(
                        "the bits of a float, or a buffer that is reinterpreted\n  --> {position}"
                    ))
                };
                buffer.contents = Contents::Lost(earlier_loss.clone().unwrap_or_else(own));
            } else if let Contents::Constant = buffer.contents {
                buffer.contents = Contents::Active;
            }
        }
        self.entries.push(JournalEntry::Launch(Box::new(launch)));
    }

    fn earlier_loss(&self, touches: &[Touch<&Arc<Storage>>]) -> Option<Error> {
        touches.iter().find_map(|touch| match &self.find(touch.buffer)?.contents {
            Contents::Lost(reason) => Some(reason.clone()),
            _ => None,
        })
    }

    /// What is written has no derivative.
    fn lose(&mut self, touches: &[Touch<&Arc<Storage>>], reason: Error) {
        for touch in touches.iter().filter(|touch| touch.writes) {
            let number = self.number_of(touch.buffer, touch.span);
            self.buffers[number].contents = Contents::Lost(reason.clone());
        }
    }

    fn note(&mut self, work: Work, touches: &[Touch<&Arc<Storage>>]) -> Result<()> {
        self.protect(touches)?;
        let Some(touch) = touches.iter().find(|touch| self.follows(touch.buffer)) else { return Ok(()) };
        let at_line = |error: Error| match caller::entered() {
            Some(line) => error.reworded(|error| format!("{error}\n  --> {line}")),
            None => error,
        };
        match work {
            Work::Overwrite => {
                let number = self.number_of(touch.buffer, touch.span);
                let buffer = &mut self.buffers[number];
                if touch.span.len >= buffer.bytes.len() {
                    buffer.contents = Contents::Constant;
                }
                self.entries.push(JournalEntry::Overwrite(number, touch.span));
            }
            Work::Opaque(what) => {
                let own = || at_line(no_gradient(&format!("{what}: give the operation a backward function")));
                self.lose(touches, self.earlier_loss(touches).unwrap_or_else(own));
            }
            Work::Export(how) => {
                self.error.get_or_insert_with(|| {
                    at_line(no_gradient(&format!(
                        "{how} of a buffer that depends on the inputs: have a kernel write what the host needs through \
                         `stop_gradient`, to a buffer of its own"
                    )))
                });
            }
        }
        Ok(())
    }

    /// Gives the kept launches their own copies of what is about to be written.
    fn protect(&mut self, touches: &[Touch<&Arc<Storage>>]) -> Result<()> {
        for touch in touches.iter().filter(|touch| touch.writes) {
            if let Some(&number) = self.numbers.get(&Arc::as_ptr(touch.buffer).addr()) {
                self.copy_for_readers(number, &|read| overlap(read, touch.span))?;
            }
        }
        Ok(())
    }

    fn copy_for_readers(&mut self, number: usize, is_at_risk: &dyn Fn(Span) -> bool) -> Result<()> {
        let mut copies: Vec<(Span, Buffer<u8>)> = vec![];
        for [entry, binding] in std::mem::take(&mut self.buffers[number].readers) {
            let JournalEntry::Launch(launch) = &mut self.entries[entry] else { continue };
            let (_, span) = launch.places[binding];
            if !is_at_risk(span) {
                self.buffers[number].readers.push([entry, binding]);
                continue;
            }
            let held = &mut launch.call.buffers[binding].bytes;
            *held = match copies.iter().find(|(own, _)| *own == span) {
                Some((_, copy)) => copy.alias(),
                None => copies.push_mut((span, held.to_buffer(held.device())?)).1.alias(),
            };
        }
        Ok(())
    }

    /// For once the closure has returned. Whatever else still has one of its buffers could write that before the gradient is taken.
    fn close(&mut self) -> Result<()> {
        let mut own_handles = vec![1; self.buffers.len()];
        for entry in &self.entries {
            let JournalEntry::Launch(launch) = entry else { continue };
            for (held, &(number, _)) in launch.call.buffers.iter().zip(&launch.places) {
                own_handles[number] +=
                    usize::from(Arc::ptr_eq(held.bytes.storage(), &self.buffers[number].storage));
            }
        }
        for (number, own_handles) in own_handles.into_iter().enumerate() {
            let FollowedBuffer { storage, is_array, .. } = &self.buffers[number];
            if !is_array && (Arc::strong_count(storage) > own_handles || storage.is_imported()) {
                self.copy_for_readers(number, &|_| true)?;
            }
        }
        Ok(())
    }
}
