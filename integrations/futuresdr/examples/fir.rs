//! `fir [MILLIONS]` times a filter of 255 taps in a flowgraph: FutureSDR's own block, and then a pipeline's.

use std::time::Instant;

use futuresdr::blocks::{FirBuilder, VectorSink, VectorSource};
use futuresdr::prelude::*;
use kernmill::ops::{Convolution, Mode};
use kernmill::prelude::*;
use kernmill_futuresdr::PipelineBlock;

const TAPS: usize = 255;

/// The output of `$block` for `$samples`, and its seconds.
macro_rules! timed {
    ($samples:expr, $block:expr) => {{
        let (mut flowgraph, runtime, block) = (Flowgraph::new(), Runtime::new(), $block);
        let (source, sink) = (VectorSource::<f32>::new($samples.clone()), VectorSink::<f32>::new($samples.len()));
        connect!(flowgraph, source > block > sink);
        let start = Instant::now();
        let (flowgraph, seconds) = (runtime.run(flowgraph)?, start.elapsed().as_secs_f64());
        (flowgraph.block(&sink)?.items().clone(), seconds)
    }};
}

fn main() -> Result<()> {
    let millions: u16 = std::env::args().nth(1).map_or(Ok(30), |text| text.parse())?;
    let (device, mut rng) = (Device::best()?, Rng::new(1, 0));
    let [taps, samples] = [TAPS, TAPS + 1_000_000 * usize::from(millions)]
        .map(|len| Vec::from_iter((0..len).map(|_| rng.next_f32() - 0.5)));
    futuresdr::runtime::config::set("ctrlport_enable", false);
    // Both get buffers as large as the pipeline's block asks for.
    futuresdr::runtime::config::set("buffer_size", 4u64 << 18);
    let pipeline = || {
        let taps = device.upload(&taps)?;
        Pipeline::builder(&device).chunk(1 << 18).history(TAPS - 1).build(move |input, output| {
            let made = input.len().saturating_sub(TAPS - 1);
            if made > 0 {
                Convolution::new([input.len()], [TAPS], Mode::Valid).launch(
                    input,
                    &taps,
                    &mut output.slice_mut(..made),
                )?;
            }
            Ok(made)
        })
    };
    // The first of the rounds warms up.
    let mut rounds = vec![];
    for _ in 0..4 {
        let (expected, theirs) = timed!(samples, FirBuilder::fir::<f32, f32, _>(taps.clone()));
        let (actual, ours) = timed!(samples, PipelineBlock::new(pipeline()?));
        let is_same =
            actual.len() == expected.len() && actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4);
        assert!(is_same, "the two filters differ");
        rounds.push([theirs, ours]);
    }
    let [theirs, ours] = [0, 1].map(|side| {
        rounds[1..].sort_by(|a, b| a[side].total_cmp(&b[side]));
        f64::from(millions) / rounds[2][side]
    });
    println!(
        "million samples a second: FutureSDR {theirs:.1}; {ours:.1} on {device}; a ratio of {:.1}",
        ours / theirs
    );
    Ok(())
}
