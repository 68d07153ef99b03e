//! References whose target is chosen at run time.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{agree, cases};

cases!(
    a_field_is_chosen_by_a_match,
    a_reference_changes_its_target_in_a_loop,
    a_chosen_enum_is_matched_and_replaced,
    elements_of_two_buffers_are_chosen,
);

const SMALL: [u32; 6] = [0, 1, 2, 3, 7, 12];

struct Point {
    x: u32,
    y: u32,
    z: u32,
}

#[device]
impl Point {
    fn along(&mut self, axis: u32) -> &mut u32 {
        match axis % 3 {
            0 => &mut self.x,
            1 => &mut self.y,
            _ => &mut self.z,
        }
    }

    #[inline(never)]
    fn shift(&mut self, by: u32) {
        self.x += by;
    }
}

async fn a_field_is_chosen_by_a_match(device: Device) -> Result<()> {
    agree!(device, SMALL, |k: u32| {
        let (mut p, mut q) = (Point { x: 1, y: 2, z: 3 }, Point { x: 10, y: 20, z: 30 });
        *p.along(k) += 100;
        std::mem::swap(p.along(k + 1), q.along(k / 2));
        let nearer = if k > 2 { &mut p } else { &mut q };
        nearer.shift(k);
        let Point { y, .. } = nearer;
        *y *= 2;
        let doubled = nearer.along(k).pow(2);
        [p.x, p.y, p.z, q.x, q.y, q.z, doubled]
    });
    Ok(())
}

async fn a_reference_changes_its_target_in_a_loop(device: Device) -> Result<()> {
    agree!(device, SMALL, |n: u32| {
        let (mut before, mut after, mut slots) = (0, 0, [0; 3]);
        let (mut total, mut later) = (&mut before, Some(&mut after));
        for k in 1..n {
            *total += k;
            if k == 2
                && let Some(next) = later.take()
            {
                total = next;
            }
        }
        let last = if n > 3 { total } else { &mut slots[n as usize % 3] };
        let mut add = |amount: u32| *last += amount;
        add(1000);
        [before, after, slots[0], slots[1], slots[2]]
    });
    Ok(())
}

async fn a_chosen_enum_is_matched_and_replaced(device: Device) -> Result<()> {
    agree!(device, SMALL, |n: u32| {
        let (mut even, mut odd) = (None, Some((n, 1)));
        for k in 0..n {
            match if k & 1 == 0 { &mut even } else { &mut odd } {
                Some((sum, count)) if *count < 3 => (*sum, *count) = (*sum + k, *count + 1),
                other => *other = other.is_none().then_some((k, 1)),
            }
        }
        [even, odd].map(|side| side.map_or(0, |(sum, count)| 10 * sum + count))
    });
    Ok(())
}

#[kernel]
fn deal(left: &mut [u32], right: &mut [u32]) {
    let i = thread::index();
    let hand = if i & 1 == 0 { &mut left[i / 2] } else { &mut right[i / 2] };
    *hand += i as u32;
}

async fn elements_of_two_buffers_are_chosen(device: Device) -> Result<()> {
    let (mut left, mut right) = (device.upload(&[10; 3])?, device.upload(&[20; 2])?);
    deal(&mut left, &mut right).launch(5)?;
    assert_eq!((left.read_async().await?, right.read_async().await?), (vec![10, 12, 14], vec![21, 23]));
    Ok(())
}
