//! Finding NVRTC as a file, so that a kernel in the disk cache never has to load it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::SystemTime;

use kernmill_compiler::sorting::sort_by_key;

use super::nvrtc::Nvrtc;
use super::release::Release;
use crate::{Error, ErrorKind, Result};

/// Where a toolkit keeps its libraries.
const TOOLKIT: [&str; 6] =
    ["lib64", "lib", "bin", "bin/x64", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib"];
/// Where NVIDIA's wheels do, under `site-packages`.
const WHEELS: [&str; 4] =
    ["nvidia/cu13/lib", "nvidia/cu13/bin/x86_64", "nvidia/cuda_nvrtc/lib", "nvidia/cuda_nvrtc/bin"];
/// Before CUDA 13 each wheel has a folder of its own, beside `cuda_nvrtc`.
const WHEELS_HEADERS: [&str; 4] =
    ["cuda_runtime/include", "cuda_cccl/include", "cuda_nvcc/include", "curand/include"];

pub struct NvrtcInstallation {
    pub library: PathBuf,
    pub release: Release,
    /// A library that is known only by its bare name has none.
    pub stamp: Option<FileStamp>,
    /// CUDA's own headers.
    pub includes: Vec<PathBuf>,
    pub loaded: OnceLock<Result<Nvrtc>>,
}

/// What stands for a library's version.
#[derive(Hash)]
pub struct FileStamp {
    real_path: PathBuf,
    len: u64,
    modified: SystemTime,
}

impl NvrtcInstallation {
    /// The first NVRTC that is no later than `newest`. A failure is not remembered, so that one can be
    /// installed while a program runs.
    pub fn find(newest: Release) -> Result<&'static Self> {
        static FOUND: [OnceLock<NvrtcInstallation>; Release::ALL.len()] = [const { OnceLock::new() }; _];
        let slot = &FOUND[newest as usize];
        if let Some(found) = slot.get() {
            return Ok(found);
        }
        let found = Self::search(newest).ok_or_else(|| {
            let message = format!(
                "CUDA C needs {}, and that is not on the loader's path, under CUDA_HOME or CUDA_PATH, or \
                 among Python's packages. Run `{}`, or install that CUDA toolkit. Rust kernels and PTX need \
                 neither",
                newest.as_a_limit(),
                newest.install_all()
            );
            Error::new(ErrorKind::Unavailable, message)
        })?;
        Ok(slot.get_or_init(|| found))
    }

    fn search(newest: Release) -> Option<Self> {
        let searches: [fn() -> Vec<PathBuf>; 5] = [
            || paths(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }),
            || within([paths("CUDA_HOME"), paths("CUDA_PATH")].concat(), &TOOLKIT),
            || [loaders_folders(), within(toolkits(), &TOOLKIT)].concat(),
            || within(likely_packages(), &WHEELS),
            || within(pythons_packages(), &WHEELS),
        ];
        let releases = || Release::ALL.into_iter().filter(move |&release| release <= newest);
        let in_folder = |folder: PathBuf| {
            let versioned = releases().map(|release| (folder.join(release.library()), release));
            // Beside any versioned name this one is a link to it, and so may be a link to a release that
            // cannot serve.
            let is_alone = || Release::ALL.iter().all(|release| !folder.join(release.library()).exists());
            let plain =
                Some((folder.join("libnvrtc.so"), newest)).filter(|(file, _)| file.exists() && is_alone());
            versioned.chain(plain).find(|(file, _)| file.is_file())
        };
        // SAFETY: NVRTC's initialisers are harmless.
        let loads = |release: &Release| unsafe { libloading::Library::new(release.library()) }.is_ok();
        let Some((library, release)) = searches.iter().flat_map(|search| search()).find_map(in_folder) else {
            let release = releases().find(loads)?;
            let library = release.library().into();
            return Some(Self { library, release, stamp: None, includes: vec![], loaded: OnceLock::new() });
        };
        let stamp = || {
            let about = library.metadata().ok()?;
            Some(FileStamp {
                real_path: library.canonicalize().ok()?,
                len: about.len(),
                modified: about.modified().ok()?,
            })
        };
        // conda links the library from the folder that has the headers.
        let includes = headers_beside(&library).or_else(|| headers_beside(&library.canonicalize().ok()?));
        Some(Self {
            stamp: stamp(),
            includes: includes.unwrap_or_default(),
            library,
            release,
            loaded: OnceLock::new(),
        })
    }

    /// The library that NVRTC itself asks for by name alone, and so would not find in this folder.
    pub fn builtins(&self) -> impl Iterator<Item = PathBuf> {
        let beside = self.stamp.iter().filter_map(|stamp| stamp.real_path.parent()).flat_map(listing);
        beside.filter(|file| file_name(file).contains("nvrtc-builtins") && !file_name(file).ends_with(".a"))
    }
}

/// The folders of the headers that belong to `library`, and of no other release's.
fn headers_beside(library: &Path) -> Option<Vec<PathBuf>> {
    library.ancestors().skip(2).take(2).find_map(|root| {
        let mut folders = match file_name(root) {
            "cuda_nvrtc" => within(vec![root.parent()?.into()], &WHEELS_HEADERS),
            _ if root.join("include/cuda_fp16.h").is_file() => {
                within(vec![root.into()], &["include", "include/cccl"])
            }
            _ => return None,
        };
        folders.retain(|folder| folder.is_dir());
        (!folders.is_empty()).then_some(folders)
    })
}

/// The usual toolkit, and then those that are installed beside it, the newest first.
fn toolkits() -> Vec<PathBuf> {
    let on_windows = env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CUDA_PATH_V"));
    let mut versioned = listing(Path::new("/usr/local"));
    versioned.retain(|folder| file_name(folder).starts_with("cuda-"));
    versioned.extend(on_windows.map(|(_, folder)| folder.into()));
    sort_by_key(&mut versioned, |folder| std::cmp::Reverse(folder.clone()));
    [vec!["/usr/local/cuda".into(), "/opt/cuda".into()], versioned].concat()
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
