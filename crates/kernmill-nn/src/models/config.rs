//! Reading a model's `config.json`.

use std::path::{Path, PathBuf};

use kernmill::{Error, ErrorKind, Result};
use serde_json::Value;

pub struct ConfigFile {
    path: PathBuf,
    pub json: Value,
}

impl ConfigFile {
    /// That in `folder`, whose `model_type` must be this one.
    pub fn open(folder: &Path, model_type: &str) -> Result<Self> {
        let mut file = Self { path: folder.join("config.json"), json: Value::Null };
        let bytes = std::fs::read(&file.path)
            .map_err(|error| Error::new(ErrorKind::Io, format!("{}: {error}", file.path.display())))?;
        file.json =
            serde_json::from_slice(&bytes).map_err(|error| file.error(format!("it is not JSON: {error}")))?;
        file.require("model_type", model_type).map(|()| file)
    }

    pub fn error(&self, rule: String) -> Error {
        Error::new(ErrorKind::InvalidArgument, format!("{}: {rule}", self.path.display()))
    }

    /// A size, with what it is if the file does not say.
    pub fn size(&self, key: &str, default: Option<usize>) -> Result<usize> {
        let size = if self.json[key].is_null() {
            default
        } else {
            self.json[key].as_u64().map(|size| size as usize)
        };
        size.filter(|size| (1..1 << 28).contains(size))
            .ok_or_else(|| self.error(format!("`{key}` must be a whole number from 1 to 2^28")))
    }

    pub fn number(&self, key: &str, default: f64) -> Result<f64> {
        let number = if self.json[key].is_null() { Some(default) } else { self.json[key].as_f64() };
        number.ok_or_else(|| self.error(format!("`{key}` must be a number")))
    }

    /// Refuses a setting that would make the model compute something else.
    pub fn require(&self, key: &str, only: impl Into<Value>) -> Result<()> {
        let (found, only) = (&self.json[key], only.into());
        if found.is_null() || *found == only {
            Ok(())
        } else {
            Err(self.error(format!("`{key}` is {found}, and only {only} is supported")))
        }
    }
}
