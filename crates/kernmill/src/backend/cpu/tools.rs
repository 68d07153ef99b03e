//! Shows the machine code of kernels to disassemblers and to `perf`.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

use crate::support::dump;

/// Where `perf` looks for the names of a process's generated code. Anyone may write to that folder, so the file must be new.
static PERF_MAP: LazyLock<Option<File>> = LazyLock::new(|| {
    std::env::var_os("KERNMILL_PERF_MAP").filter(|value| !value.is_empty())?;
    let path = format!("/tmp/perf-{}.map", std::process::id());
    _ = std::fs::remove_file(&path);
    let opened = File::options().append(true).create_new(true).open(&path);
    opened.inspect_err(|error| eprintln!("kernmill: KERNMILL_PERF_MAP: cannot write {path}: {error}")).ok()
});

/// For one `form` of a kernel, whose instructions lie where they run.
pub fn announce(kernel: &str, form: &str, instructions: &[u8]) {
    dump::save(kernel, &format!("{form}.x86"), || Some(instructions));
    if let Some(mut map) = PERF_MAP.as_ref() {
        // One write keeps the line whole, whatever other threads are compiling.
        let line = format!(
            "{:x} {:x} kernmill::{kernel} ({form})\n",
            instructions.as_ptr().addr(),
            instructions.len()
        );
        _ = map.write_all(line.as_bytes());
    }
}
