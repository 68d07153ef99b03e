use std::fmt;
use std::sync::Arc;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words that name the cause and, for a kernel, the line.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ErrorKind;
///
/// #[kernel]
/// fn mark(x: &mut [u32]) {
///     x[thread::index()] = 1;
/// }
///
/// let mut x = Device::best()?.zeros::<u32>(2)?;
/// mark(&mut x).launch(3)?;
/// let error = x.read().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Fault);
/// assert!(error.to_string().contains("the len is 2 but the index is 2"));
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Arc<Failure>);

struct Failure {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such device, or its driver is missing.
    Unavailable,
    /// A bad range, shape, length, grid or name, a buffer of another device, or a malformed file.
    InvalidArgument,
    /// Something is larger than the device's [`Limits`](crate::Limits).
    Limit,
    /// The device's memory, or the host's, is full.
    OutOfMemory,
    /// The device lacks a [`Feature`](crate::Feature).
    Unsupported,
    /// A kernel cannot be compiled.
    Compile,
    /// A kernel did what would panic in Rust, or the `check` device found a mistake in it.
    Fault,
    /// The device is gone, and every later call on it fails.
    DeviceLost,
    /// The system could not read or write a file or a stream.
    Io,
    /// A pipeline has ended, or its other end has gone.
    Closed,
    /// It is your own, from [`Error::other`].
    Other,
}

impl Error {
    /// One of any kind, for a library that builds on this one.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Failure { kind, message: message.into() }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// The same kind in other words. A lost device's error keeps its own, since no one call is to blame.
    pub(crate) fn reworded(self, words: impl FnOnce(&Self) -> String) -> Self {
        if self.kind() == ErrorKind::DeviceLost { self } else { Self::new(self.kind(), words(&self)) }
    }

    /// One of your own, for a pipeline's stage or a custom operation to return.
    pub fn other(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, message.to_string())
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// The message as it is, since `unwrap` and `main` show this form to people.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}
