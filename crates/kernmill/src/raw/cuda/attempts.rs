//! Compiling a source in the first of three ways that works.
//!
//! 1. As it is, which is all that a source written for NVRTC needs.
//! 2. With the [stand-ins](headers) for the standard headers, if one was missing.
//! 3. As nvcc would: with those, with the headers that nvcc includes unasked, and without the [host's
//!    code](host).
//!
//! Each later way declares names that the source may have its own ideas about, so it is tried only if the
//! earlier ones fail.

use super::compile::TranslationUnit;
use super::headers::{self, HeaderFolder};
use super::host::{self, KernelDeclaration};
use super::locate::NvrtcInstallation;
use super::nvrtc::{Nvrtc, NvrtcProgram};
use super::{probe, ptx};
use crate::{Error, ErrorKind, Result};

const DEFAULT_DEVICE: [&str; 2] = ["--device-as-default-execution-space", "-default-device"];

pub struct Attempts<'a> {
    pub nvrtc: &'static Nvrtc,
    pub installation: &'static NvrtcInstallation,
    pub entries: &'a [&'a str],
}

pub struct Built {
    pub program: NvrtcProgram,
    pub warnings: String,
    /// For each entry, its symbol and then the probe's.
    pub symbols: Vec<Vec<u8>>,
}

