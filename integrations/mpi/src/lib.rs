//! Sends slices, arrays and [`Params`] between processes, by MPI.
//!
//! ```
//! use kernmill::prelude::*;
//! use kernmill_mpi::{Group, Reduction};
//!
//! let group = Group::world()?;
//! let device = group.device()?;
//! let own = Array::full(&device, [3], 2.0f32);
//! let total = group.all_reduce(&own, Reduction::Sum)?;
//! assert_eq!(total.to_vec()?, [2.0 * group.size() as f32; 3]);
//! # Ok::<(), kernmill::Error>(())
//! ```
//!
//! Ranks first compare the operation, the types and the shapes. If those differ, or a rank's data carries an error,
//! all that take part get an error, nothing is changed, and the group goes on working.

mod agreement;
mod cargo;
mod reduction;
mod transfers;

use std::cell::Cell;
use std::fmt;

use agreement::Channel;
use kernmill::untyped::{self, Untyped};
use kernmill::{Buffer, Device, Element, Error, ErrorKind, Params, Result, Slice, SliceRef};
use mpi::Threading;
use mpi::environment::Universe;
use mpi::topology::{Communicator, SimpleCommunicator};
pub use reduction::Reduction;

/// The version of the `mpi` crate whose types are in the interface.
#[cfg(feature = "mpi-0_8")]
pub use mpi as mpi_0_8;

/// Some processes, which MPI calls ranks and numbers from 0.
///
/// Every call waits. All ranks make the collective ones, in the same order. Dropping a group waits for the other
/// ranks to drop theirs, and makes each call that needs this rank fail with [`ErrorKind::Closed`].
pub struct Group {
    channel: Channel,
    local_rank: usize,
    /// Host memory for a GPU's data, kept because new pages cost more than the copy.
    spare: Cell<Vec<u64>>,
    /// It ends MPI, so it is dropped last.
    universe: Option<Universe>,
}

impl Group {
    /// Starts MPI, and gives all the processes that `mpirun` started, or else this one alone. MPI ends when the group
    /// is dropped, and a process can start it only once.
    pub fn world() -> Result<Self> {
        let message = "MPI has already been started in this process: use `Group::from_communicator`";
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or_else(|| Error::new(ErrorKind::Unavailable, message))?;
        let mut group = Self::over(universe.world().duplicate());
        group.universe = Some(universe);
        Ok(group)
    }

    /// The ranks of a communicator of your own, all of which must call this. Its messages never meet yours. Drop it
    /// before MPI ends.
    #[cfg(feature = "mpi-0_8")]
    pub fn from_communicator(communicator: &impl Communicator) -> Self {
        Self::over(communicator.duplicate())
    }

    fn over(communicator: SimpleCommunicator) -> Self {
        let local_rank = communicator.split_shared(0).rank() as usize;
        Self { channel: Channel::new(communicator), local_rank, spare: Cell::default(), universe: None }
    }

    /// This process's number.
    pub fn rank(&self) -> usize {
        self.channel.communicator.rank() as usize
    }

    /// How many processes there are.
    pub fn size(&self) -> usize {
        self.channel.communicator.size() as usize
    }

    /// This process's number among those on its machine.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// As [`Device::best`], but a machine's GPUs are dealt out by local rank. `KERNMILL_DEVICE` picks the back end,
    /// and with a number the one device.
    pub fn device(&self) -> Result<Device> {
        Device::best_for_rank(self.local_rank)
    }

    /// Combines each element with those at its place on all other ranks. It is collective.
    pub fn all_reduce<P: Params>(&self, params: &P, reduction: Reduction) -> Result<P> {
        let mut results = like(params, true);
        self.reduce_bytes(cargo::lent(&mut results), reduction)?;
        untyped::rebuilt(params, results?)
    }

    /// The arrays of rank `root`. The other ranks' give only the shapes, types, devices and settings. It is collective.
    pub fn broadcast<P: Params>(&self, params: &P, root: usize) -> Result<P> {
        let mut results = like(params, root == self.rank());
        self.broadcast_bytes(cargo::lent(&mut results), root)?;
        untyped::rebuilt(params, results?)
    }

