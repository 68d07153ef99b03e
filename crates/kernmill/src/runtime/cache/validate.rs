//! Whether a device can run a kernel, which is asked before the device's own compiler sees it.

use kernmill_compiler::analysis::needs::{Need, needs};
use kernmill_compiler::arguments::header;
use kernmill_compiler::ir::{Kernel, Position, Space, Stmt};

use crate::backend::info::Info;
use crate::support::caller;
use crate::{Error, ErrorKind, Feature, Result};

/// How much of something a kernel needs.
struct Demand {
    needed: u64,
    limit: usize,
    what: &'static str,
    /// The line that is blamed if that is too much.
    position: &'static Position,
}

/// As WGSL's compilers count it: a branch is a statement and its braces.
fn nesting(body: &[Stmt]) -> u64 {
    let own = |stmt: &Stmt| if matches!(stmt, Stmt::Block(..)) { 3 } else { 2 };
    body.iter().flat_map(|stmt| stmt.bodies().map(move |inner| own(stmt) + nesting(inner))).max().unwrap_or(0)
}

pub fn check_limits(kernel: &Kernel, info: &Info) -> Result<()> {
    let Info { name, limits, .. } = info;
    let accessed = kernel.accessed();
    let memories = || accessed.iter().map(|&memory| &kernel[memory]);
    let of_kernel = |needed, limit, what| Demand { needed, limit, what, position: kernel.position };
    let of_space = |space: Space, limit, what| {
        let largest = memories().filter(|memory| memory.space == space).max_by_key(|memory| memory.bytes);
        let position = largest.map_or(kernel.position, |memory| memory.position);
        Demand { needed: kernel.bytes_in(&space), limit, what, position }
    };
    let buffers = memories().filter(|memory| matches!(memory.space, Space::Buffer { .. })).count();
    let argument_bytes = 4 * (kernel.argument_words - header::LEN);
    let demands = [
        of_kernel(nesting(&kernel.body), info.nesting, "levels of nesting, at two for each branch or loop"),
        of_space(Space::Shared, limits.shared_bytes, "bytes of shared memory"),
        of_space(Space::Private, limits.local_bytes, "bytes of local arrays"),
        of_kernel(argument_bytes as u64, limits.argument_bytes, "bytes of arguments"),
        of_kernel(buffers as u64, limits.buffers, "buffers"),
    ];
    let excess = demands.into_iter().find(|demand| demand.needed > demand.limit as u64);
    let Some(Demand { needed, limit, what, position }) = excess else { return Ok(()) };
    let message = match needed {
        ..0xFFFF_FFFF => format!("it needs {needed} {what}, beyond the limit of {limit} on {name}"),
        _ => format!(
            "a shared slice's length must follow from the arguments, \
             and stay within the limit of {limit} bytes on {name}"
        ),
    };
    let position = caller::shown(position, caller::entered());
    Err(Error::new(ErrorKind::Limit, format!("{message}\n  --> {position}")))
}

pub fn check_features(kernel: &Kernel, info: &Info) -> Result<()> {
    for (need, position) in needs(kernel) {
        let has = |feature, what: &str| (info.features.contains(&feature), what.to_string());
        let (present, what) = match need {
            Need::F64 => has(Feature::F64, "`f64`"),
            Need::Atomic64 => has(Feature::Atomic64, "a 64-bit atomic"),
            Need::Subgroups => has(Feature::Subgroups, "a subgroup operation"),
            Need::Cooperative => has(Feature::MatrixUnits, "a cooperative matrix"),
            Need::Ptx(code) => (info.ptx.is_some_and(|own| own.runs(code)), format!("inline {code}")),
        };
        if !present {
            let position = caller::shown(position, caller::entered());
            let message = format!(
                "it uses {what}, which {}, {}, does not have\n  --> {position}",
                info.name, info.description
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    Ok(())
}
