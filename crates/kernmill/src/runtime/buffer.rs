//! Buffers, their ranges and their views.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, RangeBounds};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use kernmill_lang::abi::types::Type;

use super::ledger::Spoilage;
use super::pool::{Block, SharedBlock};
use super::queue::Queue;
use super::recording::loan::LoanTerm;
use super::recording::recorder;
use super::recording::trace::TraceId;
use crate::backend::info::AddressSpace;
use crate::backend::{Allocation, Span};
use crate::{Device, Element, Error, ErrorKind, Result};

/// One allocation on a device, which goes back to the pool in queue order.
pub struct Storage {
    pub device: Device,
    pub allocation: Allocation,
    origin: Origin,
    /// Another library has seen it, and may use it after we have finished.
    exported: AtomicBool,
    /// Its address may be among some launch's scalars, so a replay cannot put another buffer in its place.
    pinned: AtomicBool,
    /// The trace that it was made in.
    pub trace: TraceId,
    /// A recording writes it, and so may change it at any time.
    pub is_rewritten: AtomicBool,
    /// It is one of a user's recording's buffers.
    pub is_recorded: AtomicBool,
    /// The recorded buffer that this is a copy of, which an array gives back when it becomes a buffer again.
    pub original: Mutex<Option<Box<Buffer<u8>>>>,
    /// That of its latest loan to a closure.
    pub term: Mutex<LoanTerm>,
    pub bytes: usize,
    pub spoilage: Spoilage,
}

pub enum Origin {
    Pool(Block),
    /// The pool's too, but others may hold it. It is `None` only as it is dropped.
    Shared(Option<Arc<SharedBlock>>),
    /// Another buffer's, for which it stands in a trace.
    Borrowed(#[allow(dead_code, reason = "it is only held")] Arc<Storage>),
    /// The ledger's, which lasts as long as the device.
    Ledger,
    /// None at all, since it was made in a [rehearsal](super::recording::rehearsal).
    Rehearsal,
    /// What keeps another library's memory alive. It is dropped outside the device's lock.
    Imported(#[allow(dead_code, reason = "it is only held")] Box<dyn Any + Send + Sync>),
}

impl Storage {
    /// Whether its last 16 bytes can be reached as one, which where memory is bound and not addressed needs
    /// padding.
    pub fn ends_whole(&self) -> bool {
        !self.is_imported()
            || self.bytes.is_multiple_of(16)
            || self.device.info().address_space != AddressSpace::Opaque
    }

    /// Whether it is another library's memory, over which there may be other buffers too.
    pub fn is_imported(&self) -> bool {
        matches!(self.origin, Origin::Imported(_))
    }

    /// Whether it stands for an input in a trace.
    pub fn stands_in(&self) -> bool {
        matches!(self.origin, Origin::Borrowed(_))
    }

    /// Whether a recording or another library may use it while a slice of it is borrowed.
    pub fn has_other_users(&self) -> bool {
        let flags = [&self.exported, &self.is_rewritten, &self.is_recorded];
        self.is_imported() || flags.iter().any(|flag| flag.load(Ordering::Relaxed))
    }

    pub fn mark_exported(&self) {
        self.exported.store(true, Ordering::Relaxed);
    }

    pub fn pin(&self) {
        self.pinned.store(true, Ordering::Relaxed);
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned.load(Ordering::Relaxed)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let queue = &mut *self.device.queue();
        let exported = *self.exported.get_mut();
        match self.origin {
            Origin::Pool(block) => queue.give_back(block, exported),
            Origin::Shared(ref mut shared) => {
                if let Some(shared) = shared.take() {
                    shared.exported.fetch_or(exported, Ordering::Relaxed);
                    queue.let_go(shared);
                }
            }
            Origin::Borrowed(_) | Origin::Ledger | Origin::Rehearsal => {}
            Origin::Imported(_) => queue.backend.disown(self.allocation, false),
        }
        if queue.lost.is_some() {
            queue.release();
        }
    }
}

/// Elements on a device: a whole [`Buffer`], or a range of one.
///
/// Kernels and library functions take `&Slice<T>` and `&mut Slice<T>`, to which buffers and their
/// ranges deref. A bad range is empty, and gives its error when it is first used.
///
/// ```
/// # use kernmill::prelude::*;
/// fn clear_first(x: &mut Slice<u32>) -> kernmill::Result<()> {
///     x.slice_mut(..1).fill(0)
/// }
///
/// let mut x = Device::best()?.upload(&[1u32, 2, 3, 4])?;
/// clear_first(&mut x)?;
/// clear_first(&mut x.slice_mut(2..))?;
/// assert_eq!(x.read()?, [0, 2, 0, 4]);
/// assert!(x.slice(3..9).read().is_err());
/// # Ok::<(), kernmill::Error>(())
/// ```
// It is unsized, with always one `Part`, so that it cannot be swapped out of its owner, and so that
// rustc coerces `&device.upload(..)?` to it.
#[repr(transparent)]
pub struct Slice<T>(PhantomData<T>, [Part]);

#[derive(Clone)]
struct Part {
    storage: Arc<Storage>,
    /// In bytes.
    start: usize,
    len: usize,
    error: Option<Error>,
}

/// Memory on a device, which it frees when dropped. It derefs to a [`Slice`].
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let x = device.upload(&[1u32, 2])?;
/// let mut y = device.zeros::<u32>(4)?;
/// y.slice_mut(..2).copy_from(&x)?;
/// y.slice_mut(3..).write(&[9])?;
/// assert_eq!(y.read()?, [1, 2, 0, 9]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub struct Buffer<T>(Part, PhantomData<T>);

/// A range of a buffer, which derefs to a [`Slice`].
#[derive(Clone)]
pub struct SliceRef<'a, T>(Part, PhantomData<&'a T>);

/// A writable range of a buffer, which derefs to a [`Slice`].
pub struct SliceMut<'a, T>(Part, PhantomData<&'a mut T>);