    /// Each array of every rank, stacked along a new first axis. It is collective.
    pub fn all_gather<P: Params>(&self, params: &P) -> Result<P> {
        let stack = |array: &Untyped<SliceRef<u8>>| {
            let bytes = array.bytes.device().zeros(self.size().saturating_mul(array.bytes.len()))?;
            let mut stacked = array.with(bytes);
            stacked.shape.insert(0, self.size());
            Ok(stacked)
        };
        let own = untyped::arrays(params);
        let mut results = own.as_ref().map_err(Clone::clone).and_then(|own| own.iter().map(stack).collect());
        self.gather_bytes(own, cargo::lent(&mut results))?;
        untyped::rebuilt(params, results?)
    }

    /// Gives the arrays to rank `to`, and waits for it to take them.
    pub fn send(&self, params: &impl Params, to: usize) -> Result<()> {
        self.swap_bytes(untyped::arrays(params), Some(to), Ok(vec![]), None)
    }

    /// The arrays that rank `from` sends, which have the shapes and types of those in `like`.
    pub fn receive<P: Params>(&self, like: &P, from: usize) -> Result<P> {
        self.send_receive(like, None, Some(from))
    }

    /// Sends and receives at once, so that a ring or a line of ranks cannot deadlock. With no rank to receive from,
    /// the result is zeros.
    pub fn send_receive<P: Params>(&self, params: &P, to: Option<usize>, from: Option<usize>) -> Result<P> {
        let mut results = like(params, false);
        self.swap_bytes(untyped::arrays(params), to, cargo::lent(&mut results), from)?;
        untyped::rebuilt(params, results?)
    }

    /// As [`all_reduce`](Self::all_reduce), in place.
    pub fn all_reduce_slice<T: Element>(&self, slice: &mut Slice<T>, reduction: Reduction) -> Result<()> {
        self.reduce_bytes(Ok(vec![untyped::slice_mut(slice)]), reduction)
    }

    /// As [`broadcast`](Self::broadcast), in place.
    pub fn broadcast_slice<T: Element>(&self, slice: &mut Slice<T>, root: usize) -> Result<()> {
        self.broadcast_bytes(Ok(vec![untyped::slice_mut(slice)]), root)
    }

    /// Fills `out` with every rank's `own`, in the order of the ranks. It is collective.
    pub fn all_gather_slice<T: Element>(&self, own: &Slice<T>, out: &mut Slice<T>) -> Result<()> {
        self.gather_bytes(Ok(vec![untyped::slice(own)]), Ok(vec![untyped::slice_mut(out)]))
    }

    /// As [`send`](Self::send).
    pub fn send_slice<T: Element>(&self, slice: &Slice<T>, to: usize) -> Result<()> {
        self.swap_bytes(Ok(vec![untyped::slice(slice)]), Some(to), Ok(vec![]), None)
    }

    /// Fills `out` with what rank `from` sends.
    pub fn receive_slice<T: Element>(&self, out: &mut Slice<T>, from: usize) -> Result<()> {
        self.swap_bytes(Ok(vec![]), None, Ok(vec![untyped::slice_mut(out)]), Some(from))
    }

    /// As [`send_receive`](Self::send_receive). With no rank to receive from, `out` stays as it is.
    pub fn send_receive_slice<T: Element>(
        &self,
        slice: &Slice<T>,
        to: Option<usize>,
        out: &mut Slice<T>,
        from: Option<usize>,
    ) -> Result<()> {
        self.swap_bytes(Ok(vec![untyped::slice(slice)]), to, Ok(vec![untyped::slice_mut(out)]), from)
    }
}

/// A new buffer for each array, with its elements or else zeros.
fn like(params: &impl Params, copies: bool) -> Result<Vec<Untyped<Buffer<u8>>>> {
    let buffer = |array: &Untyped<SliceRef<u8>>| {
        let bytes = &array.bytes;
        let device = array.bytes.device();
        Ok(array.with(if copies { bytes.to_buffer(device)? } else { device.zeros(bytes.len())? }))
    };
    untyped::arrays(params)?.iter().map(buffer).collect()
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/mpi.md")]
mod manual {}
