//! Memory that a user's closure has for one call only, such as a stage's input and output.
//!
//! The next call gets other memory, so a recording that outlived the call would read and write the wrong
//! elements.

use std::sync::{Arc, Weak};

use crate::runtime::buffer::Storage;
use crate::support::lock;
use crate::{Error, Result};

/// It lasts until it is dropped.
pub struct Loan(#[expect(dead_code, reason = "it is only held")] Vec<Arc<()>>);

/// What a buffer, and each recording that uses it, knows of a loan.
#[derive(Clone, Default)]
pub struct LoanTerm {
    borrower: &'static str,
    loan: Weak<()>,
}

impl Loan {
    /// `borrower` is how a message speaks of the closure.
    pub fn new<'a>(borrower: &'static str, buffers: impl IntoIterator<Item = &'a Arc<Storage>>) -> Self {
        let lend = |buffer: &Arc<Storage>| {
            let term = &mut *lock(&buffer.term);
            // An array may be lent to several calls at once.
            let loan = term.loan.upgrade().unwrap_or_default();
            *term = LoanTerm { borrower, loan: Arc::downgrade(&loan) };
            loan
        };
        Self(buffers.into_iter().map(lend).collect())
    }
}

impl LoanTerm {
    /// That of the loan which `buffer` is on, if any.
    pub fn of(buffer: &Storage) -> Option<Self> {
        Some(lock(&buffer.term).clone()).filter(|term| term.loan.strong_count() > 0)
    }

    pub fn check(&self) -> Result<()> {
        if self.loan.strong_count() > 0 {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "it uses a slice that was lent to {} for one call, which has ended: \
             record launches on buffers of your own, and copy to and from those",
            self.borrower
        )))
    }
}
