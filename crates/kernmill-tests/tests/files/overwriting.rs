//! What saving does to a file that is already there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use kernmill::ErrorKind::Io;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::fails;

#[test]
fn a_write_protected_file_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let device = Device::open("cpu")?;
    for name in ["x.npy", "x.npz", "x.safetensors"] {
        let (path, link) = (folder.path().join(name), folder.path().join(format!("link-{name}")));
        device.scalar(1u8).save(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o444))?;
        symlink(name, &link)?;
        fails(device.scalar(2u8).save(&path), Io, &[name, "write-protected"]);
        fails(device.scalar(2u8).save(&link), Io, &["write-protected"]);
        fails(kernmill::train::save(&device.scalar(2u8), &path), Io, &["write-protected"]);
        assert_eq!(Array::<u8>::load(&device, &path)?.item()?, 1);
    }
    Ok(())
}

#[test]
fn a_file_keeps_its_owner_and_mode_and_its_other_names_keep_their_contents() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let device = Device::open("cpu")?;
    let (path, backup) = (folder.path().join("x.npy"), folder.path().join("backup.npy"));
    device.scalar(1u8).save(&path)?;
    fs::hard_link(&path, &backup)?;
    // Only root may give a file away.
    _ = chown(&path, Some(1234), Some(5678));
    fs::set_permissions(&path, Permissions::from_mode(0o640))?;
    let access = || fs::metadata(&path).map(|about| (about.uid(), about.gid(), about.mode()));
    let before = access()?;
    device.scalar(2u8).save(&path)?;
    assert_eq!(access()?, before);
    assert_eq!(Array::<u8>::load(&device, &path)?.item()?, 2);
    assert_eq!(Array::<u8>::load(&device, &backup)?.item()?, 1);
    assert_eq!(folder.path().read_dir()?.count(), 2);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_is_killed_as_it_saves_leaves_the_old_file_and_no_other() -> Result<()> {
    use std::process::Command;
    use std::time::{Duration, Instant};

    const NAME: &str = "overwriting::a_process_that_is_killed_as_it_saves_leaves_the_old_file_and_no_other";
    let device = Device::open("cpu")?;
    if let Some(path) = std::env::var_os("SAVE_AND_STALL") {
        // An array is computed while its file is being written.
        let stalls = Array::<u8>::custom("stall", &device.scalar(2u8), [], |_, _| {
            fs::write(std::env::var_os("HAS_STALLED").unwrap(), "")?;
            std::thread::sleep(Duration::from_secs(60));
            Ok(())
        });
        return stalls.save(path);
    }
    let (folder, elsewhere) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let (path, signal) = (folder.path().join("x.npy"), elsewhere.path().join("stalled"));
    device.scalar(1u8).save(&path)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--exact", "--quiet", NAME]).env("SAVE_AND_STALL", &path).env("HAS_STALLED", &signal);
    let (mut child, start) = (command.spawn()?, Instant::now());
    while !signal.exists() && start.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill()?;
    child.wait()?;
    assert!(signal.exists());
    assert_eq!(folder.path().read_dir()?.count(), 1);
    assert_eq!(Array::<u8>::load(&device, &path)?.item()?, 1);
    Ok(())
}
