//! Runs every case under `mpirun` with 1, 2 and 4 ranks, on the device that `KERNMILL_DEVICE` names.

mod agreeing;
#[allow(dead_code, reason = "its `main` is the example's")]
#[path = "../../examples/data_parallel.rs"]
mod data_parallel;
mod disagreeing;
#[allow(dead_code, reason = "its `main` is the example's")]
#[path = "../../examples/halo.rs"]
mod halo;

use std::process::Command;

use kernmill::Result;
use kernmill_mpi::mpi_0_8::{self as mpi, topology::SimpleCommunicator};

type Case = (&'static str, fn(&SimpleCommunicator) -> Result<()>);

/// Each MPI refuses the others' options, but ignores their variables. Open MPI 4 and 5 must be allowed more ranks than
/// cores.
const SETTINGS: [(&str, &str); 3] = [
    ("MPIEXEC_TIMEOUT", "300"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

fn main() -> Result<()> {
    if std::env::args().all(|argument| argument != "--as-rank") {
        for ranks in ["1", "2", "4"] {
            let mut mpirun = Command::new("mpirun");
            mpirun.envs(SETTINGS).args(["-n", ranks]);
            let status = mpirun.arg(std::env::current_exe().unwrap()).arg("--as-rank").status();
            assert!(status.expect("`mpirun` is needed").success(), "{ranks} ranks failed");
        }
        return Ok(());
    }
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    let group = kernmill_mpi::Group::from_communicator(&universe.world());
    for (name, case) in [agreeing::CASES, disagreeing::CASES].concat() {
        // A rank that unwinds would wait for the others, and hide its failure behind the timeout.
        std::panic::set_hook(Box::new(move |panic| {
            eprintln!("{name}: {panic}");
            std::process::exit(1);
        }));
        case(&universe.world()).unwrap();
        if group.rank() == 0 {
            println!("{} ranks on {}: {name} ... ok", group.size(), group.device()?.name());
        }
    }
    Ok(())
}

#[macro_export]
#[doc(hidden)]
macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        pub const CASES: &[$crate::Case] = &[$((stringify!($name), $name)),*];
    };
}
