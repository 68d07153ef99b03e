//! From CUDA C to something that the driver loads, by way of the disk cache.

use std::path::Path;

use super::attempts::{Attempts, Built};
use super::locate::NvrtcInstallation;
use super::nvrtc::Nvrtc;
use super::release::Release;
use super::{headers, includes, probe};
use crate::raw::{Parameter, validate_source};
use crate::support::disk::{DiskCache, DiskKey};
use crate::{Error, ErrorKind, Result};

const ARCHITECTURE: &[&str] = &["--gpu-architecture", "-arch"];

/// All that a user gives NVRTC.
#[derive(Clone, Debug, Default)]
pub struct TranslationUnit {
    pub name: String,
    pub text: String,
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
}

pub struct CompiledUnit {
    /// A CUBIN, or PTX that ends in NUL.
    pub image: Vec<u8>,
    pub entries: Vec<EntryPoint>,
    pub warnings: String,
}

pub struct EntryPoint {
    pub symbol: String,
    pub parameters: Vec<Parameter>,
}

impl TranslationUnit {
    /// Messages count the lines of `body` from its own start.
    pub fn append_kernel(&mut self, name: &str, parameters: &str, body: &str) {
        self.text += &format!(
            "\n#line 1 \"parameters\"\nextern \"C\" __global__ void {name}({parameters}\n) {{\n#line 1 \
             \"body\"\n{body}\n}}\n"
        );
    }

    /// `capability` is as in `sm_90`.
    pub fn compile(
        &self,
        entries: &[&str],
        capability: u32,
        as_ptx: bool,
        cache: Option<&DiskCache>,
    ) -> Result<CompiledUnit> {
        let unit = self.validated(entries)?;
        let installation =
            NvrtcInstallation::find(Release::newest_for(unit.architecture().unwrap_or(capability)))?;
        let key = || unit.key(entries, capability, as_ptx, installation);
        let cache = cache.and_then(|cache| Some((cache, key()?)));
        let cached = cache.and_then(|(cache, key)| unit.unpack(entries, cache.get(key)?));
        if let Some(compiled) = cached {
            return Ok(compiled);
        }
        let parts = unit.run(entries, capability, as_ptx, installation)?;
        // A file that changed while it was compiled would be kept under its old contents.
        if let Some((cache, key)) = cache.filter(|&(_, before)| key() == Some(before)) {
            cache.put(key, &parts);
        }
        unit.unpack(entries, parts)
            .ok_or_else(|| Error::new(ErrorKind::Compile, "NVRTC's account of the parameters cannot be read"))
    }

    fn validated(&self, entries: &[&str]) -> Result<Self> {
        let names = self.headers.iter().map(|(name, _)| name).chain([&self.name]).chain(&self.options);
        if let Some(bad) =
            names.map(String::as_str).chain(entries.iter().copied()).find(|name| name.contains('\0'))
        {
            return Err(Error::invalid(format!("{bad:?} has a NUL byte")));
        }
        let header =
            |(name, text): &(String, String)| Ok((name.clone(), validate_source(name, text)?.to_string()));
        Ok(Self {
            name: self.name.clone(),
            text: validate_source(&self.name, &self.text)?.into(),
            headers: self.headers.iter().map(header).collect::<Result<_>>()?,
            options: self.options.clone(),
        })
    }

    /// `None` if what it depends on cannot be told without compiling it.
    fn key(
        &self,
        entries: &[&str],
        capability: u32,
        as_ptx: bool,
        installation: &NvrtcInstallation,
    ) -> Option<DiskKey> {
        let Self { name, text, headers, options } = self;
        let compiler =
            (installation.stamp.as_ref()?, &installation.includes, probe::SOURCE, headers::STAND_INS);
        Some(DiskKey::of((
            name,
            text,
            headers,
            options,
            includes::files(self, &installation.includes)?,
            entries,
            capability,
            as_ptx,
            compiler,
        )))
    }

    pub fn has_option(&self, spellings: &[&str]) -> bool {
        self.options.iter().any(|option| spellings.iter().any(|spelling| option.trim().starts_with(spelling)))
    }

    /// The compute capability that an option asks for.
    fn architecture(&self) -> Option<u32> {
        let name = includes::values(self, ARCHITECTURE).last()?;
        name.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()
    }

    /// The image, the warnings, and for each entry its symbol and the probe's.
    fn run(
        &self,
        entries: &[&str],
        capability: u32,
        as_ptx: bool,
        installation: &'static NvrtcInstallation,
    ) -> Result<Vec<Vec<u8>>> {
        let _span = tracing::debug_span!("nvrtc").entered();
        let nvrtc = Nvrtc::load(installation)?;
        let mut unit = self.clone();
        if !unit.has_option(ARCHITECTURE) {
            unit.options.push(architecture(&nvrtc.architectures(), capability, &installation.library)?);
        }
        // Later releases assume it, and NVRTC 11 cannot compile the probe without it.
        if !unit.has_option(&["--std", "-std"]) {
            unit.options.push("--std=c++17".into());
        }
        let Built { program, warnings, symbols } = Attempts { nvrtc, installation, entries }.build(unit)?;
        let image = Some(program.cubin())
            .filter(|cubin| !as_ptx && !cubin.is_empty())
            .unwrap_or_else(|| program.ptx());
        // NVRTC 12 says this of every card that 13 dropped, and it is nothing that the source could mend.
        let warnings =
            Vec::from_iter(warnings.lines().filter(|line| !line.contains("warning: Architectures prior to")));
        Ok([image, warnings.join("\n").into()].into_iter().chain(symbols).collect())
    }

    fn unpack(&self, entries: &[&str], parts: Vec<Vec<u8>>) -> Option<CompiledUnit> {
        let mut parts = parts.into_iter();
        let image = parts.next()?;
        let mut text = || String::from_utf8(parts.next()?).ok();
        let warnings = text()?;
        let mut found = vec![];
        for entry in entries {
            let symbol = text()?;
            let description = text()?;
            let mut parameters = probe::parameters(&description)?;
            let names = probe::names(&self.text, entry, parameters.len());
            parameters.iter_mut().enumerate().for_each(|(k, parameter)| {
                parameter.name = names.as_ref().map_or(k.to_string(), |names| names[k].clone())
            });
            found.push(EntryPoint { symbol, parameters });
        }
        Some(CompiledUnit { image, entries: found, warnings })
    }
}

/// Machine code if NVRTC knows the GPU. If not, PTX for the newest older one, which the driver finishes.
pub fn architecture(known: &[u32], capability: u32, library: &Path) -> Result<String> {
    match known.iter().filter(|&&known| known <= capability).max() {
        Some(&same) if same == capability => Ok(format!("-arch=sm_{same}")),
        Some(older) => Ok(format!("-arch=compute_{older}")),
        None => {
            let message = format!(
                "{} is too new for a GPU of compute capability {}.{}. Run `{}`",
                library.display(),
                capability / 10,
                capability % 10,
                Release::newest_for(capability).install_all()
            );
            Err(Error::new(ErrorKind::Unavailable, message))
        }
    }
}
