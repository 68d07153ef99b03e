//! Timing one kernel beside its CUDA C, or on the CPU beside plain Rust and PoCL, and checking the results of all.

use std::fmt::Debug;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use kernmill::prelude::*;
use kernmill::raw::CudaKernel;
use rayon::prelude::*;

use super::Rows;
use super::pocl::PoclKernel;
use crate::Result;
use crate::bench::Bench;
use crate::bench::compute::PLAIN;
use crate::bench::measure::{Row, Sample, on_device, on_host, plainly};
use crate::bench::raw::if_able;

/// About how many of a kernel's results the host computes too.
const CHECKED: usize = 4096;
/// The threads of a block of CUDA C, which is what a launch of ours has unless it says otherwise.
const BLOCK: usize = 256;

/// An element of a kernel's output.
pub trait Answer: Element + Debug + Send + Sync {
    /// What the output holds before the launch.
    const UNWRITTEN: Self;

    fn is_close(self, expected: Self) -> bool;
}

impl Answer for u32 {
    const UNWRITTEN: Self = Self::MAX;

    fn is_close(self, expected: Self) -> bool {
        self == expected
    }
}

impl Answer for f32 {
    const UNWRITTEN: Self = Self::NAN;

    fn is_close(self, expected: Self) -> bool {
        (self - expected).abs() <= 1e-4 * (1.0 + expected.abs())
    }
}

impl<T: Answer, const N: usize> Answer for [T; N] {
    const UNWRITTEN: Self = [T::UNWRITTEN; N];

    fn is_close(self, expected: Self) -> bool {
        self.into_iter().zip(expected).all(|(part, expected)| part.is_close(expected))
    }
}

pub struct Contest<'a, T> {
    /// The kernel's name in the CUDA C and the OpenCL too.
    pub name: &'static str,
    pub cuda_c: &'static str,
    pub opencl: &'static str,
    /// The elements of the output.
    pub len: usize,
    /// The share of them that may be wrong on a device whose division is not exact.
    pub may_stray: f64,
    pub expected: &'a (dyn Fn(usize) -> T + Sync),
    /// The same work in plain Rust, on all cores.
    pub plain: &'a dyn Fn(&mut [T]),
    pub ours: &'a dyn Fn(&mut Buffer<T>) -> kernmill::Result<()>,
    pub peer: &'a dyn Fn(&CudaKernel, &mut Buffer<T>) -> kernmill::Result<()>,
    /// Gives it its arguments and its grid.
    pub on_pocl: &'a dyn Fn(PoclKernel, &Buffer<T>) -> Result<PoclKernel>,
}

