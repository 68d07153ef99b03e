//! Waiting for downloads, by blocking or by a future.

use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Poll, Waker};

use super::Download;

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

/// A thread that blocks on behalf of one device's futures. It starts when first needed, and ends
/// with the device.
#[derive(Default)]
pub struct Waiter(OnceLock<mpsc::Sender<PendingWake>>);

impl Waiter {
    pub fn wake_after(&self, download: Arc<dyn Download>, waker: Waker) {
        let sender = self.0.get_or_init(|| {
            let (sender, jobs) = mpsc::channel();
            // If no thread can be had, sending fails and the caller waits instead.
            drop(
                std::thread::Builder::new()
                    .name("kernmill-waiter".into())
                    .spawn(move || jobs.into_iter().for_each(finish)),
            );
            sender
        });
        if let Err(unsent) = sender.send(PendingWake { download, waker }) {
            finish(unsent.0);
        }
    }
}

fn finish(PendingWake { download, waker }: PendingWake) {
    download.wait();
    drop(download);
    waker.wake();
}
