//! Opening and closing devices, one at a time in the whole process.
//!
//! NVIDIA's Vulkan driver can hang if one thread destroys a device while another makes or destroys one. Nor may
//! a device be destroyed while the process exits, which the waiter's thread would do if it held the last read.
//!
//! wgpu destroys a device with the last object that was made from it. So whatever holds such an object also
//! holds the [`Owner`], by way of `SharedDevice`, in a field that is dropped later.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Mutex;

use crate::support::lock;

/// It holds whether the process is exiting.
static DRIVER: Mutex<bool> = Mutex::new(false);

/// Has the exit wait for a device that is being destroyed, and leave the rest to the system. Handlers run in reverse, so
/// this one goes before those of a driver that is already loaded.
#[cfg(not(target_family = "wasm"))]
fn watch_for_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn note_exit() {
        *lock(&DRIVER) = true;
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| _ = atexit(note_exit));
}

/// Runs `work` under the lock. Outside a browser wgpu's futures never suspend, and in one there is only one
/// thread.
pub async fn exclusively<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        let _alone = lock(&DRIVER);
        work.as_mut().poll(context)
    })
    .await
}

/// Our last handles to a device, which it drops under the lock.
pub struct Owner(Option<(wgpu::Queue, wgpu::Device)>);

impl Owner {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        #[cfg(not(target_family = "wasm"))]
        watch_for_exit();
        Self(Some((queue, device)))
    }

    pub fn queue(&self) -> &wgpu::Queue {
        &self.handles().0
    }

    fn handles(&self) -> &(wgpu::Queue, wgpu::Device) {
        self.0.as_ref().expect("they are held until it is dropped")
    }
}

impl Deref for Owner {
    type Target = wgpu::Device;

    fn deref(&self) -> &wgpu::Device {
        &self.handles().1
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let is_exiting = lock(&DRIVER);
        let handles = self.0.take();
        if *is_exiting {
            std::mem::forget(handles);
        }
    }
}

#[cfg(all(test, feature = "wgpu-31"))]
mod tests {
    use std::any::Any;
    use std::sync::mpsc::{Sender, channel};
    use std::time::Duration;

    use kernmill_testkit::skip;

    use super::DRIVER;
    use crate::{Device, Pipeline, Result, Slice};

    /// wgpu drops it as it destroys its device, and it then says whether the lock is held.
    struct Witness(Sender<bool>);

    impl Drop for Witness {
        fn drop(&mut self) {
            _ = self.0.send(DRIVER.try_lock().is_err());
        }
    }

    #[test]
    fn whatever_outlives_the_rest_destroys_the_device_under_the_lock() -> Result<()> {
        type Holder = fn(&Device) -> Result<Box<dyn Any>>;
        let holders: [Holder; 6] = [
            |device| Ok(Box::new(device.upload(&[1u32])?)),
            |device| Ok(Box::new(device.upload(&[1u32])?.read_async())),
            |device| Ok(Box::new(device.record(|| device.zeros::<u32>(4)?.fill(1))?)),
            |device| Ok(Box::new(device.wgsl("@compute @workgroup_size(1) fn main() {}").build("main")?)),
            |device| Ok(Box::new(device.sync_async())),
            |device| {
                let mut pipeline =
                    Pipeline::builder(device).build(|_: &Slice<u8>, _: &mut Slice<u8>| Ok(1))?;
                pipeline.run(&[1u8][..], vec![])?;
                Ok(Box::new(pipeline))
            },
        ];
        for (number, holder) in holders.into_iter().enumerate() {
            let Ok(device) = Device::open("wgpu").map_err(|error| skip("wgpu", error)) else { return Ok(()) };
            let (sender, was_locked) = channel();
            let witness = Witness(sender);
            device.to_wgpu()?.0.set_device_lost_callback(move |_, _| _ = std::hint::black_box(&witness));
            let last = holder(&device)?;
            drop(device);
            assert!(was_locked.try_recv().is_err(), "holder {number} does not hold the device");
            drop(last);
            // The waiter's thread may still hold the read that tested the device as it was opened.
            assert_eq!(was_locked.recv_timeout(Duration::from_secs(60)), Ok(true), "holder {number}");
        }
        Ok(())
    }
}
