//! What a profile counts. How long things take is for the benchmarks.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails};

cases![a_profile_has_each_launch_once_and_in_order, ptx_names_the_lines_of_rust];

#[kernel]
fn step(x: &mut [u32]) {
    x[thread::index()] += 1; // here: step
}

#[kernel]
fn größe(x: &mut [u32]) {
    x[thread::index()] *= 2;
}

async fn a_profile_has_each_launch_once_and_in_order(device: Device) -> Result<()> {
    let mut x = device.zeros::<u32>(1000)?;
    step(&mut x).launch_each()?;
    fails(
        device.profile_async(|| step(&mut x).launch(Grid::workgroups(1))).await,
        ErrorKind::InvalidArgument,
        &["step"],
    );
    let work =
        || (0..300).try_for_each(|_| step(&mut x).launch_each()).and_then(|()| größe(&mut x).launch_each());
    let profile = device.profile_async(work).await?;
    step(&mut x).launch_each()?;
    assert_eq!(x.read_async().await?, [603; 1000]);

    let mut kernels = profile.kernels();
    assert!(kernels.is_sorted_by(|a, b| a.time() >= b.time()) && !kernels[0].time().is_zero());
    kernels.sort_by_key(|kernel| kernel.count());
    assert_eq!(
        Vec::from_iter(kernels.iter().map(|kernel| (kernel.name(), kernel.count()))),
        [("größe", 1), ("step", 300)]
    );
    assert!(
        profile.to_string().lines().any(|line| line.split_whitespace().take(2).eq(["step", "300"])),
        "{profile}"
    );

    let trace: serde_json::Value = serde_json::from_str(&profile.chrome_trace()).unwrap();
    let launches =
        Vec::from_iter(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X"));
    assert!(launches.len() == 301 && launches[300]["name"] == "größe");
    assert!(launches.is_sorted_by_key(|event| event["ts"].as_f64().unwrap()));
    assert_eq!(device.profile_async(|| Ok(())).await?.kernels(), []);
    Ok(())
}

async fn ptx_names_the_lines_of_rust(device: Device) -> Result<()> {
    let ptx = step(&mut device.zeros(1)?).source(Target::Ptx)?;
    let line = 1 + include_str!("profiles.rs").lines().position(|line| line.ends_with("here: step")).unwrap();
    let before_load = ptx.split("ld.global").next().unwrap();
    assert!(before_load.rsplit(".loc ").next().unwrap().starts_with(&format!("1 {line} ")), "{ptx}");
    assert!(ptx.contains(&format!(".file 1 \"{}\"", file!().replace('\\', "/"))), "{ptx}");
    Ok(())
}
