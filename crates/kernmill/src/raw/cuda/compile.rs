//! From CUDA C to something that the driver loads, by way of the disk cache.

use std::path::Path;

use super::locate::Location;
use super::nvrtc::{Nvrtc, Program};
use super::{includes, probe, ptx};
use crate::raw::{Parameter, admit};
use crate::runtime::disk::{DiskCache, Key};
use crate::{Error, ErrorKind, Result};

/// All that a user gives NVRTC.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub name: String,
    pub text: String,
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
}

pub struct Compiled {
    /// A CUBIN, or PTX that ends in NUL.
    pub image: Vec<u8>,
    pub entries: Vec<Entry>,
    pub warnings: String,
}

pub struct Entry {
    pub symbol: String,
    pub parameters: Vec<Parameter>,
}

impl Unit {
    /// Messages count the lines of `body` from its own start.
    pub fn append_kernel(&mut self, name: &str, parameters: &str, body: &str) {
        self.text += &format!(
            "\n#line 1 \"parameters\"\nextern \"C\" __global__ void {name}({parameters}\n) {{\n#line 1 \"body\"\n{body}\n}}\n"
        );
    }

    /// `capability` is as in `sm_90`.
    pub fn compile(
        &self,
        entries: &[&str],
        capability: u32,
        as_ptx: bool,
        cache: Option<&DiskCache>,
    ) -> Result<Compiled> {
        let unit = self.admitted(entries)?;
        let location = Location::find()?;
        let key = || unit.key(entries, capability, as_ptx, location);
        let cache = cache.and_then(|cache| Some((cache, key()?)));
        let cached = cache.and_then(|(cache, key)| unit.unpack(entries, cache.get(key)?));
        if let Some(compiled) = cached {
            return Ok(compiled);
        }
        let parts = unit.run(entries, capability, as_ptx, location)?;
        // A file that changed while it was compiled would be kept under its old contents.
        if let Some((cache, key)) = cache.filter(|&(_, before)| key() == Some(before)) {
            cache.put(key, &parts);
        }
        unit.unpack(entries, parts)
            .ok_or_else(|| Error::new(ErrorKind::Compile, "NVRTC's account of the parameters cannot be read"))
    }

    fn admitted(&self, entries: &[&str]) -> Result<Self> {
        let names = self.headers.iter().map(|(name, _)| name).chain([&self.name]).chain(&self.options);
        if let Some(bad) =
            names.map(String::as_str).chain(entries.iter().copied()).find(|name| name.contains('\0'))
        {
            return Err(Error::invalid(format!("{bad:?} has a NUL byte")));
        }
        let header = |(name, text): &(String, String)| Ok((name.clone(), admit(name, text)?.to_string()));
        Ok(Self {
            name: self.name.clone(),
            text: admit(&self.name, &self.text)?.into(),
            headers: self.headers.iter().map(header).collect::<Result<_>>()?,
            options: self.options.clone(),
        })
    }

    /// `None` if what it depends on cannot be told without compiling it.
    fn key(&self, entries: &[&str], capability: u32, as_ptx: bool, location: &Location) -> Option<Key> {
        let Self { name, text, headers, options } = self;
        let compiler = (location.stamp.as_ref()?, &location.includes, probe::SOURCE);
        Some(Key::of((
            name,
            text,
            headers,
            options,
            includes::files(self, &location.includes)?,
            entries,
            capability,
            as_ptx,
            compiler,
        )))
    }

    /// The image, the warnings, and for each entry its symbol, and the probe's or else its list of parameters in PTX.
    fn run(
        &self,
        entries: &[&str],
        capability: u32,
        as_ptx: bool,
        location: &Location,
    ) -> Result<Vec<Vec<u8>>> {
        let _span = tracing::debug_span!("nvrtc").entered();
        let nvrtc = Nvrtc::load(location)?;
        let mut options = self.options.clone();
        options.extend(location.includes.iter().map(|folder| format!("--include-path={}", folder.display())));
        if !options
            .iter()
            .any(|option| option.starts_with("-arch") || option.starts_with("--gpu-architecture"))
        {
            options.push(architecture(&nvrtc.architectures(), capability, &location.library)?);
        }
        let names: Vec<_> =
            entries.iter().flat_map(|entry| [format!("&{entry}"), probe::expression(entry)]).collect();
        let attempt = |text: &str, names: &[String]| {
            Program::compile(nvrtc, &self.name, text, &self.headers, &options, names)
        };
        let (program, symbols): (_, Vec<Vec<u8>>) = match attempt(&probe::after(&self.text), &names) {
            Ok(program) => {
                let symbols = names.iter().map(|name| program.symbol(name)).collect();
                (program, symbols)
            }
            // The probe's own complaints would bury the user's, so find what is wrong without it. It may be
            // nothing: a kernel called `min` has no one address, and then its PTX has to describe it.
            Err(_) => {
                let program = attempt(&self.text, &[])?;
                let text = String::from_utf8_lossy(&program.ptx()).into_owned();
                let describe = |entry: &&str| {
                    let (symbol, list) = ptx::find(&text, entry).map_err(|error| {
                        match attempt(&self.text, &[format!("&{entry}")]) {
                            Err(complaint) => Error::invalid(format!("{error}\n{complaint}")),
                            Ok(_) => error,
                        }
                    })?;
                    Ok([symbol.into_bytes(), format!("({list}").into_bytes()])
                };
                (program, entries.iter().map(describe).collect::<Result<Vec<_>>>()?.concat())
            }
        };
        let image = Some(program.cubin())
            .filter(|cubin| !as_ptx && !cubin.is_empty())
            .unwrap_or_else(|| program.ptx());
        Ok([image, program.log().into()].into_iter().chain(symbols).collect())
    }

    fn unpack(&self, entries: &[&str], parts: Vec<Vec<u8>>) -> Option<Compiled> {
        let mut parts = parts.into_iter();
        let image = parts.next()?;
        let mut text = || String::from_utf8(parts.next()?).ok();
        let (mut warnings, mut found) = (text()?, vec![]);
        for entry in entries {
            let (symbol, description) = (text()?, text()?);
            let mut parameters = match description.strip_prefix('(') {
                Some(list) => {
                    warnings += &format!(
                        "\nwarning: C++ cannot name the type of `{entry}`, so its arguments are checked only as PTX's are"
                    );
                    ptx::parameters(entry, list).ok()?
                }
                None => probe::parameters(&description)?,
            };
            let names = probe::names(&self.text, entry, parameters.len());
            parameters.iter_mut().enumerate().for_each(|(k, parameter)| {
                parameter.name = names.as_ref().map_or(k.to_string(), |names| names[k].clone())
            });
            found.push(Entry { symbol, parameters });
        }
        Some(Compiled { image, entries: found, warnings: warnings.trim_start().into() })
    }
}

/// Machine code if NVRTC knows the GPU. If not, PTX for the newest older one, which the driver finishes.
pub fn architecture(known: &[u32], capability: u32, library: &Path) -> Result<String> {
    match known.iter().filter(|&&known| known <= capability).max() {
        Some(&same) if same == capability => Ok(format!("-arch=sm_{same}")),
        Some(older) => Ok(format!("-arch=compute_{older}")),
        None => {
            let message = format!(
                "{} is too new for a GPU of compute capability {}.{}: point CUDA_HOME at CUDA 12",
                library.display(),
                capability / 10,
                capability % 10
            );
            Err(Error::new(ErrorKind::Unavailable, message))
        }
    }
}
