//! News of a device's loss, for those who wait with no work in flight.

use std::sync::Mutex;
use std::task::Waker;

use crate::Error;
use crate::support::lock;

#[derive(Default)]
pub struct Watch(Mutex<WatchState>);

#[derive(Default)]
struct WatchState {
    loss: Option<Error>,
    waiting: Vec<Waker>,
}

impl Watch {
    /// The loss. If there is none yet, it will wake these, in place of any earlier ones.
    pub fn loss(&self, wakers: &[Waker]) -> Option<Error> {
        let WatchState { loss, waiting } = &mut *lock(&self.0);
        wakers.clone_into(waiting);
        loss.clone()
    }

    pub fn tell(&self, loss: &Error) {
        let told = WatchState { loss: Some(loss.clone()), waiting: vec![] };
        let before = std::mem::replace(&mut *lock(&self.0), told);
        before.waiting.into_iter().for_each(Waker::wake);
    }
}
