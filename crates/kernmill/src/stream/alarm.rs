//! Waking tasks at a time, with no executor's timer.

use std::task::Waker;

use web_time::Instant;

#[cfg(target_family = "wasm")]
#[derive(Default)]
pub struct Alarm(());

#[cfg(target_family = "wasm")]
impl Alarm {
    pub fn set(&self, time: Instant, wakers: Vec<Waker>) {
        let delay = time.saturating_duration_since(Instant::now());
        crate::support::host::call_after(delay, || wakers.into_iter().for_each(Waker::wake));
    }
}

#[cfg(not(target_family = "wasm"))]
pub use on_a_thread::Alarm;

#[cfg(not(target_family = "wasm"))]
mod on_a_thread {
    use std::sync::OnceLock;
    use std::sync::mpsc::{self, RecvTimeoutError};

    use super::*;

    /// Its thread starts when it is first needed, and ends with it.
    #[derive(Default)]
    pub struct Alarm(OnceLock<mpsc::Sender<WakeUp>>);

    struct WakeUp {
        time: Instant,
        wakers: Vec<Waker>,
    }

    impl Alarm {
        /// It takes the place of any earlier setting.
        pub fn set(&self, time: Instant, wakers: Vec<Waker>) {
            let sender = self.0.get_or_init(|| {
                let (sender, settings) = mpsc::channel();
                drop(
                    std::thread::Builder::new().name("kernmill-alarm".into()).spawn(move || watch(&settings)),
                );
                sender
            });
            _ = sender.send(WakeUp { time, wakers });
        }
    }

    fn watch(settings: &mpsc::Receiver<WakeUp>) {
        let mut setting = settings.recv().ok();
        while let Some(WakeUp { time, wakers }) = setting {
            setting = match settings.recv_timeout(time.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => {
                    wakers.into_iter().for_each(Waker::wake);
                    settings.recv().ok()
                }
                next => next.ok(),
            };
        }
    }
}