impl Attempts<'_> {
    pub fn build(&self, unit: TranslationUnit) -> Result<Built> {
        let addresses = Vec::from_iter(self.entries.iter().map(|entry| format!("&{entry}")));
        let complaint = match self.probed(&unit, &addresses) {
            Ok(built) => return Ok(built),
            Err(complaint) => complaint,
        };
        let folder = HeaderFolder::write().map_err(|error| {
            let note = format!("the standard headers cannot be written to a temporary folder: {error}");
            complaint.clone().reworded(|log| format!("{log}\nnote: {note}"))
        })?;
        let lacks_header = headers::missing(&complaint.to_string()).is_some();
        match self.build_with(&folder, &unit, &addresses, lacks_header) {
            Ok(built) => Ok(Built { warnings: folder.unnamed_in(&built.warnings), ..built }),
            Err(error) => Err(error.reworded(|log| folder.unnamed_in(&log.to_string()))),
        }
    }

    fn build_with(
        &self,
        folder: &HeaderFolder,
        own: &TranslationUnit,
        addresses: &[String],
        lacks_header: bool,
    ) -> Result<Built> {
        let stand_ins = format!("--include-path={}", folder.path().display());
        let mut unit = own.clone();
        unit.options.push(stand_ins.clone());
        if lacks_header && let Ok(built) = self.probed(&unit, addresses) {
            return Ok(built);
        }
        let mut sides = host::separate(own, self.entries);
        // With this option, the user has said that functions with no mark are not the host's.
        if unit.has_option(&DEFAULT_DEVICE) {
            sides.device = unit.clone();
            sides.hosts.clear();
        } else {
            sides.device.options.extend([stand_ins, DEFAULT_DEVICE[0].into()]);
        }
        sides.device.options.insert(0, format!("--pre-include={}", headers::PRELUDE));
        if let Ok(built) = self.probed(&sides.device, addresses) {
            return Ok(built);
        }

        let explain = |error: Error| error.reworded(|log| self.explained(log.to_string(), &sides.hosts));
        // The probe's own complaints would bury the user's, so find what is wrong without it. It may be only
        // an entry's name.
        let as_written = match self.compile(&unit, &[]) {
            Ok(program) => return self.by_symbols(&unit, &program, &sides.kernels),
            Err(complaint) => complaint,
        };
        let as_nvcc = match self.compile(&sides.device, &[]) {
            Ok(program) => return self.by_symbols(&sides.device, &program, &sides.kernels).map_err(explain),
            Err(complaint) => complaint,
        };
        let errors = |complaint: &Error| complaint.to_string().matches(": error").count();
        let nearest = if errors(&as_written) < errors(&as_nvcc) { as_written } else { as_nvcc };
        Err(explain(nearest))
    }

    /// CUDA's own folders come last, after the user's and the stand-ins.
    fn compile(&self, unit: &TranslationUnit, names: &[String]) -> Result<NvrtcProgram> {
        let mut unit = unit.clone();
        let folders = self.installation.includes.iter();
        unit.options.extend(folders.map(|folder| format!("--include-path={}", folder.display())));
        NvrtcProgram::compile(self.nvrtc, &unit, names)
    }

    fn probed(&self, unit: &TranslationUnit, addresses: &[String]) -> Result<Built> {
        let names = Vec::from_iter(
            addresses.iter().flat_map(|address| [address.clone(), probe::expression(address)]),
        );
        let program =
            self.compile(&TranslationUnit { text: probe::after(&unit.text), ..unit.clone() }, &names)?;
        let symbols = names.iter().map(|name| program.symbol(name)).collect();
        Ok(Built { warnings: program.log(), symbols, program })
    }

    /// Builds a source that compiles, but in which `&entry` is not the address of each entry.
    fn by_symbols(
        &self,
        unit: &TranslationUnit,
        program: &NvrtcProgram,
        kernels: &[KernelDeclaration],
    ) -> Result<Built> {
        let code = String::from_utf8_lossy(&program.ptx()).into_owned();
        let addresses = self.entries.iter().map(|entry| self.address(unit, &code, entry, kernels));
        self.probed(unit, &addresses.collect::<Result<Vec<_>>>()?)
    }

    /// An expression for the kernel that is called `entry` in the PTX `code`, though its name may be
    /// overloaded or mangled.
    fn address(
        &self,
        unit: &TranslationUnit,
        code: &str,
        entry: &str,
        kernels: &[KernelDeclaration],
    ) -> Result<String> {
        let plain = format!("&{entry}");
        let Err(complaint) = self.probed(unit, std::slice::from_ref(&plain)) else { return Ok(plain) };
        let unchecked = |reason: String| {
            Error::new(
                ErrorKind::Compile,
                format!("the arguments of `{entry}` could not be checked, since {reason}"),
            )
        };
        let Err(unnamed) = self.compile(unit, &[plain]) else {
            return Err(unchecked(format!(
                "the templates that read its parameters' types do not compile after this source. They need \
                 C++11, and no macro may have a keyword's name\n{complaint}"
            )));
        };
        let (symbol, _) =
            ptx::find(code, entry).map_err(|error| Error::invalid(format!("{error}\n{unnamed}")))?;
        let name = ptx::demangled(&symbol);
        let declared = kernels
            .iter()
            .filter(|kernel| kernel.name == name || kernel.name.ends_with(&format!("::{name}")));
        let typed = declared.flat_map(|KernelDeclaration { name, parameters }| {
            [format!("static_cast<void (*){parameters}>(&{name})"), probe::among_overloads(name)]
        });
        let is_right = |address: &String| {
            self.probed(unit, std::slice::from_ref(address))
                .is_ok_and(|built| built.symbols[0] == symbol.as_bytes())
        };
        [probe::among_overloads(&name)].into_iter().chain(typed).find(is_right).ok_or_else(|| {
            unchecked(format!(
                "C++ cannot name it so. Give its namespaces and template arguments, as in \
                 `ops::scale<float>`, or give it a name that no other function has\n{unnamed}"
            ))
        })
    }

    /// A log with notes on what the compiler cannot know.
    fn explained(&self, log: String, hosts: &[String]) -> String {
        if let Some(name) = headers::missing(&log) {
            return format!("{log}\nnote: {}", headers::advice(name, self.installation));
        }
        let is_blamed = |name: &&String| {
            [format!("\"{name}\""), format!("{}{name}", name.len()), format!("'{name}'")]
                .iter()
                .any(|spelling| log.contains(spelling))
        };
        match hosts.iter().find(is_blamed) {
            Some(name) => format!(
                "{log}\nnote: `{name}` is host code, which is left out. For a kernel to use it, mark it \
                 `__device__`, or `__global__` if it is one"
            ),
            None => log,
        }
    }
}
