//! What a file is, by its contents. One that is often taken for a file of arrays gets a message that says
//! what it is.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::tensors::LONGEST_INDEX;
use super::{FileError, malformed, npy};
use crate::ErrorKind;

/// Windows's editors put this before a text.
pub const UTF8_MARK: &str = "\u{feff}";

const PYTORCH: &str = "it is a PyTorch checkpoint, a pickle, which is never loaded since it can run any \
    code. Take the model's safetensors file if it has one, or convert this one in Python: \
    `safetensors.torch.save_file({name: x.contiguous().clone() for name, x in \
    torch.load(PATH, 'cpu', weights_only=True).items()}, 'model.safetensors')`";
const PICKLE: &str = "it is a Python pickle, which is never loaded since it can run any code: load it in \
    Python, and write its arrays with `numpy.savez`";
/// The number that PyTorch pickled first, before its checkpoints became zip files.
const PYTORCH_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// How other files start, and what to say of each.
const SIGNATURES: [(&[&[u8]], &str); 6] = [
    (
        &[b"version https://git-lfs"],
        "it is a Git LFS pointer, which stands in for a file that was not downloaded: run `git lfs pull`",
    ),
    (&[b"GGUF"], "it is a GGUF model, which cannot be loaded: take the model's safetensors file"),
    (
        &[b"\x89HDF\r\n\x1a\n"],
        "it is an HDF5 file, as Keras writes: read it with `h5py`, and write its arrays with `numpy.savez`",
    ),
    (
        &[b"MATLAB "],
        "it is a MATLAB file: read it with `scipy.io.loadmat`, and write its arrays with `numpy.savez`",
    ),
    (
        &[b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", b"BZh", b"7z\xbc\xaf"],
        "it is compressed as a whole, by gzip or the like: unpack it first",
    ),
    (&[b"\xff\xfe{\0", b"\xfe\xff\0{"], "it is JSON in UTF-16: save it as UTF-8"),
];

/// Formats that have no signature, by the ending of their files' names.
const ENDINGS: [(&str, &str); 3] = [("onnx", "an ONNX"), ("msgpack", "a Flax"), ("pb", "a TensorFlow")];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Zip,
    Safetensors,
    Json,
}

/// Opens a plain file. Opening a pipe could wait for ever.
pub fn open(path: &Path) -> Result<File, FileError> {
    let reason = match (path.metadata(), path.read_link()) {
        (Ok(about), _) if about.is_file() => return Ok(File::open(path)?),
        (Ok(_), _) => {
            let models = ["model.safetensors.index.json", "model.safetensors"];
            match models.into_iter().find(|name| path.join(name).exists()) {
                Some(name) => format!("it is a model's folder, and not a plain file: open its `{name}`"),
                None => "it is not a plain file".into(),
            }
        }
        (Err(error), Ok(target)) => format!("it is a link to `{}`: {error}", target.display()),
        (Err(error), Err(_)) => return Err(error.into()),
    };
    Err(FileError::new(ErrorKind::Io, reason))
}

impl Format {
    /// `file` has just been opened from `path`.
    pub fn of(file: &mut File, path: &Path) -> Result<Self, FileError> {
        let mut start = vec![];
        file.take(512).read_to_end(&mut start)?;
        let text = String::from_utf8_lossy(&start);
        let text = text.trim_start_matches(UTF8_MARK).trim_start();
        // safetensors has no signature, and its first bytes are a length that may look like any other's.
        let index_len = start.split_first_chunk().filter(|(_, rest)| rest.starts_with(b"{"));
        match index_len.map(|(&len, _)| u64::from_le_bytes(len)) {
            _ if start.starts_with(npy::MAGIC) => Ok(Self::Npy),
            Some(..=LONGEST_INDEX) => Ok(Self::Safetensors),
            _ if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") => Ok(Self::Zip),
            _ if text.starts_with('{') && !start.contains(&0) => Ok(Self::Json),
            index_len => match foreign(&start, text, path) {
                Some(what) => Err(malformed(what)),
                // Its reader says how it is damaged.
                None if index_len.is_some() => Ok(Self::Safetensors),
                None => Err(malformed("it is not an npy, npz or safetensors file, or it is cut short")),
            },
        }
    }
}

/// What a file of some other format is. `text` is its `start`, as text.
fn foreign(start: &[u8], text: &str, path: &Path) -> Option<String> {
    if let Some((_, what)) =
        SIGNATURES.iter().find(|(signs, _)| signs.iter().any(|sign| start.starts_with(sign)))
    {
        return Some(what.to_string());
    }
    let is_text =
        !text.is_empty() && start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let by_ending = ENDINGS.iter().find(|(ending, _)| path.extension().is_some_and(|own| own == *ending));
    Some(match start {
        [] => "it is empty, and so not an npy, npz or safetensors file".into(),
        [0x80, 2..=5, ..] if start.windows(PYTORCH_MAGIC.len()).any(|own| own == PYTORCH_MAGIC) => {
            PYTORCH.into()
        }
        [0x80, 2..=5, ..] => PICKLE.into(),
        _ if start.get(257..262) == Some(b"ustar") => "it is a tar archive: unpack it first".into(),
        _ if ["<!doctype html", "<html"].iter().any(|tag| text.to_ascii_lowercase().starts_with(tag)) => {
            "it is a web page: download the file itself, and not the page that shows it".into()
        }
        // A download that is refused often leaves the server's reason.
        _ if is_text => format!(
            "it is not an npy, npz or safetensors file, but text that starts with `{:.80}`",
            text.lines().next()?
        ),
        _ => format!(
            "by its name it is {} model, which cannot be loaded: take its safetensors file",
            by_ending?.1
        ),
    })
}

/// Opens a zip file, if that is one of arrays.
pub fn npz(file: File) -> Result<ZipArchive<BufReader<File>>, FileError> {
    let zip = ZipArchive::new(BufReader::new(file))?;
    let has = |ending: &str| zip.file_names().flatten().any(|name| name.ends_with(ending));
    if zip.is_empty() || has(".npy") {
        return Ok(zip);
    }
    Err(malformed(if has("/constants.pkl") {
        "it is a TorchScript model, which PyTorch alone can load. Convert it in Python: \
         `safetensors.torch.save_model(torch.jit.load(PATH, 'cpu'), 'model.safetensors')`"
    } else if has("/data.pkl") {
        PYTORCH
    } else if has(".weights.h5") {
        "it is a Keras model: load it in Python, and write its `get_weights()` with `numpy.savez`"
    } else {
        "it is a zip file with no npy arrays in it: unpack it first"
    }))
}
