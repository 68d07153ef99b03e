//! How much memory the host has. A system would grant more, and then swap, or kill the process when that is
//! touched.

use std::sync::LazyLock;

/// The machine's memory, or its container's, in bytes.
pub fn capacity() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let addressable = isize::MAX as u64 / 2;
        let bytes = physical().unwrap_or(addressable).min(addressable);
        #[cfg(target_os = "linux")]
        let bytes = cgroup::limit("/".as_ref()).unwrap_or(bytes).min(bytes);
        bytes as usize
    });
    *BYTES
}

#[cfg(unix)]
fn physical() -> Option<u64> {
    // SAFETY: `sysconf` takes no pointer, and gives -1 for what it does not know.
    let setting = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    setting(libc::_SC_PHYS_PAGES)?.checked_mul(setting(libc::_SC_PAGESIZE)?)
}

#[cfg(windows)]
fn physical() -> Option<u64> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: it writes only to `status`, whose size it has been told.
    let succeeded = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    succeeded.then_some(status.ullTotalPhys)
}

/// A browser does not tell.
#[cfg(not(any(unix, windows)))]
fn physical() -> Option<u64> {
    None
}

#[cfg(target_os = "linux")]
mod cgroup {
    use std::fs::read_to_string;
    use std::path::Path;

    /// The least limit of this process's control groups and those above them, as Docker, Slurm and systemd
    /// set them.
    pub fn limit(root: &Path) -> Option<u64> {
        let groups = read_to_string(root.join("proc/self/cgroup")).ok()?;
        groups.lines().filter_map(|line| limit_of(root, line)).min()
    }

    /// The line is like `0::/a/b` in version 2 of the interface, and `4:memory:/a/b` in version 1.
    fn limit_of(root: &Path, line: &str) -> Option<u64> {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        // A container may see its own group at the mount, and nothing at the group's path.
        let texts = Path::new(group)
            .ancestors()
            .flat_map(|group| read_to_string(root.join(mount).join(group).join(file)));
        texts.filter_map(|text| text.trim().parse().ok()).min()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_machines_memory_is_what_linux_reports() {
        let report = fs::read_to_string("/proc/meminfo").unwrap();
        let kib: u64 = report.split_whitespace().nth(1).unwrap().parse().unwrap();
        // A container's report may show only its share.
        assert!((capacity() as u64..=physical().unwrap()).contains(&(1024 * kib)), "{report}");
    }

    #[test]
    fn the_least_limit_above_the_process_counts() {
        let limit = |groups: &str, files: &[(&str, &str)]| {
            let root = tempfile::tempdir().unwrap();
            let limits = files.iter().map(|&(path, text)| (format!("sys/fs/cgroup/{path}"), text));
            for (path, text) in limits.chain([("proc/self/cgroup".into(), groups)]) {
                let path = root.path().join(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{text}\n")).unwrap();
            }
            cgroup::limit(root.path())
        };
        assert_eq!(limit("0::/", &[("memory.max", "max")]), None);
        assert_eq!(limit("0::/", &[("memory.max", "4096")]), Some(4096));
        let job = [("job/memory.max", "700"), ("job/step/memory.max", "max"), ("other/memory.max", "1")];
        assert_eq!(limit("0::/job/step", &job), Some(700));
        assert_eq!(
            limit("5:cpu:/\n4:memory:/docker/a", &[("memory/memory.limit_in_bytes", "900")]),
            Some(900)
        );
    }
}
