//! A model in several safetensors files, as Hugging Face writes it. Its index file is JSON, whose
//! `weight_map` gives each array's *shard*.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use super::format::{self, Format, UTF8_MARK};
use super::stored::StoredArray;
use super::tensors::{LONGEST_INDEX, Tensors};
use super::{FileError, malformed};
use crate::ErrorKind;

pub struct Shards {
    /// In the order of their names.
    shards: Vec<Shard>,
    /// The number of each array's shard.
    places: HashMap<String, usize>,
}

/// It is opened again for each array, since a model can have more shards than a process can have open files.
struct Shard {
    name: PathBuf,
    path: PathBuf,
    version: Version,
    tensors: Tensors,
}

/// What shows that a file has been written again.
#[derive(PartialEq)]
struct Version {
    len: u64,
    modified: Option<SystemTime>,
}

impl Shards {
    /// Reads the index file, which is at `path`, and the index of each shard, and checks that they agree.
    pub fn open(file: &mut File, path: &Path) -> Result<Self, FileError> {
        // No link is resolved. In Hugging Face's cache each file links to a blob, and only the links have
        // their names.
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut model = Self { shards: vec![], places: HashMap::new() };
        for (number, (name, arrays)) in weight_map(file)?.into_iter().enumerate() {
            let shard = Shard::open(&folder, &name).map_err(|error| in_shard(&name, error))?;
            if let Some(absent) = arrays.iter().find(|array| !shard.tensors.has(array)) {
                return Err(malformed(format!(
                    "it puts `{absent}` in the shard `{}`, which has no such array: take the index file \
                     and all the shards from one version of the model",
                    name.display()
                )));
            }
            model.shards.push(shard);
            model.places.extend(arrays.into_iter().map(|array| (array, number)));
        }
        model.add_unlisted_arrays()?;
        Ok(model)
    }

    /// An array that the index file leaves out is still part of the model, and may be another's scale.
    fn add_unlisted_arrays(&mut self) -> Result<(), FileError> {
        let mut unlisted = HashMap::new();
        for (number, shard) in self.shards.iter().enumerate() {
            for array in shard.tensors.names().into_iter().filter(|array| !self.places.contains_key(array)) {
                if let Some(other) = unlisted.insert(array.clone(), number) {
                    return Err(malformed(format!(
                        "it does not say whether `{array}` is the one in `{}` or in `{}`: \
                         add that to its `weight_map`",
                        self.shards[other].name.display(),
                        shard.name.display()
                    )));
                }
            }
        }
        self.places.extend(unlisted);
        Ok(())
    }

    pub fn names(&self) -> Vec<String> {
        let own = |(number, shard): (usize, &Shard)| {
            shard.tensors.names().into_iter().filter(move |name| self.places[name] == number)
        };
        self.shards.iter().enumerate().flat_map(own).collect()
    }

    pub fn array(&self, name: &str) -> Result<Option<StoredArray<'static>>, FileError> {
        let Some(shard) = self.shard_of(name) else { return Ok(None) };
        let file = shard.reopen().map_err(|error| in_shard(&shard.name, error))?;
        shard.tensors.array(file, name)
    }

    fn shard_of(&self, name: &str) -> Option<&Shard> {
        Some(&self.shards[*self.places.get(name)?])
    }
}

impl Shard {
    fn open(folder: &Path, name: &Path) -> Result<Self, FileError> {
        let path = folder.join(name);
        if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            let advice = "it is missing: download it too, into the index file's folder";
            return Err(FileError::new(ErrorKind::Io, advice.into()));
        }
        let mut file = format::open(&path)?;
        match Format::of(&mut file, &path)? {
            Format::Safetensors => {}
            other => {
                if other == Format::Zip {
                    // This tells a PyTorch checkpoint from an npz file.
                    format::npz(file)?;
                }
                return Err(malformed("it is not a safetensors file"));
            }
        }
        Ok(Self { name: name.into(), path, version: Version::of(&file)?, tensors: Tensors::read(&mut file)? })
    }

    fn reopen(&self) -> Result<File, FileError> {
        let file = format::open(&self.path)?;
        if Version::of(&file)? != self.version {
            let advice = "it has changed since the model was opened: open the model again";
            return Err(FileError::new(ErrorKind::Io, advice.into()));
        }
        Ok(file)
    }
}

impl Version {
    fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|about| Self { len: about.len(), modified: about.modified().ok() })
    }
}

fn in_shard(name: &Path, error: FileError) -> FileError {
    error.within(format_args!("its shard `{}`", name.display()))
}

/// The arrays that an index file puts in each shard.
fn weight_map(file: &mut File) -> Result<BTreeMap<PathBuf, Vec<String>>, FileError> {
    let len = file.metadata()?.len();
    if len > LONGEST_INDEX {
        return Err(malformed(format!(
            "it is JSON of {len} bytes, and an index file may have {LONGEST_INDEX}"
        )));
    }
    file.rewind()?;
    let text = io::read_to_string(file)
        .map_err(|error| FileError::from(error).within("it starts as JSON, which must be UTF-8"))?;
    let mut json: Value = serde_json::from_str(text.trim_start_matches(UTF8_MARK))
        .map_err(|error| malformed(format!("its JSON is damaged or cut short: {error}")))?;
    let Some(Value::Object(weight_map)) = json.get_mut("weight_map").map(Value::take) else {
        return Err(malformed(
            "it is JSON with no `weight_map` of arrays and their shards: open a model by its \
             `model.safetensors`, or its `model.safetensors.index.json`",
        ));
    };
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (array, shard) in weight_map {
        let name = shard.as_str().and_then(within_folder).ok_or_else(|| {
            malformed(format!(
                "it puts `{array}` in {:.200}, and a shard must be a file within the index file's folder",
                shard.to_string()
            ))
        })?;
        shards.entry(name).or_default().push(array);
    }
    Ok(shards)
}

/// `None` if the path could lead out of a folder. Index files are downloaded, and must not choose what else
/// is read.
fn within_folder(path: &str) -> Option<PathBuf> {
    let parts = Path::new(path).components().filter(|&part| part != Component::CurDir);
    let plain: Option<PathBuf> =
        parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect();
    plain.filter(|path| path.file_name().is_some())
}
