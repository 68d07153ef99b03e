//! How many threads a launch has, and how they are grouped.

use std::fmt;

use kernmill_compiler::arguments::{header, set_double_word};
use kernmill_compiler::passes::schedule::FOLD;
use kernmill_compiler::pipeline::{Layout, Prepared};

use crate::backend::info::Info;
use crate::{Error, ErrorKind, Feature, Result, Slice};

/// The threads of a launch, along up to three axes, x first.
///
/// Every count is `n`, `[x, y]` or `[x, y, z]`, and converts to a grid of exactly that many threads. A kernel
/// that uses [`workgroup`](crate::workgroup) or [`subgroup`](crate::subgroup) runs whole workgroups instead,
/// whose size comes from its attribute or from [`of_size`](Self::of_size).
///
/// ```
/// # use kernmill::prelude::*;
/// #[kernel]
/// fn label(out: &mut [u32]) {
///     let i = thread::index();
///     if i < out.len() {
///         out[i] = workgroup::index() as u32;
///     }
/// }
///
/// let mut out = Device::best()?.zeros::<u32>(6)?;
/// label(&mut out).launch(Grid::covering(6).of_size(4))?;
/// assert_eq!(out.read()?, [0, 0, 0, 0, 1, 1]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    unit: GridUnit,
    counts: GridCounts,
    size: Option<GridCounts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum GridUnit {
    Threads,
    ThreadsRoundedUp,
    Workgroups,
    /// Only the number of counts is known.
    Indirect,
}

/// The threads of a launch, as counts that are on the device. [`Grid::indirect`] makes one.
#[derive(Clone, Copy, Debug)]
pub struct IndirectGrid<'a> {
    counts: &'a Slice<u32>,
    size: Option<GridCounts>,
}

impl IndirectGrid<'_> {
    /// The size of each workgroup. If the kernel's attribute has one, they must agree.
    #[must_use]
    pub fn of_size(self, size: impl Into<GridCounts>) -> Self {
        Self { size: Some(size.into()), ..self }
    }
}

/// What a kernel is launched on: `n` threads, `[width, height]`, a [`Grid`] or an [`IndirectGrid`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a grid",
    label = "not a `usize`, an array of one to three `usize`s, or a `Grid`"
)]
pub trait IntoGrid {
    /// With its counts, if it is indirect.
    #[doc(hidden)]
    fn into_grid<'a>(self) -> (Grid, Option<&'a Slice<u32>>)
    where
        Self: 'a;
}

#[diagnostic::do_not_recommend]
impl<G: Into<Grid>> IntoGrid for G {
    #[inline]
    fn into_grid<'a>(self) -> (Grid, Option<&'a Slice<u32>>)
    where
        Self: 'a,
    {
        (self.into(), None)
    }
}

#[diagnostic::do_not_recommend]
impl IntoGrid for IndirectGrid<'_> {
    fn into_grid<'a>(self) -> (Grid, Option<&'a Slice<u32>>)
    where
        Self: 'a,
    {
        let counts = GridCounts { lens: [1; 3], rank: self.counts.len() };
        (Grid { unit: GridUnit::Indirect, counts, size: self.size }, Some(self.counts))
    }
}

/// One to three counts: `n`, `[x, y]` or `[x, y, z]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct GridCounts {
    pub(super) lens: [u64; 3],
    pub(super) rank: usize,
}

impl GridCounts {
    pub(crate) fn new(counts: &[usize]) -> Self {
        Self {
            lens: std::array::from_fn(|axis| counts.get(axis).map_or(1, |&count| count as u64)),
            rank: counts.len(),
        }
    }
}

impl fmt::Debug for GridCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rank == 1 { self.lens[0].fmt(f) } else { self.lens[..self.rank].fmt(f) }
    }
}

