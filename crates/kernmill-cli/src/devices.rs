//! `kernmill devices`.

use std::fmt::Write;

use indicatif::BinaryBytes;
use kernmill::{Device, ErrorKind, Feature};
use serde_json::json;

use crate::Result;

pub fn list(json: bool) -> Result<String> {
    let best = match Device::best() {
        Err(error) if error.kind() == ErrorKind::Unavailable => None,
        best => Some(best?.name().to_string()),
    };
    let mut devices = Device::all();
    devices.extend(Device::open("check"));
    let is_absent = |name: &&str| devices.iter().all(|device| !device.name().starts_with(*name));
    let absent = ["cuda", "wgpu", "cpu"]
        .into_iter()
        .filter(is_absent)
        .filter_map(|name| Some((name, Device::open(name).err()?)));
    let features = |device: &Device| -> Vec<_> {
        Feature::ALL.iter().filter(|&&feature| device.supports(feature)).map(Feature::to_string).collect()
    };

    if json {
        let present = devices.iter().map(|device| {
            let limits = device.limits();
            json!({
                "name": device.name(),
                "description": device.description(),
                "best": Some(device.name()) == best.as_deref(),
                "emulated": device.is_emulated(),
                "features": features(device),
                "limits": {
                    "buffer_bytes": limits.buffer_bytes(),
                    "buffers": limits.buffers(),
                    "workgroup_threads": limits.workgroup_threads(),
                    "shared_bytes": limits.shared_bytes(),
                    "local_bytes": limits.local_bytes(),
                    "argument_bytes": limits.argument_bytes(),
                    "multiprocessors": limits.multiprocessors(),
                },
            })
        });
        let absent = absent.map(|(name, reason)| json!({ "name": name, "reason": reason.to_string() }));
        return Ok(format!(
            "{:#}",
            json!({ "devices": present.collect::<Vec<_>>(), "absent": absent.collect::<Vec<_>>() })
        ));
    }

    let mut text = String::new();
    for device in &devices {
        let tags =
            [(Some(device.name()) == best.as_deref(), " [best]"), (device.is_emulated(), " [software]")];
        let (tags, limits): (String, _) =
            (tags.iter().filter(|tag| tag.0).map(|tag| tag.1).collect(), device.limits());
        let [shared, local] =
            [limits.shared_bytes(), limits.local_bytes()].map(|bytes| BinaryBytes(bytes as u64));
        writeln!(text, "{:<9}{}{tags}", device.name(), device.description())?;
        writeln!(text, "  features   {}", features(device).join(", "))?;
        writeln!(
            text,
            "  launch     {} buffers of {}, {} bytes of arguments",
            limits.buffers(),
            BinaryBytes(limits.buffer_bytes()),
            limits.argument_bytes()
        )?;
        writeln!(
            text,
            "  workgroup  {} threads, {shared} shared, {local} of arrays a thread\n",
            limits.workgroup_threads()
        )?;
    }
    absent.into_iter().try_for_each(|(name, reason)| writeln!(text, "{name:<9}{reason}"))?;
    Ok(text)
}