/// A slice with a shape: the argument for a kernel's [`View`](crate::View) parameter.
#[derive(Clone, Copy, Debug)]
pub struct SliceView<'a, T, const N: usize>(pub(super) Shaped<'a, T, N>);

/// A slice with a shape: the argument for a kernel's [`ViewMut`](crate::ViewMut) parameter.
#[derive(Debug)]
pub struct SliceViewMut<'a, T, const N: usize>(pub(super) Shaped<'a, T, N>);

#[derive(Clone, Copy)]
pub(super) struct Shaped<'a, T, const N: usize> {
    pub slice: &'a Slice<T>,
    pub shape: [usize; N],
    pub caller: &'static Location<'static>,
}

impl<T, const N: usize> fmt::Debug for Shaped<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.fmt(f)
    }
}

impl Device {
    /// A buffer with a copy of `elements`.
    pub fn upload<T: Element>(&self, elements: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(elements.len())?;
        buffer.write(elements).map(|()| buffer)
    }

    /// As `upload`, and done at once even if this thread is recording.
    pub(crate) fn upload_now<T: Element>(&self, elements: &[T]) -> Result<Buffer<T>> {
        recorder::unrecorded(|| self.upload(elements))
    }

    /// A buffer of `len` elements whose bytes are all zero.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        buffer.clear().map(|()| buffer)
    }

    /// The caller must write all of it, since its contents are another buffer's or nobody's.
    pub(crate) fn allocate<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.allocate_bytes(const { &T::TYPE }, len).map(|bytes| bytes.retyped_as(len))
    }

    /// As `allocate`, for a type that is known only at run time.
    pub(crate) fn allocate_bytes(&self, element: &Type, len: usize) -> Result<Buffer<u8>> {
        let limit = self.limits().buffer_bytes;
        let most = limit.min(isize::MAX as u64) as usize;
        let wanted = len as u128 * element.size() as u128;
        let what = || format!("a buffer of {len} `{element}`, which is {wanted} bytes,");
        if wanted > most as u128 {
            let message = format!("{} is beyond the limit of {limit} bytes on {}", what(), self.name());
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let bytes = wanted as usize;
        let explain = |error: Error, used: usize| {
            if error.kind() != ErrorKind::OutOfMemory {
                return error;
            }
            let memory = format!("the memory of {}, where buffers take {used} bytes", self.name());
            error.reworded(|error| format!("{} does not fit in {memory}: {error}", what()))
        };
        let take = || {
            self.with_queue(|Queue { pool, backend, .. }| {
                pool.take(&mut **backend, bytes, most).map_err(|error| explain(error, pool.in_use))
            })
        };
        recorder::allocate(self, bytes, take).unwrap_or_else(|| {
            take().map(|block| Buffer::over(self, block.allocation, 0, bytes, Origin::Pool(block)))
        })
    }
}

