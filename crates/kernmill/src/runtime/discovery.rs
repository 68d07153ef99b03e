//! Finding and opening devices.

use std::sync::Mutex;

use kernmill_compiler::sorting::sort_by_key;

use crate::backend::{self, NAMES, Opened};
use crate::support::lock;
use crate::{Device, Error, ErrorKind, Feature, Result, kernel, thread};

/// What `best` has opened.
static KEPT: Mutex<Vec<Device>> = Mutex::new(vec![]);

#[cfg(not(target_family = "wasm"))]
impl Device {
    /// The device that `KERNMILL_DEVICE` names, or else the first of CUDA, a hardware wgpu adapter
    /// and the CPU. Every call gives the same device, until that is lost.
    ///
    /// To learn why a back end was passed over, [`open`](Self::open) it.
    pub fn best() -> Result<Self> {
        pollster::block_on(Self::best_async())
    }

    /// As [`best`](Self::best), among the devices that have `feature`.
    pub fn best_with(feature: Feature) -> Result<Self> {
        pollster::block_on(Self::best_with_async(feature))
    }

    /// As [`best`](Self::best), for one of several processes that share a machine's GPUs, numbered from 0.
    ///
    /// Process `rank` gets the back end's device of that number, starting again from the first when there are
    /// fewer. `KERNMILL_DEVICE` picks the back end, and with a number the one device.
    pub fn best_for_rank(rank: usize) -> Result<Self> {
        pollster::block_on(best(None, rank))
    }

    /// Opens afresh each GPU, each software adapter and the CPU, best first. `check` is not among them.
    pub fn all() -> Vec<Self> {
        pollster::block_on(Self::all_async())
    }

    /// Opens `cuda`, `wgpu`, `cpu` or `check` afresh. A number picks among several, as in `cuda:1`.
    pub fn open(name: &str) -> Result<Self> {
        pollster::block_on(Self::open_async(name))
    }
}

impl Device {
    /// As `best`.
    pub async fn best_async() -> Result<Self> {
        best(None, 0).await
    }

    /// As `best_with`.
    pub async fn best_with_async(feature: Feature) -> Result<Self> {
        best(Some(feature), 0).await
    }

    /// As `all`.
    pub async fn all_async() -> Vec<Self> {
        let mut devices = vec![];
        for name in &NAMES[..3] {
            for number in 0..backend::count(name, true).await {
                devices.extend(Self::open_async(&format!("{name}:{number}")).await);
            }
        }
        sort_by_key(&mut devices, Self::is_emulated);
        devices
    }

    /// As `open`.
    pub async fn open_async(name: &str) -> Result<Self> {
        let (backend, number) = parse(name)?;
        Self::tested(backend::open(backend, number).await?).await
    }

    pub(crate) async fn tested(opened: Opened) -> Result<Self> {
        let device = Self::new(opened);
        if device.is_emulated() {
            refuse_short_loops(&device).await?;
        }
        Ok(device)
    }
}

fn parse(name: &str) -> Result<(&str, usize)> {
    let (backend, number) = name.trim().split_once(':').unwrap_or((name.trim(), "0"));
    let known = NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(backend));
    known.zip(number.parse().ok()).ok_or_else(|| {
        Error::invalid(format!(
            "`{name}` is not a device: the names are {}, each with an optional `:N`",
            NAMES.join(", ")
        ))
    })
}

async fn best(feature: Option<Feature>, rank: usize) -> Result<Device> {
    let suits = |device: &Device| feature.is_none_or(|feature| device.supports(feature));
    let wanted = feature.map_or(String::new(), |feature| format!(" with the feature {feature}"));
    if let Some(name) = std::env::var_os("KERNMILL_DEVICE").filter(|name| !name.is_empty()) {
        let explain = |error: Error| Error::new(error.kind(), format!("KERNMILL_DEVICE: {error}"));
        let name = name.to_string_lossy();
        let (backend, mut number) = parse(&name).map_err(explain)?;
        if rank > 0 && !name.contains(':') {
            number = rank % backend::count(backend, false).await.max(1);
        }
        let device = kept(format!("{backend}:{number}")).await.map_err(explain)?;
        let lacking =
            || explain(Error::new(ErrorKind::Unsupported, format!("{device} is not a device{wanted}")));
        return suits(&device).then(|| device.clone()).ok_or_else(lacking);
    }
    let mut reasons = String::new();
    for name in &NAMES[..3] {
        let count = backend::count(name, false).await;
        for number in (0..count).map(|k| (k + rank % count) % count) {
            match kept(format!("{name}:{number}")).await {
                Ok(device) if suits(&device) => return Ok(device),
                Ok(_) => {}
                Err(error) => reasons += &format!("\n  {error}"),
            }
        }
    }
    Err(Error::new(ErrorKind::Unavailable, format!("there is no device{wanted}{reasons}")))
}

/// The shared device of this name, opened now if there is none or it is lost.
async fn kept(name: String) -> Result<Device> {
    let find = |kept: &mut Vec<Device>| {
        kept.retain(|device| device.queue().lost.is_none());
        kept.iter().find(|device| device.name() == name).cloned()
    };
    if let Some(device) = find(&mut lock(&KEPT)) {
        return Ok(device);
    }
    let device = Device::open_async(&name).await?;
    let mut kept = lock(&KEPT);
    // Another thread may have been quicker.
    Ok(find(&mut kept).unwrap_or_else(|| {
        kept.push(device.kept());
        device
    }))
}

#[kernel]
fn count_down(iterations: &mut [u32]) {
    let i = thread::index();
    for _ in 0..iterations[i] {
        iterations[i] -= 1;
    }
}

/// Old versions of Mesa's lavapipe silently end a thread's loops after 65,535 iterations.
async fn refuse_short_loops(device: &Device) -> Result<()> {
    let mut iterations = device.upload(&[70_000u32])?;
    count_down(&mut iterations).launch(1)?;
    if iterations.read_async().await? == [0] {
        drop(iterations);
        device.release_memory();
        device.reset_statistics();
        return Ok(());
    }
    let message = format!(
        "{device} cannot be used: it silently ends long loops, which gives wrong answers. \
         Install a newer Mesa"
    );
    Err(Error::new(ErrorKind::Unavailable, message))
}
