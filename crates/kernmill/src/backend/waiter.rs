//! Waiting for downloads, by blocking or by a future.

use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::task::{Poll, Waker};

use super::Download;
use crate::support::lock;

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// The future never suspends.
    Blocking,
    Async,
}

impl Wait {
    pub async fn until_ready(self, download: &Arc<dyn Download>) {
        if self == Self::Blocking {
            return download.wait();
        }
        let ready = |context: &mut std::task::Context| {
            if download.is_ready() {
                return Poll::Ready(());
            }
            download.clone().wake_when_ready(context.waker().clone());
            Poll::Pending
        };
        std::future::poll_fn(ready).await;
    }
}

struct PendingWake {
    download: Arc<dyn Download>,
    waker: Waker,
}

/// The threads whose devices are gone. They do not end, since a driver tidies up after each thread that has called it, and
/// that can crash if the process is exiting just then.
static IDLE: Mutex<Vec<mpsc::Sender<PendingWake>>> = Mutex::new(vec![]);

/// A thread that blocks on behalf of one device's futures. It is taken when first needed.
#[derive(Default)]
pub struct Waiter(OnceLock<mpsc::Sender<PendingWake>>);

impl Waiter {
    pub fn wake_after(&self, download: Arc<dyn Download>, waker: Waker) {
        let sender = self.0.get_or_init(|| lock(&IDLE).pop().unwrap_or_else(start_thread));
        if let Err(unsent) = sender.send(PendingWake { download, waker }) {
            finish(unsent.0);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        lock(&IDLE).extend(self.0.take());
    }
}

/// If no thread can be had, sending fails and the caller waits instead.
fn start_thread() -> mpsc::Sender<PendingWake> {
    let (sender, jobs) = mpsc::channel();
    let thread = std::thread::Builder::new().name("kernmill-waiter".into());
    drop(thread.spawn(move || jobs.into_iter().for_each(finish)));
    sender
}

fn finish(PendingWake { download, waker }: PendingWake) {
    download.wait();
    drop(download);
    waker.wake();
}