impl<T> Buffer<T> {
    /// The same bytes, which the caller knows to be `len` of `U`.
    pub(crate) fn retyped_as<U>(self, len: usize) -> Buffer<U> {
        Buffer(Part { len, ..self.0 }, PhantomData)
    }

    /// Another handle to the same memory, which must not be written while both live.
    pub(crate) fn alias(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }

    /// Lets others hold its block, if it has one to itself.
    pub(super) fn share(&mut self) -> Option<Arc<SharedBlock>> {
        let origin = &mut Arc::get_mut(&mut self.0.storage)?.origin;
        let &mut Origin::Pool(block) = origin else { return None };
        let block = SharedBlock::new(block);
        *origin = Origin::Shared(Some(block.clone()));
        Some(block)
    }

    /// For a buffer that is new, and so has no other handle.
    pub(super) fn made_in(mut self, trace: TraceId) -> Self {
        Arc::get_mut(&mut self.0.storage).expect("it has no other handle").trace = trace;
        self
    }

    /// Whether no other handle has its memory.
    pub(crate) fn is_alone(&self) -> bool {
        Arc::strong_count(&self.0.storage) == 1
    }

    /// Whether it lies as one of our own does.
    pub(crate) fn is_plain(&self) -> bool {
        self.0.start == 0 && !self.0.storage.is_imported()
    }

    /// Whether it may be written as a new one would be.
    pub(crate) fn is_reusable(&self) -> bool {
        self.is_alone() && !self.0.storage.exported.load(Ordering::Relaxed)
    }

    pub(crate) fn into_ref<'a>(self) -> SliceRef<'a, T> {
        SliceRef(self.0, PhantomData)
    }

    /// Its elements from `first` on, which is within it.
    pub(crate) fn into_range<'a>(self, first: usize) -> SliceRef<'a, T> {
        let start = self.0.start + first * size_of::<T>();
        let len = self.0.len - first;
        SliceRef(Part { start, len, ..self.0 }, PhantomData)
    }

    pub(crate) fn over(
        device: &Device,
        allocation: Allocation,
        start: usize,
        len: usize,
        origin: Origin,
    ) -> Self {
        let storage = Storage {
            device: device.clone(),
            allocation,
            origin,
            exported: AtomicBool::new(false),
            pinned: AtomicBool::new(false),
            trace: TraceId::NONE,
            is_rewritten: AtomicBool::new(false),
            is_recorded: AtomicBool::new(false),
            original: Mutex::new(None),
            term: Mutex::default(),
            bytes: len * size_of::<T>(),
            spoilage: Spoilage::default(),
        };
        Self(Part { storage: Arc::new(storage), start, len, error: None }, PhantomData)
    }
}

impl Buffer<u8> {
    pub(super) fn of_span(storage: &Arc<Storage>, Span { start, len, .. }: Span) -> Self {
        Self(Part { storage: storage.clone(), start, len, error: None }, PhantomData)
    }

    /// The same bytes, which must not be written, in a storage that no other handle has. To a recording and to the ledger it is the same buffer.
    pub(crate) fn distinct(&self) -> Result<Self> {
        let (own, span) = (self.storage(), self.span()?);
        if own.is_imported() {
            return self.to_buffer(self.device());
        }
        let mut distinct =
            Self::over(&own.device, span.allocation, span.start, span.len, Origin::Borrowed(own.clone()))
                .made_in(own.trace);
        Arc::get_mut(&mut distinct.0.storage).expect("it has no other handle").spoilage =
            own.spoilage.clone();
        Ok(distinct)
    }
}

