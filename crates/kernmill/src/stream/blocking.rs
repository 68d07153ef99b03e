//! Readers, writers and iterators at a pipeline's ends.

use std::future::poll_fn;
use std::io::{self, Read, Write};

use kernmill_lang::data::Reader;

use super::ring::{End, RingState};
use super::{Consumer, Counters, OutputSlot, Pipeline, Producer};
use crate::backend::waiter::Wait;
use crate::runtime::bytes;
use crate::support::memory;
use crate::{Element, Error, ErrorKind, Result};

impl<'a, I: Element, O: Element> Pipeline<'a, I, O> {
    /// Takes all of `reader` through it and into `writer`, on this thread, as raw items in the host's byte
    /// order. Then it is finished. After any error, `writer` has all the output from before that.
    ///
    /// One thread cannot watch the clock while a read blocks. So with
    /// [`flush_after`](super::Builder::flush_after), what each read gives is written before the next. For
    /// both speed and a bound on latency, give each end a thread.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let stage = |input: &Slice<u8>, output: &mut Slice<u8>| {
    ///     output.slice_mut(..input.len()).copy_from(input).map(|()| input.len())
    /// };
    /// let mut pipeline = Pipeline::builder(&Device::best()?).chunk(4).build(stage)?;
    /// let mut written = Vec::<u8>::new();
    /// let counters = pipeline.run("any reader".as_bytes(), &mut written)?;
    /// assert_eq!(written, b"any reader");
    /// assert_eq!(counters.items_out(), 10);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn run(&mut self, reader: impl Read, mut writer: impl Write) -> Result<Counters> {
        self.producer.ring.look(RingState::check_open)?;
        let mut source = ByteSource::new::<I>(reader)?;
        let is_prompt = self.producer.ring.flush_after.is_some();
        let feed = &mut |producer: &mut Producer<I>| source.feed(producer, is_prompt);
        let mut write = || {
            while let Some(slot) = self.advance(feed, is_prompt)? {
                writer.write_all(&bytes::of(&slot)?).map_err(failed("write"))?;
                if is_prompt {
                    writer.flush().map_err(failed("write"))?;
                }
            }
            Ok(())
        };
        let outcome = write().and(writer.flush().map_err(failed("write")));
        outcome.inspect_err(|error| self.consumer.ring.change(|state| state.ground(error.clone())))?;
        Ok(self.counters())
    }

    /// The output for `items`, which it takes a few chunks ahead. It ends after an error.
    pub fn process<T: IntoIterator<Item = I>>(
        mut self,
        items: T,
    ) -> impl Iterator<Item = Result<O>> + use<'a, I, O, T> {
        let mut items = items.into_iter();
        let mut has_failed = false;
        let open = self.producer.ring.look(RingState::check_open);
        let mut feed = move |producer: &mut Producer<I>| {
            let mut slot = producer.slot()?;
            let len = slot.iter_mut().zip(&mut items).map(|(place, item)| *place = item).count();
            let is_full = len == slot.len();
            slot.send(len).map(|()| is_full)
        };
        let chunks = std::iter::from_fn(move || {
            let next = (!has_failed).then(|| open.clone().and_then(|()| self.advance(&mut feed, false)))?;
            let next = next.and_then(|slot| slot.map(|slot| memory::copied(&slot)).transpose());
            has_failed = next.is_err();
            next.transpose()
        });
        chunks.flat_map(|chunk| {
            let error = chunk.as_ref().err().cloned();
            chunk.into_iter().flatten().map(Ok).chain(error.map(Err))
        })
    }

    /// Feeds it until there is output. `feed` sends at most a chunk, and says if there may be more.
    fn advance(
        &mut self,
        feed: &mut dyn FnMut(&mut Producer<I>) -> Result<bool>,
        is_prompt: bool,
    ) -> Result<Option<OutputSlot<'_, 'a, O>>> {
        let ring = self.producer.ring.clone();
        let is_hungry = |state: &RingState| {
            state.has_room() && state.check_open().is_ok() && !(is_prompt && state.is_busy())
        };
        let can_move = |state: &mut RingState| (state.has_output() || is_hungry(state)).then_some(());
        loop {
            pollster::block_on(poll_fn(|context| {
                ring.poll(End::Consumer, context, Some(Wait::Blocking), can_move)
            }));
            if ring.look(RingState::has_output) {
                return self.consumer.slot();
            }
            match feed(&mut self.producer) {
                Ok(true) => {}
                ending => ring.change(|state| state.end(ending.map(drop))),
            }
            // What is done goes out before a feed that may block.
            ring.land_what_is_done();
        }
    }
}

