//! Every source, adaptor and consumer of iterators.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, pairs, sentinel};

cases!(
    sources_give_their_items,
    counted_adaptors_compose,
    filtering_adaptors_compose,
    nested_iterators_flatten,
    an_option_has_one_item_or_none,
    consumers_agree,
    an_iterator_resumes_where_it_stopped,
    closures_run_as_often_as_on_the_host,
    mutable_iterators_write,
    chains_run_over_buffers,
    wide_ranges_count_in_64_bits,
);

const DIGITS: [u32; 9] = [3, 1, 4, 1, 5, 9, 2, 6, 5];

fn inputs() -> Vec<[u32; 2]> {
    pairs(&[0, 1, 2, 3, 5, 9])
}

/// Depends on every item and on their order.
#[device]
fn digest(items: impl IntoIterator<Item = u32>) -> u32 {
    let mut hash = 1u32;
    for item in items {
        hash = hash.wrapping_mul(31).wrapping_add(item);
    }
    hash
}

async fn sources_give_their_items(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let (x, size) = (&DIGITS[..a as usize], b as usize + 1);
        [
            digest(a..b),
            digest((a..=b).rev()),
            digest((a..).take(size)),
            digest((-(a as i8)..=127).step_by(size * 20).map(|k| k as u32)),
            digest([a, b, 7]),
            digest([a, b, 7].into_iter().rev()),
            digest(x.iter().cloned()),
            digest(x.windows(size).map(|w| digest(w.iter().copied()))),
            digest(x.chunks(size).rev().map(|c| digest(c.iter().copied()))),
            digest(x.chunks_exact(size).map(|c| c[size - 1])),
            digest(std::iter::zip(x, b..).map(|(x, k)| x * k)),
            (a..b).len() as u32 + 100 * (a..b).contains(&2) as u32 + 200 * (a..=b).contains(&3) as u32,
        ]
    });
    Ok(())
}

async fn counted_adaptors_compose(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let (x, a, b) = (|| DIGITS.iter().copied(), a as usize, b as usize);
        let numbered = |(k, x): (usize, u32)| 10 * k as u32 + x;
        [
            digest(x().skip(a).take(b)),
            digest(x().take(a).skip(b).rev()),
            digest(x().step_by(a + 1).skip(b)),
            digest(x().skip(a).step_by(b + 1).rev()),
            digest(x().enumerate().skip(a).rev().take(b).map(numbered)),
            digest(x().rev().skip(a).enumerate().step_by(b + 1).map(numbered)),
            digest((a..7).zip(x().skip(b)).rev().map(numbered)),
        ]
    });
    Ok(())
}

async fn filtering_adaptors_compose(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let (x, n) = (|| DIGITS.into_iter().filter(|x| *x > a), b as usize);
        let numbered = |(k, x): (usize, u32)| 10 * k as u32 + x;
        [
            digest(x().take(n)),
            digest(x().skip(n).enumerate().map(numbered)),
            digest(x().step_by(n + 1)),
            digest(x().rev().map(|x| x + b)),
            digest(x().zip(0..b).map(|(x, k)| x * k)),
            digest(x().take_while(|x| *x != b)),
            digest(x().skip_while(|x| *x != b)),
            digest(x().filter_map(|x| x.checked_sub(b)).rev()),
            digest(x().take(2).chain(0..b).chain([a]).enumerate().take(6).map(numbered)),
            digest((0..a).chain(x()).rev().skip(n)),
        ]
    });
    Ok(())
}

async fn nested_iterators_flatten(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let cells = || (0..a).flat_map(|row| (row..b).map(move |column| 10 * row + column));
        [
            digest(cells()),
            digest(cells().skip(1).take(7)),
            cells().position(|cell| cell == 12).unwrap_or(99) as u32,
            digest([[a, 1], [b, 2]].iter().flatten().copied()),
            digest(DIGITS.chunks(4).flat_map(|chunk| chunk.iter().filter(|x| **x > a).take(2)).copied()),
        ]
    });
    let resumed = device_fn!(|n: u32| {
        let mut items = (0..n).flat_map(|k| [k, k]);
        items.next();
        items.sum::<u32>()
    });
    fails(map(&device, &[3], resumed).await, ErrorKind::Fault, &["cannot be resumed"]);
    Ok(())
}