#[cfg(feature = "wgpu")]
impl<'a> SliceMut<'a, u8> {
    /// The bytes of a slice whose type has been forgotten.
    pub(crate) fn of_bytes(storage: &'a Arc<Storage>, Span { start, len, .. }: Span) -> Self {
        Self(Part { storage: storage.clone(), start, len, error: None }, PhantomData)
    }
}

impl<'a, T> SliceMut<'a, T> {
    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn into_ref(self) -> SliceRef<'a, T> {
        SliceRef(self.0, PhantomData)
    }
}

impl<T: Element> Slice<T> {
    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.part().len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.part().len == 0
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.part().storage.device
    }

    /// Some of its elements.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> SliceRef<'_, T> {
        SliceRef(self.range(range), PhantomData)
    }

    /// Some of its elements, for writing.
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> SliceMut<'_, T> {
        SliceMut(self.range(range), PhantomData)
    }

    /// Its elements before `mid`, and those from there on, both for writing. One launch may take both.
    ///
    /// They are still one buffer, so a fault that spoils either spoils both.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn add(x: &[u32], y: &mut [u32]) {
    ///     y[thread::index()] += x[thread::index()];
    /// }
    ///
    /// let mut buffer = Device::best()?.upload(&[1u32, 2, 30, 40])?;
    /// let (left, mut right) = buffer.split_at_mut(2);
    /// add(&left, &mut right).launch_each()?;
    /// assert_eq!(buffer.read()?, [1, 2, 31, 42]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn split_at_mut(&mut self, mid: usize) -> (SliceMut<'_, T>, SliceMut<'_, T>) {
        let len = self.len();
        let (left, right) = if mid <= len {
            (self.range(..mid), self.range(mid..))
        } else {
            let invalid = self.invalid_part(format!("split_at_mut: {mid} is beyond the {len} elements"));
            (invalid.clone(), invalid)
        };
        (SliceMut(left, PhantomData), SliceMut(right, PhantomData))
    }

    /// Its elements with `N` axes, the last fastest. The shape must have as many elements.
    #[track_caller]
    pub fn view<const N: usize>(&self, shape: [usize; N]) -> SliceView<'_, T, N> {
        SliceView(Shaped { slice: self, shape, caller: Location::caller() })
    }

    /// As [`view`](Self::view), for writing.
    #[track_caller]
    pub fn view_mut<const N: usize>(&mut self, shape: [usize; N]) -> SliceViewMut<'_, T, N> {
        SliceViewMut(Shaped { slice: self, shape, caller: Location::caller() })
    }

    /// The same bytes as elements of another type, without a copy.
    ///
    /// Both must be plain data, with no padding, `bool` or enum in them, and the slice must start
    /// and end on whole elements of `U`. If not, that is an error at first use.
    #[track_caller]
    pub fn reinterpret<U: Element>(&self) -> SliceRef<'_, U> {
        SliceRef(self.retyped::<U>(), PhantomData)
    }

    /// As [`reinterpret`](Self::reinterpret), for writing.
    #[track_caller]
    pub fn reinterpret_mut<U: Element>(&mut self) -> SliceMut<'_, U> {
        SliceMut(self.retyped::<U>(), PhantomData)
    }

    /// A new buffer on `device`, which may be another, with a copy of these elements. It waits as
    /// [`copy_from`](Self::copy_from) does.
    pub fn to_buffer(&self, device: &Device) -> Result<Buffer<T>> {
        let mut buffer = device.allocate(self.part().len)?;
        buffer.copy_from(self).map(|()| buffer)
    }

    /// As `to_buffer`.
    pub async fn to_buffer_async(&self, device: &Device) -> Result<Buffer<T>> {
        let mut buffer = device.allocate(self.part().len)?;
        buffer.copy_from_async(self).await.map(|()| buffer)
    }

    #[track_caller]
    fn invalid_part(&self, problem: String) -> Part {
        let caller = Location::caller();
        let error =
            self.part().error.clone().unwrap_or_else(|| Error::invalid(format!("{problem} ({caller})")));
        Part { storage: self.storage().clone(), start: 0, len: 0, error: Some(error) }
    }

    /// `len` elements from the byte `start` of its storage, or its own error if it has one.
    fn part_at(&self, start: usize, len: usize) -> Part {
        let own = self.part().clone();
        if own.error.is_some() { own } else { Part { start, len, ..own } }
    }

    #[track_caller]
    fn range(&self, range: impl RangeBounds<usize>) -> Part {
        let (start, end) = ends(range, self.part().len);
        let len = self.len();
        if start > end || end > len as u128 {
            return self
                .invalid_part(format!("slice: the range {start}..{end} is not within the {len} elements"));
        }
        self.part_at(self.part().start + start as usize * size_of::<T>(), (end - start) as usize)
    }

    #[track_caller]
    fn retyped<U: Element>(&self) -> Part {
        let from = T::TYPE;
        let to = U::TYPE;
        let start = self.part().start;
        let bytes = self.part().len * size_of::<T>();
        let is_plain = |ty: Type| !ty.has_padding() && !ty.has_invalid_values() && ty.size() > 0;
        if !is_plain(from) || !is_plain(to) {
            let rule = "both must be plain data, with no padding, `bool` or enum";
            self.invalid_part(format!("reinterpret: `{from}` as `{to}`: {rule}"))
        } else if !start.is_multiple_of(align_of::<U>()) || !bytes.is_multiple_of(size_of::<U>()) {
            let what = format!("{bytes} bytes from byte {start}");
            self.invalid_part(format!("reinterpret: {what} are not whole, aligned elements of `{to}`"))
        } else {
            self.part_at(start, bytes / size_of::<U>())
        }
    }

    /// Another handle to its elements, which outlives the borrow. The caller must have finished with it by then.
    pub(crate) fn aliased(&self) -> Result<Buffer<T>> {
        self.span().map(|_| Buffer(self.part().clone(), PhantomData))
    }

    /// Its bytes, for the library's own kernels.
    pub(crate) fn raw(&self) -> SliceMut<'_, u8> {
        SliceMut(self.part_at(self.part().start, self.len() * size_of::<T>()), PhantomData)
    }

    fn part(&self) -> &Part {
        &self.1[0]
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.part().storage
    }

    /// What a kernel is given to reach it.
    pub(crate) fn address(&self) -> Result<u64> {
        self.span().map(|span| self.device().queue().backend.address(span))
    }

    /// Its place on the device, or the error with which it was made.
    pub(crate) fn span(&self) -> Result<Span> {
        let span = Span {
            allocation: self.part().storage.allocation,
            start: self.part().start,
            len: self.part().len * size_of::<T>(),
        };
        self.part().error.clone().map_or(Ok(span), Err)
    }
}

