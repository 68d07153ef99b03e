//! Finding NVRTC as a file, so that a kernel in the disk cache never has to load it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::SystemTime;

use crate::{Error, ErrorKind, Result};

/// The newest first.
const NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]
} else {
    &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"]
};
/// Where a toolkit keeps its libraries.
const TOOLKIT: [&str; 5] = ["lib64", "lib", "bin", "bin/x64", "targets/x86_64-linux/lib"];
/// Where NVIDIA's wheels do, under `site-packages`.
const WHEELS: [&str; 4] =
    ["nvidia/cu13/lib", "nvidia/cu13/bin/x86_64", "nvidia/cuda_nvrtc/lib", "nvidia/cuda_nvrtc/bin"];

pub struct Location {
    pub library: PathBuf,
    /// Which version the library is: its real path, length and time. A bare name has none.
    pub stamp: Option<(PathBuf, u64, SystemTime)>,
    /// CUDA's own headers.
    pub includes: Vec<PathBuf>,
}

impl Location {
    /// A failure is not remembered, so that NVRTC can be installed while a program runs.
    pub fn find() -> Result<&'static Self> {
        static FOUND: OnceLock<Location> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return Ok(found);
        }
        let found = Self::search().ok_or_else(|| {
            let ending = ["", "-cu12", "-cu11"][too_new()];
            let message = format!(
                "CUDA C needs NVRTC, no newer than the driver's CUDA, and that is not on the loader's path, under CUDA_HOME or CUDA_PATH, \
                or among Python's packages. Run `pip install nvidia-cuda-nvrtc{ending} nvidia-cuda-runtime{ending}`, or install the CUDA \
                toolkit. Rust kernels and PTX need neither"
            );
            Error::new(ErrorKind::Unavailable, message)
        })?;
        Ok(FOUND.get_or_init(|| found))
    }

    fn search() -> Option<Self> {
        let searches: [fn() -> Vec<PathBuf>; 5] = [
            || paths(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }),
            || within([paths("CUDA_HOME"), paths("CUDA_PATH")].concat(), &TOOLKIT),
            || [loaders_folders(), within(vec!["/usr/local/cuda".into()], &TOOLKIT)].concat(),
            || within(likely_packages(), &WHEELS),
            || within(pythons_packages(), &WHEELS),
        ];
        let names = &NAMES[too_new()..];
        let file = searches.iter().flat_map(|search| within(search(), names)).find(|file| file.is_file());
        // SAFETY: NVRTC's initialisers are harmless.
        let loads = |name: &&&str| unsafe { libloading::Library::new(**name) }.is_ok();
        let bare = || names.iter().find(loads).map(PathBuf::from);
        let Some(library) = file else {
            return bare().map(|library| Self { library, stamp: None, includes: vec![] });
        };
        let stamp = || {
            let (real, about) = (library.canonicalize().ok()?, library.metadata().ok()?);
            Some((real, about.len(), about.modified().ok()?))
        };
        let roots = library.ancestors().skip(2).take(2).map(Path::to_path_buf).collect();
        let mut includes = within(roots, &["include", "cuda_runtime/include"]);
        includes.retain(|folder| folder.join("cuda_fp16.h").is_file());
        includes.extend(within(includes.clone(), &["cccl"]).into_iter().filter(|folder| folder.is_dir()));
        Some(Self { stamp: stamp(), library, includes })
    }

    /// The library that NVRTC itself asks for by name alone, and so would not find in this folder.
    pub fn builtins(&self) -> impl Iterator<Item = PathBuf> {
        let beside = self.stamp.iter().filter_map(|(real, ..)| real.parent()).flat_map(listing);
        beside.filter(|file| file_name(file).contains("nvrtc-builtins") && !file_name(file).ends_with(".a"))
    }
}

/// How many of [`NAMES`] make code that the driver, if there is one, cannot load.
fn too_new() -> usize {
    crate::backend::cuda::version().map_or(0, |[major, _]| 13 - major.clamp(11, 13) as usize)
}

fn paths(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable)
        .iter()
        .flat_map(env::split_paths)
        .filter(|path| !path.as_os_str().is_empty())
        .collect()
}

fn within(folders: Vec<PathBuf>, parts: &[&str]) -> Vec<PathBuf> {
    folders.iter().flat_map(|folder| parts.iter().map(|part| folder.join(part))).collect()
}

fn listing(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// glibc's index of libraries holds their paths as plain strings.
fn loaders_folders() -> Vec<PathBuf> {
    let index = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let paths = index
        .split(|&byte| byte == 0)
        .filter(|text| text.starts_with(b"/"))
        .filter_map(|text| str::from_utf8(text).ok());
    paths.filter_map(|path| path.split_once("/libnvrtc.so")).map(|(folder, _)| folder.into()).collect()
}

/// Where Python's packages probably are, which is quicker to guess than to ask.
fn likely_packages() -> Vec<PathBuf> {
    let on_path = paths("PATH").iter().filter_map(|folder| Some(folder.parent()?.to_path_buf())).collect();
    let home = env::home_dir().iter().map(|home| home.join(".local")).collect();
    let prefixes = [paths("VIRTUAL_ENV"), paths("CONDA_PREFIX"), on_path, home].concat();
    let versions =
        (8..20).rev().map(|minor| format!("lib/python3.{minor}")).chain(["Lib".into()]).collect::<Vec<_>>();
    let mut libraries = within(prefixes, &versions.iter().map(String::as_str).collect::<Vec<_>>());
    libraries.retain(|folder| folder.is_dir());
    [paths("PYTHONPATH"), within(libraries, &["site-packages", "dist-packages"])].concat()
}

fn pythons_packages() -> Vec<PathBuf> {
    let ask =
        |python| Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output().ok();
    let answer =
        ["python3", "python"].into_iter().find_map(ask).map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&answer).lines().map(PathBuf::from).filter(|path| path.is_absolute()).collect()
}