impl<T: Answer> Contest<'_, T> {
    pub fn run(self, bench: &Bench) -> Result<Rows> {
        let device = &bench.device;
        let mut own = self.output(device)?;
        let first_launch = on_host(|| (self.ours)(&mut own))?;
        self.check("kernel", device, &own.read()?)?;
        let mut ours = || on_device(device, || (self.ours)(&mut own));

        let start = Instant::now();
        let peer = build(device, self.cuda_c, self.name)?;
        let build_time = peer.is_some().then(|| ("NVRTC", start.elapsed().as_secs_f64()));
        let speed = match peer {
            Some(peer) => {
                let mut other = self.output(device)?;
                (self.peer)(&peer, &mut other)?;
                self.check("CUDA C", device, &other.read()?)?;
                let mut theirs = || on_device(device, || (self.peer)(&peer, &mut other));
                Row::measure(self.name, self.len, &mut ours, Some(("CUDA C, --fmad=false", &mut theirs)))?
            }
            None if device.name() == "cpu:0" => {
                let mut other = vec![T::UNWRITTEN; self.len];
                (self.plain)(&mut other);
                self.check("plain Rust", device, &other)?;
                let mut theirs = || plainly(|| (self.plain)(&mut other));
                Row::measure(self.name, self.len, &mut ours, Some((PLAIN, &mut theirs)))?
            }
            None => Row::measure(self.name, self.len, &mut ours, None)?,
        };
        let note = Some(self.name.into());
        let first_launch = Row { note, ..Row::once("first launch", first_launch, build_time) };
        let beside_pocl = if device.name() == "cpu:0" { self.beside_pocl(device, &mut ours)? } else { None };
        Ok(Rows { speed, beside_pocl, first_launch })
    }

    /// `None` if PoCL is not installed.
    fn beside_pocl(&self, device: &Device, ours: Sample) -> Result<Option<Row>> {
        let Some(peer) = PoclKernel::build(self.opencl, self.name)? else { return Ok(None) };
        let peer = (self.on_pocl)(peer, &self.output(device)?)?;
        let mut other = vec![T::UNWRITTEN; self.len];
        peer.run()?;
        // SAFETY: an answer is made of plain numbers.
        unsafe { peer.read_into(&mut other) }?;
        self.check("OpenCL", device, &other)?;
        let mut theirs = || {
            let start = Instant::now();
            peer.run().map(|()| start.elapsed().as_secs_f64())
        };
        Row::measure(self.name, self.len, ours, Some(("PoCL", &mut theirs))).map(Some)
    }

    fn output(&self, device: &Device) -> Result<Buffer<T>> {
        let mut output = device.zeros(self.len)?;
        output.fill(T::UNWRITTEN)?;
        device.sync()?;
        Ok(output)
    }

    fn check(&self, whose: &str, device: &Device, actual: &[T]) -> Result<()> {
        // An odd step comes to every column of a grid.
        let sample = Vec::from_iter((0..self.len).rev().step_by((self.len / CHECKED) | 1));
        let is_wrong = |&&i: &&usize| !actual[i].is_close((self.expected)(i));
        let wrong: Vec<usize> = sample.par_iter().filter(is_wrong).copied().collect();
        let may_stray = if device.supports(Feature::ExactDivision) { 0.0 } else { self.may_stray };
        if wrong.len() as f64 <= (may_stray * sample.len() as f64).ceil() {
            return Ok(());
        }
        let i = wrong[0];
        let expected = (self.expected)(i);
        Err(format!(
            "the {whose} of {} is wrong: element {i} is {:?} and should be {expected:?}",
            self.name, actual[i]
        )
        .into())
    }
}

/// Fills `output` from each element's index, on all cores.
pub fn by_index<T: Send>(output: &mut [T], element: impl Fn(usize) -> T + Sync) {
    const RUN: usize = 256;
    by_position(output, RUN, |[k, run]| element(run * RUN + k));
}

/// The same from each element's column and row.
pub fn by_position<T: Send>(output: &mut [T], width: usize, element: impl Fn([usize; 2]) -> T + Sync) {
    output.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
        row.iter_mut().enumerate().for_each(|(x, slot)| *slot = element([x, y]));
    });
}

/// A grid of CUDA C with a thread for each of `len` elements.
pub fn blocks(len: usize) -> Grid {
    Grid::covering(len).of_size(BLOCK)
}

/// The same for a picture.
pub fn tiles(width: usize, height: usize) -> Grid {
    Grid::covering([width, height]).of_size([32, BLOCK / 32])
}

/// `None` unless the device runs CUDA C and NVRTC is installed. No cache has seen the source.
fn build(device: &Device, source: &str, entry: &str) -> Result<Option<CudaKernel>> {
    let salt = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
    // A macro in `#include` keeps it from being saved, too.
    let source = format!("#if 0\n#include NONE\n#endif\n__device__ int salt{salt};\n#line 1\n{source}");
    if_able(device.cuda_c(source).option("--fmad=false").build(entry))
}

#[kernel]
fn count(x: &mut [u32]) {
    x[thread::index()] += 1;
}

/// So that the first kernel's times do not include loading the driver's compiler and NVRTC.
pub fn load_compilers(bench: &Bench) -> Result<()> {
    count(&mut bench.device.zeros(1)?).launch(1)?;
    build(&bench.device, "__global__ void count(unsigned* x) { x[threadIdx.x] += 1; }", "count").map(drop)
}