/// The start and end of `range` among `len` elements, which may be beyond them.
pub fn ends(range: impl RangeBounds<usize>, len: usize) -> (u128, u128) {
    let start = match range.start_bound() {
        Bound::Included(&start) => start as u128,
        Bound::Excluded(&start) => start as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end as u128 + 1,
        Bound::Excluded(&end) => end as u128,
        Bound::Unbounded => len as u128,
    };
    (start, end)
}

macro_rules! derefs {
    ($($ty:ty $(, $mutable:ident)?;)*) => {$(
        impl<T> Deref for $ty {
            type Target = Slice<T>;

            fn deref(&self) -> &Slice<T> {
                // SAFETY: `Slice<T>` is a transparent wrapper of `[Part]`.
                unsafe { &*(std::ptr::from_ref(std::slice::from_ref(&self.0)) as *const Slice<T>) }
            }
        }

        $(impl<T> $mutable for $ty {
            fn deref_mut(&mut self) -> &mut Slice<T> {
                // SAFETY: as above.
                unsafe { &mut *(std::ptr::from_mut(std::slice::from_mut(&mut self.0)) as *mut Slice<T>) }
            }
        })?

        impl<T: Element> fmt::Debug for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}

derefs!(Buffer<T>, DerefMut; SliceMut<'_, T>, DerefMut; SliceRef<'_, T>;);

impl<T: Element> fmt::Debug for Slice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] on {}", T::TYPE, self.len(), self.device().name())
    }
}
