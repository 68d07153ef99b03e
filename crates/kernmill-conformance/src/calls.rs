//! A kernel calls the function that the host calls, or it is refused. The refusals that come from rustc are pinned in
//! `kernmill-messages`.

use std::cmp::Ordering;

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map};

cases!(
    an_unmarked_function_that_hides_a_marked_one_is_refused,
    an_unmarked_associated_function_that_hides_a_traits_is_refused,
    only_a_derived_clone_is_a_copy,
    another_crates_macro_is_checked_or_refused,
    marked_methods_are_chosen_in_rusts_order,
    stds_methods_are_found_through_references,
    calls_infer_what_they_infer_on_the_host,
);

mod library {
    use kernmill::device;

    #[device]
    pub fn activation(x: u32) -> u32 {
        x + 1
    }

    #[device]
    pub fn apply<T>(f: impl Fn(T) -> T, x: T) -> T {
        f(x)
    }
}

use library::*;

fn activation(x: u32) -> u32 {
    x + 2
}

fn min(a: u32, b: u32) -> u32 {
    a + b
}

async fn an_unmarked_function_that_hides_a_marked_one_is_refused(device: Device) -> Result<()> {
    // The call is in the kernel that is given the function, so its error names no line of this file.
    let result: Result<Vec<u32>> = map(&device, &[1], device_fn!(activation)).await;
    fails(result, ErrorKind::Compile, &["calls::activation`"]);
    refused!(device, "calls::activation`", |x| 1 + activation(x));
    refused!(device, "calls::activation`", |x| [x].map(self::activation)[0]);
    refused!(device, "calls::min`", |x| min(x, 2));
    agree!(device, [1u32], library::activation);

    // These two have the same name, even in full.
    #[device]
    fn local(x: u32) -> u32 {
        x
    }
    {
        fn local(x: u32) -> u32 {
            x + 1
        }
        refused!(device, "::local`", |x| 1 + local(x));
    }
    agree!(device, [1u32], local);
    Ok(())
}

#[device]
#[derive(Clone, Copy, Default)]
struct Settings {
    steps: u32,
}

#[device]
impl From<u32> for Settings {
    fn from(steps: u32) -> Self {
        Self { steps }
    }
}

impl Settings {
    fn default() -> Self {
        Self { steps: 7 }
    }

    fn from(steps: u32) -> Self {
        Self { steps: steps + 1 }
    }

    fn id(&self) -> u32 {
        2
    }
}

#[device]
trait Named {
    fn id(&self) -> u32 {
        10
    }
}

#[device]
impl<T> Named for T {}

async fn an_unmarked_associated_function_that_hides_a_traits_is_refused(device: Device) -> Result<()> {
    refused!(device, "Settings::default`", |x| x + Settings::default().steps);
    refused!(device, "Settings::from`", |x| Settings::from(x).steps);
    refused!(device, "Settings::id`", |x| Settings::id(&Settings { steps: x }));
    agree!(device, [3u32], |x: u32| {
        let settings: Settings = x.into();
        [settings.steps, <Settings as Default>::default().steps, Named::id(&settings), x.id()]
    });
    Ok(())
}

#[derive(Copy, Element)]
#[repr(C)]
struct Counted(u32);

#[expect(clippy::non_canonical_clone_impl)]
impl Clone for Counted {
    fn clone(&self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone)]
/// Its `Clone` is derived in another attribute.
#[derive(Copy, Element)]
#[repr(C)]
struct Holder<T>(T);

#[expect(clippy::clone_on_copy)]
async fn only_a_derived_clone_is_a_copy(device: Device) -> Result<()> {
    refused!(device, "cannot clone this `Counted`", |x| Counted(x).clone().0);
    refused!(device, "cannot clone this `Counted`", |x| Some([Holder(Counted(x))]).clone().unwrap()[0].0.0);
    agree!(device, [3u32], |x: u32| Holder(x).clone().0 + [x].clone()[0]);
    Ok(())
}

#[device]
impl Holder<u8> {
    fn id(&self) -> u32 {
        20
    }

    fn rank(&self) -> u32 {
        30
    }
}

#[device]
trait Ranked: Sized {
    fn rank(self) -> u32 {
        40
    }

    fn len(self) -> usize {
        50
    }
}

#[device]
impl<T> Ranked for Holder<T> {}

#[device]
impl Ranked for [u32; 2] {}

#[device]
fn id_of<T: Named>(value: T) -> u32 {
    value.id()
}

async fn marked_methods_are_chosen_in_rusts_order(device: Device) -> Result<()> {
    agree!(device, [3u32], |x: u32| {
        let (byte, pair) = (Holder(x as u8), [x, x]);
        let borrowed = &byte;
        [
            byte.id(),
            Holder(x).id(),
            id_of(byte),
            byte.rank(),
            borrowed.rank(),
            pair.len() as u32,
            pair[..].len() as u32,
        ]
    });
    Ok(())
}

async fn stds_methods_are_found_through_references(device: Device) -> Result<()> {
    agree!(device, [[3i32, -4, 1]], |mut values: [i32; 3]| {
        let most = *values.iter().max_by(|a, b| a.cmp(b)).unwrap();
        let large =
            values.iter().filter(|x| x.abs() > 2 && x.partial_cmp(&&0) == Some(Ordering::Less)).count();
        let all = &mut values;
        all.reverse();
        let (first, last) = (all.first().copied().unwrap(), &mut all.last().copied());
        let taken = last.is_some() as i32 + last.take().unwrap();
        [most, large as i32, first, taken, all.iter_mut().map(|x| x.pow(2)).sum()]
    });
    Ok(())
}

#[device]
impl<T: Number> Holder<T> {
    fn with<U>(&self, f: impl Fn(U) -> T, argument: U) -> T {
        self.0 + f(argument)
    }

    fn scaler(self) -> impl Fn(T) -> T {
        move |x| x * self.0
    }

    fn converted<U: Number>(self, f: impl Fn(T) -> T) -> U {
        f(self.0).cast()
    }
}

async fn calls_infer_what_they_infer_on_the_host(device: Device) -> Result<()> {
    agree!(device, [-3i32], |x: i32| {
        let (matches, holder) = (2, Holder(x));
        let byte: u8 = holder.converted(|x| x.abs());
        [
            apply(|x| x.abs(), x),
            holder.with(|x| x.signum(), x),
            holder.scaler()(2),
            byte.into(),
            matches!(matches, 2) as i32,
        ]
    });
    Ok(())
}

async fn another_crates_macro_is_checked_or_refused(device: Device) -> Result<()> {
    kernmill_fixture::define_leading_ones!(named_here);
    kernmill_fixture::define_leading_ones!();
    agree!(device, [0u32, 0xF000_0000], named_here);
    refused!(device, "`leading_ones` cannot be checked", |x: u32| leading_ones(x) + 1);
    Ok(())
}
