//! Closures, references, slices and views.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, marked, pairs, sentinel};

cases!(
    closures_borrow_move_and_mutate,
    functions_return_closures_and_iterators,
    a_closure_keeps_the_slice_that_it_saw,
    a_variable_may_change_where_its_closure_cannot_see,
    structs_hold_references,
    helpers_write_through_references,
    helpers_take_parts_of_buffers,
    slices_have_stds_methods,
    an_empty_array_has_no_items,
    get_asks_and_get_unchecked_trusts,
    views_are_indexed_by_axis,
    each_axis_of_a_view_is_checked,
    a_shape_must_fit_its_slice,
);

#[device]
fn twice(mut action: impl FnMut(u32)) {
    action(1);
    action(2);
}

#[device]
fn compose<F, G>(x: u32, first: F, second: &G) -> u32
where
    F: FnOnce(u32) -> u32,
    G: Fn(u32) -> u32,
{
    second(first(x))
}

async fn closures_borrow_move_and_mutate(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 7], |mut a: u32| {
        let mut counts = [0; 3];
        twice(|k| counts[(k + a) as usize % 3] += k);
        let snapshot = move |x: u32| x + a;
        let mut counter = move || {
            a += 1;
            a
        };
        a += 100;
        let mut fork = counter;
        for _ in 0..counts[0] {
            counter();
        }
        let early = |x: u32| -> u32 {
            if x > 3 {
                return 0;
            }
            (0..x).map(|k| snapshot(k) * 2).sum()
        };
        [counts[1], snapshot(1), counter(), fork(), a, compose(2, early, &snapshot), early(a - 100)]
    });
    Ok(())
}

#[device]
fn scaler(by: u32) -> impl Fn(u32) -> u32 {
    move |x| x * by
}

#[device]
fn counter(mut next: u32) -> impl FnMut() -> u32 {
    move || {
        next += 2;
        next
    }
}

#[device]
fn odd(values: &[u32]) -> impl Iterator<Item = u32> {
    values.iter().copied().filter(|x| x % 2 == 1)
}

async fn functions_return_closures_and_iterators(device: Device) -> Result<()> {
    agree!(device, [0u32, 3], |a: u32| {
        let (mut first, mut second) = (counter(a), counter(10));
        [scaler(a)(5), first(), second(), first(), odd(&[a, 4, 5]).map(scaler(2)).sum()]
    });
    Ok(())
}

#[device]
fn order(low: &mut u32, high: &mut u32) {
    if *low > *high {
        std::mem::swap(low, high);
    }
}

#[device]
fn largest(values: &mut [u32]) -> &mut u32 {
    let mut best = 0;
    for k in 1..values.len() {
        if values[k] > values[best] {
            best = k;
        }
    }
    &mut values[best]
}

async fn helpers_write_through_references(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 2, 9]), |[mut a, b]: [u32; 2]| {
        let mut values = [b, 5, a, 1];
        order(&mut a, &mut values[b as usize % 4]);
        *largest(&mut values[1..]) += 100;
        let (left, right) = values.split_at_mut(2);
        order(&mut left[1], &mut right[0]);
        let old = std::mem::replace(&mut values[0], a) + std::mem::take(&mut a);
        let mut best = &values[0];
        for value in &values {
            if value > best {
                best = value;
            }
        }
        [values[0], values[1], values[2], values[3], old, a, *best, std::cmp::max(b, 3)]
    });
    Ok(())
}

#[device]
fn running_sums(row: &[u32], sums: &mut [u32]) {
    let mut total = 0;
    for (sum, x) in sums.iter_mut().zip(row) {
        total += x;
        *sum = total;
    }
}

#[kernel]
fn sum_rows(x: &[u32], width: usize, out: &mut [u32]) {
    let start = thread::index() * width;
    running_sums(&x[start..][..width], &mut out[start..start + width]); // here: rows
    *largest(&mut out[start..=start + 1]) += 100;
}

async fn helpers_take_parts_of_buffers(device: Device) -> Result<()> {
    let (x, mut out) = (device.upload(&[1, 2, 3, 4, 0, 6])?, sentinel(&device, 6)?);
    sum_rows(&x, 3, &mut out).launch(2)?;
    assert_eq!(out.read_async().await?, [1, 103, 6, 104, 4, 10]);
    sum_rows(&x, 4, &mut out).launch(2)?;
    fails(out.read_async().await, ErrorKind::Fault, &["the len is 2 but the range is 0..4", &line("rows")]);
    Ok(())
}

