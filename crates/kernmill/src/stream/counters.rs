//! How much has gone through a pipeline, and where the time went.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use web_time::Instant;

use super::ring::End;

figures! {
    /// What a pipeline has done, counting the chunks that have come back from the device. Times are the
    /// host's.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Counters {
        /// How many chunks.
        chunks: u64,
        /// The items that they had.
        items_in: u64,
        /// The items that the stage made of them.
        items_out: u64,
        /// From the first chunk's first item until the latest came back.
        elapsed: Duration,
        /// The mean time from a chunk's first item until its output was found ready.
        mean_latency: Duration,
        /// The longest such time.
        worst_latency: Duration,
        /// The time in the stage, and in enqueuing copies.
        launching: Duration,
        /// The time for which the producer found no room. If it is most, the device or the consumer sets the
        /// pace.
        producer_waiting: Duration,
        /// The time for which the consumer found nothing. If it is most, the device or the producer sets the
        /// pace.
        consumer_waiting: Duration,
    }
}

impl Counters {
    /// The items of input in a second.
    pub fn throughput(&self) -> f64 {
        if self.elapsed.is_zero() { 0.0 } else { self.items_in as f64 / self.elapsed.as_secs_f64() }
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { chunks, items_in, items_out, elapsed, mean_latency, worst_latency, launching, .. } = self;
        let millions = self.throughput() / 1e6;
        let producer = self.producer_waiting;
        let consumer = self.consumer_waiting;
        writeln!(
            f,
            "{items_in} items in and {items_out} out, as {chunks} chunks in {elapsed:.2?}: \
             {millions:.1} million a second"
        )?;
        writeln!(f, "latency: {mean_latency:.2?} on average, and {worst_latency:.2?} at worst")?;
        write!(
            f,
            "launching took {launching:.2?}; \
             the producer waited {producer:.2?}, and the consumer {consumer:.2?}"
        )
    }
}

#[derive(Default)]
pub struct Meter {
    pub counters: Counters,
    start: Option<Instant>,
    latencies: Duration,
    /// Since when each end has found nothing to do.
    stalls: [Option<Instant>; 2],
}

impl Meter {
    /// Counts a chunk that has landed, and gives the places of its items in and out.
    pub fn count(&mut self, items_in: usize, items_out: usize, since: Instant) -> [Range<u64>; 2] {
        let now = Instant::now();
        let latency = now - since;
        self.latencies += latency;
        let own = &mut self.counters;
        own.chunks += 1;
        own.elapsed = now - *self.start.get_or_insert(since);
        own.worst_latency = own.worst_latency.max(latency);
        own.mean_latency = self.latencies.div_f64(own.chunks as f64);
        let advance = |total: &mut u64, len: usize| {
            let start = *total;
            *total += len as u64;
            start..*total
        };
        [advance(&mut own.items_in, items_in), advance(&mut own.items_out, items_out)]
    }

    pub fn stall(&mut self, end: End) {
        if let Some(since) = self.stalls.get_mut(end as usize) {
            since.get_or_insert_with(Instant::now);
        }
    }

    pub fn resume(&mut self, end: End) {
        let Counters { producer_waiting, consumer_waiting, .. } = &mut self.counters;
        if let Some(since) = self.stalls.get_mut(end as usize).and_then(Option::take) {
            *[producer_waiting, consumer_waiting][end as usize] += since.elapsed();
        }
    }
}