impl<I: Element> Producer<'_, I> {
    /// Reads raw items to the end of `reader`, and finishes. The consumer gets any error too, after the whole
    /// items before it.
    pub fn read_from(mut self, reader: impl Read) -> Result<()> {
        let read = || {
            let mut source = ByteSource::new::<I>(reader)?;
            if self.ring.flush_after.is_none() {
                while source.feed(&mut self, false)? {}
                return Ok(());
            }
            // A slot that a blocked read held could not be flushed.
            let mut items = memory::filled(I::decode(&mut Reader(&[])), self.ring.chunk)?;
            loop {
                let (len, outcome) = source.read(&mut items, true);
                if !self.push(&items[..len]).and(outcome)? {
                    return Ok(());
                }
            }
        };
        let outcome: Result<()> = read();
        self.ring.change(|state| state.end(outcome.clone()));
        outcome
    }
}

impl<O: Element> Consumer<'_, O> {
    /// Writes raw items to the end of the stream. It flushes `writer` whenever it would wait.
    pub fn write_to(mut self, mut writer: impl Write) -> Result<Counters> {
        let mut write = || loop {
            if !self.ring.look(RingState::has_output) {
                writer.flush().map_err(failed("write"))?;
            }
            let Some(slot) = self.slot()? else { return Ok(()) };
            writer.write_all(&bytes::of(&slot)?).map_err(failed("write"))?;
        };
        write().and(writer.flush().map_err(failed("write"))).map(|()| self.counters())
    }
}

fn failed(verb: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(ErrorKind::Io, format!("pipeline: cannot {verb} the stream: {error}"))
}

/// A reader of items that may come in any pieces.
struct ByteSource<R> {
    reader: R,
    /// Bytes that have been read and not yet sent.
    bytes: Vec<u8>,
}

impl<R: Read> ByteSource<R> {
    fn new<I: Element>(reader: R) -> Result<Self> {
        if I::TYPE.has_padding() || I::TYPE.has_invalid_values() {
            let rule = "it must be plain data, with no padding, `bool` or enum";
            return Err(Error::invalid(format!(
                "pipeline: `{}` cannot be read as raw bytes: {rule}",
                I::TYPE
            )));
        }
        Ok(Self { reader, bytes: vec![] })
    }

    /// Fills `items`, or if it `is_prompt` some. It gives how many, and whether there may be more.
    fn read<I: Element>(&mut self, items: &mut [I], is_prompt: bool) -> (usize, Result<bool>) {
        // SAFETY: they are plain data.
        let room =
            unsafe { std::slice::from_raw_parts_mut(items.as_mut_ptr().cast::<u8>(), size_of_val(items)) };
        let size = size_of::<I>();
        let mut len = self.bytes.len();
        let mut outcome = Ok(true);
        room[..len].copy_from_slice(&self.bytes);
        while len < if is_prompt { size } else { room.len() } && matches!(outcome, Ok(true)) {
            match self.reader.read(&mut room[len..]) {
                Ok(0) if !len.is_multiple_of(size) => {
                    let message = format!(
                        "pipeline: the input ends {} bytes into an item of `{}`, which has {size}",
                        len % size,
                        I::TYPE
                    );
                    outcome = Err(Error::invalid(message));
                }
                Ok(count) => {
                    len = room.len().min(len + count);
                    outcome = Ok(count > 0);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => outcome = Err(failed("read")(error)),
            }
        }
        room[len - len % size..len].clone_into(&mut self.bytes);
        (len / size, outcome)
    }

    /// Reads a chunk straight into a slot.
    fn feed<I: Element>(&mut self, producer: &mut Producer<I>, is_prompt: bool) -> Result<bool> {
        let mut slot = producer.slot()?;
        let (len, outcome) = self.read(&mut slot, is_prompt);
        slot.send(len).and(outcome)
    }
}