macro_rules! counts {
    ($($ty:ty => |$counts:ident| $slice:expr;)*) => {$(
        impl From<$ty> for GridCounts {
            fn from($counts: $ty) -> Self {
                Self::new($slice)
            }
        }

        impl From<$ty> for Grid {
            fn from(threads: $ty) -> Self {
                Self::threads(threads.into())
            }
        }
    )*};
}

counts!(usize => |n| &[n]; [usize; 1] => |n| &n; [usize; 2] => |n| &n; [usize; 3] => |n| &n;);

impl Grid {
    pub(crate) fn threads(counts: GridCounts) -> Self {
        Self { unit: GridUnit::Threads, counts, size: None }
    }

    /// The fewest whole workgroups that have at least this many threads along each axis.
    pub fn covering(threads: impl Into<GridCounts>) -> Self {
        Self { unit: GridUnit::ThreadsRoundedUp, counts: threads.into(), size: None }
    }

    /// This many workgroups along each axis.
    pub fn workgroups(count: impl Into<GridCounts>) -> Self {
        Self { unit: GridUnit::Workgroups, counts: count.into(), size: None }
    }

    /// As many threads along each axis as one to three `counts` say when the launch runs, so that an earlier
    /// kernel can size it and the host need not wait.
    ///
    /// A kernel that uses its workgroup gets whole ones, as with [`covering`](Self::covering). A grid of 2^31
    /// threads or more is a fault. The counts take up one of the kernel's [buffers](crate::Limits::buffers).
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn keep_odd(x: &[u32], kept: &mut [u32], count: &[Atomic<u32>]) {
    ///     let value = x[thread::index()];
    ///     if value % 2 == 1 {
    ///         kept[count[0].fetch_add(1) as usize] = value;
    ///     }
    /// }
    ///
    /// #[kernel]
    /// fn square(x: &mut [u32]) {
    ///     x[thread::index()] *= x[thread::index()];
    /// }
    ///
    /// let device = Device::best()?;
    /// let x = device.upload(&[2u32, 3, 4])?;
    /// let mut kept = device.upload(&[7u32; 3])?;
    /// let mut count = device.zeros::<u32>(1)?;
    /// keep_odd(&x, &mut kept, &mut count).launch(x.len())?;
    /// square(&mut kept).launch(Grid::indirect(&count))?;
    /// assert_eq!(kept.read()?, [9, 7, 7]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    pub fn indirect(counts: &Slice<u32>) -> IndirectGrid<'_> {
        IndirectGrid { counts, size: None }
    }

    /// The size of each workgroup. If the kernel's attribute has one, they must agree.
    #[must_use]
    pub fn of_size(self, size: impl Into<GridCounts>) -> Self {
        Self { size: Some(size.into()), ..self }
    }

