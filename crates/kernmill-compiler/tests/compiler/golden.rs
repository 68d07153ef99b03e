//! The IR, PTX and WGSL of a dozen kernels, in `golden/`. They show what a change to the compiler does to real code.
//!
//! Each is compiled for 1,000 threads and buffers of that length.

use kernmill::thread;
use kernmill_compiler::ir;
use kernmill_compiler::target::wgsl::Dialect;
use kernmill_compiler::target::{Capabilities, Program, ptx, wgsl};
use kernmill_lang::number::Number;
use kernmill_lang::{subgroup, workgroup};
use kernmill_macros::device;

use crate::expected;
use crate::pipeline::compile_for;

#[device]
fn saxpy(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += 2.0 * x[i];
}

#[device(fast_math)]
fn fused(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] = x[i] * x[i] - y[i];
}

#[device]
fn gather(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    let from = x[i].to_bits() as usize;
    y[i] = x[from];
}

#[device]
fn stencil(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    if 0 < i && i < x.len() - 1 {
        y[i] = x[i - 1] + x[i + 1];
    }
}

#[device]
fn positive_total(x: &[f32], y: &mut [f32]) {
    y[thread::index()] = x.iter().filter(|value| **value > 0.0).sum();
}

#[device]
fn halvings(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    let mut value = x[i];
    let mut steps = 0.0;
    while value > 1.0 {
        value *= 0.5;
        steps += 1.0;
    }
    y[i] = steps;
}

#[device]
fn polynomial(x: &[f32], y: &mut [f32]) {
    const TERMS: [f32; 3] = [0.5, -1.0, 2.0];
    let i = thread::index();
    y[i] = TERMS.iter().fold(0.0, |sum, term| x[i].mul_add(sum, *term));
}

#[device]
fn to_bytes(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] = (x[i] as u8).wrapping_add(200).cast();
}

#[device]
fn reverse_tiles(x: &[f32], y: &mut [f32]) {
    let tile = workgroup::shared::<[f32; 256]>();
    let own = workgroup::thread_index();
    tile[own] = x[thread::index()];
    workgroup::barrier();
    y[thread::index()] = tile[255 - own];
}

#[device]
fn votes(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] = subgroup::ballot(x[i] > 0.0)[0] as f32;
}

#[device]
enum Sign {
    Negative(f32),
    Other,
}

#[device]
fn magnitudes(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    let sign = if x[i] < 0.0 { Sign::Negative(-x[i]) } else { Sign::Other };
    if let Sign::Negative(size) = sign {
        y[i] = size;
    }
}

#[device]
#[inline(never)]
fn accumulate(total: &mut f32, value: f32) -> bool {
    *total += value * value;
    *total > 1.0
}

#[device]
fn calls(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    let mut total = 0.0;
    if accumulate(&mut total, x[i]) {
        accumulate(&mut total, y[i]);
    }
    y[i] = total;
}

/// Without its lines of Rust, which would change whenever this file does.
fn without_positions(ptx: &str) -> String {
    let is_position =
        |line: &&str| [".loc ", ".file "].iter().any(|start| line.trim_start().starts_with(start));
    ptx.lines().filter(|line| !is_position(line)).flat_map(|line| [line, "\n"]).collect()
}

fn compare_with_files(name: &str, compile: &dyn Fn(Capabilities) -> Program) {
    let file = |ending| expected::folder("golden").join(name).with_extension(ending);
    let for_cuda = compile(Capabilities::CUDA).kernel;
    let text: &str = for_cuda.to_string().leak();
    assert_eq!(ir::parse(text).unwrap().to_string(), text);
    expected::assert_file_has(&file("ir"), text);
    expected::assert_file_has(&file("ptx"), &without_positions(&ptx::emit(&for_cuda).text));
    let shader = wgsl::emit(&compile(Capabilities::WEBGPU), Dialect::PORTABLE);
    expected::assert_file_has(&file("wgsl"), &shader.listing.text);
}

macro_rules! golden {
    ($($kernel:ident)*) => {
        mod is_compiled_as_before {
            use super::*;
            $(#[test]
            fn $kernel() {
                compare_with_files(stringify!($kernel), &|device| {
                    compile_for(device, super::$kernel, super::$kernel::twin, 1000, [1000; 2])
                });
            })*
        }
    };
}

golden! {
    saxpy fused gather stencil positive_total halvings polynomial to_bytes reverse_tiles votes magnitudes
    calls
}