async fn consumers_agree(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let (x, mut seen) = (&DIGITS[..a as usize], 0);
        x.iter().for_each(|x| seen += x);
        let floats = || x.iter().map(|x| *x as f32 - 4.5).enumerate();
        let found = [
            x.iter().min().copied(),
            x.iter().copied().max(),
            x.iter().take_while(|x| **x != b).last().copied(),
            x.iter().copied().reduce(|a, x| 2 * a + x),
            x.iter().find(|x| **x > b).copied(),
            x.iter().find_map(|x| x.checked_sub(b + 1)),
            x.iter().copied().nth(b as usize),
            x.iter().position(|x| *x == b).map(|k| k as u32),
            x.iter().enumerate().min_by_key(|(_, x)| **x).map(|(k, _)| k as u32),
            x.iter().enumerate().max_by_key(|(_, x)| **x % 2).map(|(k, _)| k as u32),
            floats().min_by(|p, q| p.1.abs().total_cmp(&q.1.abs())).map(|(k, _)| k as u32),
            floats().max_by(|p, q| p.1.partial_cmp(&q.1).unwrap()).map(|(k, _)| k as u32),
        ];
        let totals = [
            seen,
            x.iter().sum(),
            x.iter().product(),
            x.iter().fold(b, |total, x| 3 * total + x),
            x.iter().filter(|x| **x > b).count() as u32,
            x.iter().any(|x| *x == b + 1 || *x == 9) as u32,
            x.iter().all(|x| *x > b) as u32,
            floats().map(|(_, x)| x).fold(0.0, f32::max) as u32,
            (floats().map(|(_, x)| x).sum::<f32>() + 20.0) as u32,
            0,
            0,
            0,
        ];
        [found.map(|x| x.unwrap_or(99)), totals]
    });
    Ok(())
}

async fn an_iterator_resumes_where_it_stopped(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let mut items = DIGITS.iter().enumerate().map(|(k, x)| 10 * k as u32 + x);
        let (first, some) = (items.next().unwrap_or(99), digest(items.by_ref().take(a as usize)));
        let any = items.any(|x| x % 10 == b);
        let mut odd = (a..20).filter(|x| x % 2 == 1).take(6);
        for x in &mut odd {
            if x > b {
                break;
            }
        }
        let (mut range, mut pairs) = (a..b, 0);
        while let (Some(x), Some(y)) = (range.next(), range.next()) {
            pairs += x * y;
        }
        let mut closed = 253..=255u8;
        closed.nth(a as usize);
        let left = [253, 254, 255].map(|x| closed.contains(&x) as u32);
        [first, some, any as u32, digest(items), digest(odd), pairs, range.start, digest(left)]
    });
    Ok(())
}

async fn closures_run_as_often_as_on_the_host(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let mut calls = 0;
        let mut note = |x: u32| {
            calls += 1;
            x + calls
        };
        let (a, b) = (a as usize, b as usize);
        [
            digest((0..7).map(&mut note).skip(a).take(b + 1)),
            digest((0..7).map(&mut note).filter(|x| x % 2 == 0).take(b)),
            digest((0..7).map(&mut note).step_by(a + 1)),
            digest((0..7).map(&mut note).take_while(|x| x % 5 != 0)),
            calls,
        ]
    });
    Ok(())
}

async fn mutable_iterators_write(device: Device) -> Result<()> {
    agree!(device, inputs(), |[a, b]: [u32; 2]| {
        let mut x = DIGITS;
        for value in &mut x[a as usize..] {
            *value += 10;
        }
        x.iter_mut().rev().filter(|x| **x % 2 == 0).for_each(|x| *x += b);
        for (k, chunk) in x.chunks_mut(b as usize + 1).enumerate() {
            chunk[chunk.len() - 1] += 100 * k as u32;
        }
        x.chunks_exact_mut(2).for_each(|two| two.swap(0, 1));
        if let Some(least) = x.iter_mut().min() {
            *least = 0;
        }
        x
    });
    Ok(())
}

#[kernel]
fn correlate(signal: &[i32], taps: &[i32], out: &mut [i32]) {
    let i = thread::index();
    out[i] = signal[i..].iter().zip(taps.iter().rev()).map(|(x, tap)| x * tap).sum();
    out[i] += 1000 * signal.iter().skip(i).max().unwrap_or(&0);
}

async fn chains_run_over_buffers(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 5)?;
    correlate(&device.upload(&[1, 4, 3, 2])?, &device.upload(&[1, 10])?, &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [4014, 4043, 3032, 2020, 0]);
    Ok(())
}

async fn wide_ranges_count_in_64_bits(device: Device) -> Result<()> {
    agree!(device, [1i64 << 33, 5 << 32], |end: i64| {
        [(-end..end).step_by(1 << 30).map(|k| k >> 20).sum(), (0..=end).rev().take(3).sum::<i64>()]
    });
    Ok(())
}

#[device]
fn over_options(k: u32) -> [u32; 5] {
    let mut options = [Some(k), None, k.checked_sub(2)];
    for value in options.iter_mut().flatten() {
        *value += 1;
    }
    let tested = |digit: u32| if digit > k { Ok(digit) } else { Err(0u8) };
    [
        options.into_iter().flatten().sum(),
        options.iter().flatten().count() as u32,
        DIGITS.into_iter().flat_map(tested).fold(0, |text, digit| 10 * text + digit),
        (0..k).chain(k.checked_sub(3)).sum(),
        (0..k).flat_map(|_| None::<u32>).sum(),
    ]
}

async fn an_option_has_one_item_or_none(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 2, 5, 9], over_options);
    Ok(())
}