    /// The workgroups along each axis and their size, for a raw kernel, which cannot be guarded or folded.
    pub(crate) fn unfolded(self, declared: Option<GridCounts>, info: &Info) -> Result<([u32; 3], [u32; 3])> {
        if self.unit == GridUnit::Threads {
            return Err(Error::invalid(
                "a raw kernel runs whole workgroups: \
                 launch it with `Grid::covering(threads)` or `Grid::workgroups(count)`",
            ));
        }
        if declared.or(self.size).is_none() {
            return Err(Error::invalid("its workgroups have no size: give the grid `.of_size(256)`"));
        }
        let size = Self { counts: 0.into(), ..self }.resolve(declared, info)?.size.unwrap_or([1; 3]);
        let per_group = if self.unit == GridUnit::Workgroups { [1; 3] } else { size };
        let groups = [0, 1, 2].map(|axis| self.counts.lens[axis].div_ceil(per_group[axis].into()));
        if groups.iter().zip(info.grid).any(|(&count, most)| count > u64::from(most)) {
            let message = format!(
                "a grid of {groups:?} workgroups is beyond the limit of {:?} on {}",
                info.grid, info.name
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok((groups.map(|count| count as u32), size))
    }

    /// `declared` is the size in the kernel's attribute.
    pub(super) fn resolve(self, declared: Option<GridCounts>, info: &Info) -> Result<Geometry> {
        let size = match (declared, self.size) {
            (Some(declared), Some(given)) if declared.lens != given.lens => {
                return Err(Error::invalid(format!(
                    "its attribute says workgroups of {declared:?}, but the grid says {given:?}"
                )));
            }
            (declared, given) => declared.or(given),
        };
        let limit = info.limits.workgroup_threads as u64;
        match size.map(|size| (size, product(size.lens))) {
            Some((size, Some(0))) => {
                return Err(Error::invalid(format!("a workgroup of {size:?} has no threads")));
            }
            Some((size, threads)) if threads.is_none_or(|threads| threads > limit) => {
                return Err(Error::new(
                    ErrorKind::Limit,
                    format!(
                        "a workgroup of {size:?} is beyond the limit of {limit} threads on {}",
                        info.name
                    ),
                ));
            }
            _ => {}
        }
        if self.unit == GridUnit::Indirect {
            return Ok(Geometry::filling(self.counts.rank, size, info));
        }
        let counts = self.counts.lens;
        let whole = self.unit != GridUnit::Threads;
        let extent = match size {
            _ if !whole => counts.map(Some),
            Some(size) if self.unit == GridUnit::Workgroups => {
                [0, 1, 2].map(|axis| counts[axis].checked_mul(size.lens[axis]))
            }
            Some(size) => [0, 1, 2].map(|axis| counts[axis].checked_next_multiple_of(size.lens[axis])),
            None => return Err(no_size()),
        };
        // The threads that round a narrow grid up must not wrap round.
        let most = if info.features.contains(&Feature::WideIndices) {
            1 << 40
        } else {
            u64::from(u32::MAX) - (1 << 16)
        };
        let extent = extent.map(|len| len.unwrap_or(u64::MAX));
        let Some(threads) = product(extent).filter(|&threads| threads <= most) else {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("a grid of {:?} is beyond the limit of {most} threads on {}", self.counts, info.name),
            ));
        };
        let rank = self.counts.rank.max(size.filter(|_| whole).map_or(1, |size| size.rank));
        let size = size.map(|size| size.lens.map(|len| len as u32));
        Ok(Geometry { extent, threads, rank, size, whole, is_indirect: false })
    }
}

pub(super) fn no_size() -> Error {
    Error::invalid(
        "its workgroups have no size: give it `#[kernel(workgroup = 256)]`, or the grid `.of_size(256)`",
    )
}

fn product(lens: [u64; 3]) -> Option<u64> {
    if lens.contains(&0) { Some(0) } else { lens.into_iter().try_fold(1, u64::checked_mul) }
}

/// A grid that has been checked against a kernel's attribute and a device's limits.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub extent: [u64; 3],
    pub threads: u64,
    pub rank: usize,
    pub size: Option<[u32; 3]>,
    /// It was asked for as whole workgroups.
    pub whole: bool,
    /// The kernel's own grid is on the device, and this is that of the persistent workgroups which run it.
    pub is_indirect: bool,
}

/// A narrower grid is laid out by its flat index, or most of each workgroup would be idle.
const NARROWEST_ROW: u64 = 32;
/// From here on, doing four threads' work in one still leaves enough to fill a GPU.
const LARGE: u64 = 1 << 18;
/// The most threads that one multiprocessor keeps in flight.
const THREADS_PER_MULTIPROCESSOR: u64 = 2048;
/// For a device that does not say how many multiprocessors it has. Few have more.
const ASSUMED_MULTIPROCESSORS: usize = 128;
/// No multiprocessor holds more workgroups than this, however small they are.
const WORKGROUPS_PER_MULTIPROCESSOR: u64 = 32;

/// The threads of a workgroup whose size is left to us.
fn usual_workgroup_threads(info: &Info) -> u32 {
    info.limits.workgroup_threads.min(256) as u32
}

