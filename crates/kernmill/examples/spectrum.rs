//! `spectrum [FILE.cu8]` draws `spectrum.png`, a waterfall of a radio recording with time going down.
//!
//! The file has 8-bit IQ pairs, as an RTL-SDR gives them, and may be larger than memory. The picture has the quarter of
//! its band that lies just above the centre. With no file it makes a signal of its own.

use std::error::Error;
use std::f32::consts::{PI, TAU};
use std::io::{Cursor, Read};

use indicatif::{ProgressBar, ProgressStyle};
use kernmill::ops::Fft;
use kernmill::prelude::*;

const DECIMATION: usize = 4;
const TAPS: usize = 127;
const BINS: usize = 512;
/// The mixer's step, in 2^-32 turns a sample.
const TUNING: u32 = 1 << 29;

/// `first` is the place of `iq[0]` in the stream.
#[kernel]
fn mix(iq: &[[u8; 2]], first: u32, mixed: &mut [Complex<f32>]) {
    let i = thread::index();
    let turns = first.wrapping_add(i as u32).wrapping_mul(TUNING) as f32 / 4_294_967_296.0;
    let ([re, im], (sine, cosine)) = (iq[i].map(|part| part as f32 / 127.5 - 1.0), (-TAU * turns).sin_cos());
    mixed[i] = Complex::new(re, im) * Complex::new(cosine, sine);
}

/// Filters, keeps every few samples, and tapers each frame. The first chunk has no `history`.
#[kernel]
fn decimate(mixed: &[Complex<f32>], history: usize, taps: &[f32], frames: &mut [Complex<f32>]) {
    let (i, mut sum) = (thread::index(), Complex::new(0.0, 0.0));
    let latest = history + i * DECIMATION;
    for k in 0..TAPS.min(latest + 1) {
        sum += mixed[latest - k] * taps[k];
    }
    frames[i] = sum * (PI * (i % BINS) as f32 / BINS as f32).sin().powi(2);
}

#[kernel]
fn paint(spectra: &[Complex<f32>], row: &mut [[u8; 3]]) {
    let (column, frames) = (thread::index(), spectra.len() / BINS);
    let power: f32 =
        (0..frames).map(|frame| spectra[frame * BINS + (column + BINS / 2) % BINS].norm_sqr()).sum();
    let level = (10.0 * (power / frames as f32).log10() + 20.0) / 55.0;
    row[column] = [2.0 * level - 0.4, 2.0 * level - 1.0, 0.2 + level * (4.0 * level - 3.0) * (level - 1.2)]
        .map(|part| (255.0 * part) as u8);
}

/// A windowed sinc that passes what is kept.
fn low_pass() -> Vec<f32> {
    let tap = |k: usize| {
        let x = PI * (k as f32 - (TAPS / 2) as f32) / DECIMATION as f32;
        (if x == 0.0 { 1.0 } else { x.sin() / x }) * (PI * k as f32 / (TAPS - 1) as f32).sin().powi(2)
            / DECIMATION as f32
    };
    (0..TAPS).map(tap).collect()
}

/// Noise, a keyed carrier, a sweep, a warble, and a strong station outside the picture.
fn made_up(len: usize) -> Vec<u8> {
    let (mut rng, mut phases) = (Rng::new(1, 0), [0.0f32; 4]);
    let sample = |k: usize| {
        let time = k as f32 / len as f32;
        let frequencies = [0.04, 0.02 + 0.21 * time, 0.19 + 0.015 * (4.0 * TAU * time).sin(), -0.15];
        let strengths = [if (time * 10.0).fract() < 0.33 { 0.0 } else { 0.1 }, 0.05, 0.2, 0.4];
        let mut sum = Complex::new(rng.normal_f32(), rng.normal_f32()) * 0.015;
        for ((phase, frequency), strength) in phases.iter_mut().zip(frequencies).zip(strengths) {
            *phase = (*phase + frequency).fract();
            sum += Complex::from_polar(strength, TAU * *phase);
        }
        [sum.re, sum.im].map(|part| (127.5 * part + 128.0) as u8)
    };
    (0..len).flat_map(sample).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let (bytes, reader): (u64, Box<dyn Read>) = match std::env::args().nth(1) {
        Some(path) => {
            let file = std::fs::File::open(&path).map_err(|error| format!("{path}: {error}"))?;
            (file.metadata()?.len(), Box::new(file))
        }
        None => (1 << 22, Box::new(Cursor::new(made_up(1 << 21)))),
    };
    // Each chunk is a row, of as many frames as keep the picture to about a thousand rows.
    let (device, frame) = (Device::best()?, BINS * DECIMATION);
    let chunk = frame * (bytes / 2000 / frame as u64).clamp(4, 1024) as usize;
    let (taps, fft, mut seen) = (device.upload(&low_pass())?, Fft::new([BINS]), 0u64);
    let (mut mixed, mut frames, mut spectra) =
        (device.zeros(chunk + TAPS)?, device.zeros(chunk / DECIMATION)?, device.zeros(chunk / DECIMATION)?);
    let mut pipeline =
        Pipeline::builder(&device).chunk(chunk).output_chunk(BINS).history(TAPS - 1).build(|iq, row| {
            let history = seen.min(TAPS as u64 - 1) as usize;
            let kept = (iq.len() - history) / frame * BINS;
            mix(iq, (seen - history as u64) as u32, &mut mixed).launch(iq.len())?;
            seen += (iq.len() - history) as u64;
            if kept == 0 {
                return Ok(0);
            }
            decimate(&mixed, history, &taps, &mut frames).launch(kept)?;
            fft.forward(&frames.slice(..kept), &mut spectra.slice_mut(..kept))?;
            paint(&spectra.slice(..kept), row).launch_each().map(|()| BINS)
        })?;

    let progress =
        ProgressBar::new(bytes).with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}")?);
    let mut pixels = vec![];
    let counters = pipeline.run(progress.wrap_read(reader), &mut pixels)?;
    progress.finish();
    let rows = pixels.len() / (3 * BINS);
    if rows == 0 {
        return Err(format!("a picture needs at least {frame} samples").into());
    }
    image::save_buffer("spectrum.png", &pixels, BINS as u32, rows.try_into()?, image::ColorType::Rgb8)?;
    println!("wrote spectrum.png on {device}\n{counters}");
    Ok(())
}