#[device]
fn slice_methods([a, len]: [u32; 2]) -> [[u32; 5]; 4] {
    let (values, len) = ([4, a, 9, 2, a + 1], len as usize);
    let (part, mut edited, mut sorted) = (&values[..len], values, values);
    edited[..len].reverse();
    edited.swap(0, a as usize % 5);
    edited[3..].copy_from_slice(values.as_slice().split_at(2).0);
    edited.as_mut_slice()[len..].fill(7);
    if let Some(last) = edited[..len].last_mut() {
        *last += 20;
    }
    sorted.sort_unstable();
    let below = sorted.partition_point(|x| *x < 4) as u32;
    sorted[..len].sort_by(|x, y| (x % 2).cmp(&(y % 2)).then_with(|| y.cmp(x)));
    let [first, last] = [part.first().copied(), part.last().copied()].map(|end| end.unwrap_or(99));
    [
        edited,
        sorted,
        [first, last, part.is_empty() as u32, part.contains(&9) as u32, below],
        std::array::from_fn(|k| k.pow(2) as u32 * a),
    ]
}

async fn slices_have_stds_methods(device: Device) -> Result<()> {
    agree!(device, pairs(&[0, 1, 3, 4, 5]), slice_methods);
    Ok(())
}

#[kernel]
fn neighbours(x: &[u32], out: &mut [[u32; 3]]) {
    let i = thread::index();
    if let Some(slot) = out.get_mut(i) {
        *slot = [*x.get(i + 1).unwrap_or(&99), x.get(i..i + 2).map_or(99, |two| two[0] + two[1]), 0];
        // SAFETY: `i` is an index of `out`, and `x` is as long.
        unsafe { out.get_unchecked_mut(i)[2] = *x.get_unchecked(i) % u32::MAX };
    }
}

#[device]
fn ask_of_nothing<const N: usize>(k: u32) -> [u32; 5] {
    let mut items = [k; N];
    items.iter_mut().for_each(|item| *item += 1);
    let mut rest = &items[..];
    if k > 1 {
        rest = &rest[..0];
    }
    let first = match rest {
        [1, ..] => 1,
        [first, ..] => *first,
        [] => 9,
    };
    let least = *items.iter().min().unwrap_or(&8);
    [
        first,
        least,
        *items.get(k as usize).unwrap_or(&7),
        items.iter().sum(),
        items.last().copied().unwrap_or(6),
    ]
}

async fn an_empty_array_has_no_items(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 2], |k: u32| [ask_of_nothing::<0>(k), ask_of_nothing::<1>(k)]);
    Ok(())
}

async fn get_asks_and_get_unchecked_trusts(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 3)?;
    neighbours(&device.upload(&[1, 2, 4])?, &mut out).launch(10)?;
    assert_eq!(out.read_async().await?, [[2, 3, 1], [4, 6, 2], [99, 99, 4]]);
    Ok(())
}

fn line(mark: &str) -> String {
    marked(file!(), include_str!("borrows.rs"), mark)
}

#[device]
fn depth_sum(x: View<u32, 3>, row: usize, column: usize) -> u32 {
    (0..x.shape()[2]).map(|k| x[[row, column, k]]).sum() // here: depth
}

#[device]
fn add_to(out: &mut ViewMut<u32, 2>, at: [usize; 2], value: u32) {
    out[at] += value;
}

#[kernel]
fn flatten_and_transpose(x: View<u32, 3>, mut out: ViewMut<u32, 2>) {
    let [column, row] = thread::position();
    out[[column, row]] = x.as_slice().len() as u32 * 100;
    add_to(&mut out, [column, row], depth_sum(x, row, column));
}

async fn views_are_indexed_by_axis(device: Device) -> Result<()> {
    let (x, mut out) = (device.upload(&Vec::from_iter(0..13))?, sentinel(&device, 6)?);
    flatten_and_transpose(x.slice(1..).view([2, 3, 2]), out.view_mut([3, 2])).launch([3, 2])?;
    assert_eq!(out.read_async().await?, [1203, 1215, 1207, 1219, 1211, 1223]);
    Ok(())
}