impl Geometry {
    /// A row of workgroups that fills the device, for an indirect grid of `rank` counts.
    fn filling(rank: usize, size: Option<GridCounts>, info: &Info) -> Self {
        let [x, y, z] = size.map_or([usual_workgroup_threads(info).into(), 1, 1], |size| size.lens);
        let multiprocessors = info.limits.multiprocessors.unwrap_or(ASSUMED_MULTIPROCESSORS) as u64;
        let resident = (THREADS_PER_MULTIPROCESSOR / (x * y * z)).clamp(1, WORKGROUPS_PER_MULTIPROCESSOR);
        let groups = (multiprocessors * resident).min(info.grid[0].into());
        Self {
            extent: [groups * x, y, z],
            threads: groups * x * y * z,
            rank: rank.max(size.map_or(1, |size| size.rank)),
            size: size.map(|size| size.lens.map(|len| len as u32)),
            whole: size.is_some(),
            is_indirect: true,
        }
    }

    pub fn layout(&self, prepared: &Prepared, aligned: bool, info: &Info) -> Layout {
        let cooperates = prepared.kernel.cooperates.is_some();
        let has_long_rows = !self.is_indirect && self.extent[0] >= NARROWEST_ROW;
        let flat = self.rank == 1 || !(cooperates || prepared.uses_positions && has_long_rows);
        let mut threads = usual_workgroup_threads(info);
        if !self.is_indirect {
            threads = threads.min(prepared.hot_arrays.most_threads());
        }
        let workgroup = match self.size {
            Some(size) if !flat => size,
            Some(size) => [size.iter().product(), 1, 1],
            None if flat => [threads, 1, 1],
            None => [32, threads / 32, 1],
        };
        let mut layout = Layout {
            workgroup,
            flat,
            folded: false,
            aligned,
            large: flat && !cooperates && !self.is_indirect && self.threads >= LARGE,
        };
        layout.folded =
            self.groups(&layout, 1).into_iter().zip(info.grid).any(|(count, most)| count > u64::from(most));
        layout
    }

    fn groups(&self, layout: &Layout, per_thread: u64) -> [u64; 3] {
        let extent = if layout.flat { [self.threads.div_ceil(per_thread), 1, 1] } else { self.extent };
        [0, 1, 2].map(|axis| extent[axis].div_ceil(layout.workgroup[axis].into()))
    }

    /// Fills in the arguments' header, and returns the grid to give the back end.
    pub fn write(&self, layout: &Layout, by_four: bool, words: &mut [u32]) -> Result<[u32; 3]> {
        let groups = self.groups(layout, if by_four { 4 } else { 1 });
        let count = groups.iter().product::<u64>();
        let most = u64::from(FOLD) * u64::from(u16::MAX);
        if count > most {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("a grid of {count} workgroups is beyond the limit of {most}"),
            ));
        }
        let groups = groups.map(|count| count as u32);
        let count = count as u32;
        self.write_header(groups, words);
        Ok(if layout.folded { [count.min(FOLD), count.div_ceil(FOLD), 1] } else { groups })
    }

    /// Writes as much of the header as the kernel itself can ask for, however it is scheduled.
    pub fn write_unscheduled(&self, words: &mut [u32]) {
        let size = self.size.unwrap_or([1; 3]);
        self.write_header([0, 1, 2].map(|axis| (self.extent[axis] / u64::from(size[axis])) as u32), words);
    }

    #[inline]
    fn write_header(&self, groups: [u32; 3], words: &mut [u32]) {
        (0..3).for_each(|axis| set_double_word(words, header::EXTENT + 2 * axis, self.extent[axis]));
        set_double_word(words, header::THREADS, self.threads);
        words[header::GROUPS..][..3].copy_from_slice(&groups);
        words[header::GROUP_COUNT] = groups.into_iter().fold(1, u32::wrapping_mul);
    }
}
