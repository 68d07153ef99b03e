//! Endless streams of items through kernels, with upload, compute and download overlapping.
//!
//! ```
//! use kernmill::prelude::*;
//!
//! #[kernel]
//! fn times_twelve(x: &[f32], y: &mut [f32]) {
//!     y[thread::index()] = 12.0 * x[thread::index()];
//! }
//!
//! let pipeline = Pipeline::builder(&Device::best()?).chunk(4096).in_flight(4).build(
//!     |input: &Slice<f32>, output: &mut Slice<f32>| {
//!         times_twelve(input, output).launch(input.len())?;
//!         Ok(input.len())
//!     },
//! )?;
//! let total: f32 = pipeline.process(std::iter::repeat_n(1.0, 10_000)).sum::<kernmill::Result<_>>()?;
//! assert_eq!(total, 120_000.0);
//! # Ok::<(), kernmill::Error>(())
//! ```

mod alarm;
#[cfg(not(target_family = "wasm"))]
mod blocking;
mod builder;
mod consumer;
mod counters;
mod producer;
mod ring;
mod slot;

pub use builder::Builder;
pub use consumer::{Consumer, OutputSlot};
pub use counters::Counters;
pub use producer::{InputSlot, Producer};

use crate::{Device, Element};

/// A *stage* of launches, and the rings of slots through which chunks of `I`s reach it and `O`s leave it.
///
/// Every item comes out once and in order. A fault, or an error of the stage's, comes out after all the
/// output of the chunks before it. It has no thread: the stage runs within the calls that are made on its two
/// ends.
#[derive(Debug)]
pub struct Pipeline<'a, I, O> {
    producer: Producer<'a, I>,
    consumer: Consumer<'a, O>,
}

impl Pipeline<'_, (), ()> {
    /// The options, with which [`build`](Builder::build) makes one.
    pub fn builder(device: &Device) -> Builder {
        Builder::new(device)
    }
}

impl<'a, I: Element, O: Element> Pipeline<'a, I, O> {
    /// Its two ends, which may go to different threads or tasks.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let stage = |input: &Slice<u32>, output: &mut Slice<u32>| {
    ///     output.slice_mut(..input.len()).copy_from(input).map(|()| input.len())
    /// };
    /// let (mut producer, mut consumer) = Pipeline::builder(&Device::best()?).chunk(2).build(stage)?.split();
    /// let feeder = std::thread::spawn(move || {
    ///     producer.push(&[1, 2, 3])?;
    ///     producer.finish()
    /// });
    /// let mut items = Vec::<u32>::new();
    /// while let Some(slot) = consumer.slot()? {
    ///     items.extend_from_slice(&slot);
    /// }
    /// feeder.join().unwrap()?;
    /// assert_eq!(items, [1, 2, 3]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn split(self) -> (Producer<'a, I>, Consumer<'a, O>) {
        (self.producer, self.consumer)
    }

    /// What it has done so far.
    pub fn counters(&self) -> Counters {
        self.consumer.counters()
    }
}