async fn each_axis_of_a_view_is_checked(device: Device) -> Result<()> {
    let (x, mut out) = (device.zeros(12)?, sentinel(&device, 4)?);
    flatten_and_transpose(x.view([2, 3, 2]), out.view_mut([4, 1])).launch([4, 1])?;
    fails(
        out.read_async().await,
        ErrorKind::Fault,
        &["the len of axis 1 is 3 but the index is 3", &line("depth")],
    );
    Ok(())
}

async fn a_shape_must_fit_its_slice(device: Device) -> Result<()> {
    let (x, mut out) = (device.zeros(12)?, sentinel(&device, 4)?);
    for shape in [[2, 3, 3], [0, 3, 2], [usize::MAX / 2 + 4, 2, 2]] {
        let result = flatten_and_transpose(x.view(shape), out.view_mut([2, 2])).launch([2, 2]);
        fails(result, ErrorKind::InvalidArgument, &[&format!("{shape:?}"), "12 elements", "borrows.rs:"]);
    }
    Ok(())
}

async fn a_closure_keeps_the_slice_that_it_saw(device: Device) -> Result<()> {
    agree!(device, [0u32, 7], |a: u32| {
        let values = [a, 2, 3, 4];
        let mut rest = &values[..];
        let first = || rest[0];
        rest = &rest[1..];
        let mut advance = || rest = &rest[1..];
        advance();
        [first(), rest[0]]
    });
    Ok(())
}

struct Token {
    id: u32,
    uses: u32,
}

#[device]
fn spend(token: Token) -> u32 {
    token.id * 10 + token.uses
}

async fn a_variable_may_change_where_its_closure_cannot_see(device: Device) -> Result<()> {
    // Another field, even one that the closure is handed.
    agree!(device, [0u32, 1, 7], |a: u32| {
        let mut token = Token { id: a, uses: 0 };
        let add = |to: &mut u32| *to += token.id;
        for k in 0..a {
            token.uses += k;
            add(&mut token.uses);
        }
        spend(token)
    });
    // A path on which the closure is not called again.
    agree!(device, [0u32, 1, 2, 7], |a: u32| {
        let (mut x, mut y, mut sum) = (a, a, 0);
        let (get_x, get_y) = (|| x, || y);
        match a {
            1 => x = 50,
            _ => sum += get_x(),
        }
        for k in 0..a {
            sum += get_y();
            if k == 3 {
                y = 60;
                break;
            }
        }
        [x, y, sum]
    });
    // A new closure in each turn.
    agree!(device, [0u32, 1, 7], |a: u32| {
        let (mut token, mut counts) = (Token { id: a, uses: 1 }, [0; 3]);
        for k in 0..a {
            let mut count = |by: u32| counts[k as usize % 3] += by;
            let finish = || spend(token);
            count(finish());
            token = Token { id: k, uses: counts[0] };
            counts[1] += 1;
        }
        [spend(token), counts[1], counts[2]]
    });
    // What the refusal advises.
    agree!(device, [0u32, 7], |a: u32| {
        let mut token = Token { id: a, uses: 1 };
        let finish = move || spend(token);
        token = Token { id: 9, uses: 2 };
        [finish(), spend(token)]
    });
    Ok(())
}

struct Stack<'a> {
    slots: &'a mut [u32],
    len: usize,
}

#[device]
impl<'a> Stack<'a> {
    const fn new(slots: &'a mut [u32]) -> Self {
        Self { slots, len: 0 }
    }

    #[inline]
    fn push(&mut self, value: u32) -> &mut Self {
        self.slots[self.len] = value;
        self.len += 1;
        self
    }

    fn pop(&mut self) -> Option<u32> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: something was pushed there.
        Some(unsafe { self.at(self.len) })
    }

    unsafe fn at(&self, k: usize) -> u32 {
        // SAFETY: the caller passes an index in range.
        unsafe { *self.slots.get_unchecked(k) }
    }
}

async fn structs_hold_references(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 9], |n: u32| {
        let (mut slots, mut fibonacci) = ([0; 12], 0);
        let mut stack = Stack::new(&mut slots);
        stack.push(n);
        while let Some(n) = stack.pop() {
            if n < 2 {
                fibonacci += n;
            } else {
                stack.push(n - 1).push(n - 2);
            }
        }
        [fibonacci, slots[1]]
    });
    Ok(())
}
