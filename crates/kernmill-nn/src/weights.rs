//! Where layers get their weights: from a checkpoint by name, or at random.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::rc::Rc;

use kernmill::Result;
use kernmill::prelude::*;

/// The source of a network's weights, or of one part of it. One constructor then serves both for loading a model and for starting a new one.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill_nn::{Linear, Weights};
///
/// let weights = Weights::random(&Device::best()?, RandomKey::new(0));     // or `Weights::open(&device, path)?`
/// let head = Linear::<f32>::new(&weights.under("head"), 8, 3)?;           // `head.weight` and `head.bias`
/// assert_eq!(head.weight.shape(), [3, 8]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
pub struct Weights {
    device: Device,
    /// It is empty, or ends in a dot.
    prefix: String,
    source: Rc<Source>,
}

enum Source {
    Random {
        key: RandomKey,
        drawn: Cell<u64>,
    },
    #[cfg(all(feature = "files", not(target_family = "wasm")))]
    Checkpoint(Box<checkpoint::Checkpoint>),
}

/// How a weight starts, when it is not loaded.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// Every element is this.
    Constant(f64),
    /// Uniform, from the negative of this to this.
    Uniform(f64),
    /// Normal, with this standard deviation.
    Normal(f64),
}

#[cfg_attr(
    any(not(feature = "files"), target_family = "wasm"),
    expect(unused_variables, reason = "only files have names")
)]
impl Weights {
    /// New weights, which each layer draws in turn, as PyTorch's does. They are the same on every device, to within rounding.
    pub fn random(device: &Device, key: RandomKey) -> Self {
        Self {
            device: device.clone(),
            prefix: String::new(),
            source: Rc::new(Source::Random { key, drawn: Cell::new(0) }),
        }
    }

    /// The device that the weights go to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Those whose names start with `name` and a dot.
    #[must_use]
    pub fn under(&self, name: impl Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    /// Whether they are a checkpoint that has this name.
    pub fn has(&self, name: &str) -> bool {
        match &*self.source {
            Source::Random { .. } => false,
            #[cfg(all(feature = "files", not(target_family = "wasm")))]
            Source::Checkpoint(checkpoint) => checkpoint.has(&format!("{}{name}", self.prefix)),
        }
    }

    /// The array of this name, converted to `T`.
    ///
    /// # Errors
    /// If the checkpoint lacks it, or has it in another shape. The error gives its whole name.
    #[track_caller]
    pub fn get<T: Float>(&self, name: &str, shape: impl AsRef<[usize]>, init: Init) -> Result<Array<T>> {
        let (device, shape) = (&self.device, shape.as_ref());
        let array = match &*self.source {
            Source::Random { key, drawn } => {
                let key = key.fold(drawn.replace(drawn.get() + 1));
                match init {
                    Init::Constant(value) => Array::full(device, shape, value.cast()),
                    Init::Uniform(bound) => {
                        ((Array::<f32>::uniform(device, shape, key) * 2.0 - 1.0) * bound as f32).cast()
                    }
                    Init::Normal(deviation) => {
                        (Array::<f32>::normal(device, shape, key) * deviation as f32).cast()
                    }
                }
            }
            #[cfg(all(feature = "files", not(target_family = "wasm")))]
            Source::Checkpoint(checkpoint) => {
                checkpoint.load(device, &format!("{}{name}", self.prefix), shape)?
            }
        };
        eval(&array).map(|()| array)
    }

    /// Whether the checkpoint has a weight of this name, and that is not a copy of `tied`.
    pub(crate) fn has_untied<T: Float>(&self, name: &str, tied: &Array<T>) -> Result<bool> {
        if !self.has(name) {
            return Ok(false);
        }
        let own = self.get::<T>(name, tied.shape(), Init::Constant(0.0))?;
        pollster::block_on(own.not_equal(tied).any().item_async())
    }

    /// It is an error if the checkpoint has this weight, which a layer is being made without.
    pub(crate) fn refuse(&self, name: &str) -> Result<()> {
        if self.has(name) {
            let message =
                format!("the checkpoint has `{}{name}`, for which the layer has no place", self.prefix);
            return Err(kernmill::Error::new(kernmill::ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Weights under `{}` on {}", self.prefix, self.device.name())
    }
}

#[cfg(all(feature = "files", not(target_family = "wasm")))]
mod checkpoint {
    use std::cell::RefCell;
    use std::collections::HashSet;
    use std::path::{Path, PathBuf};

    use kernmill::array::Archive;
    use kernmill::{Error, ErrorKind};

    use super::*;

    /// What Hugging Face calls a model's weights, with those that load first. The last gets an error that says how to convert it.
    const FILES: [&str; 3] = ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"];

    pub struct Checkpoint {
        path: PathBuf,
        archive: RefCell<Archive>,
        names: HashSet<String>,
    }

    impl Weights {
        /// Those of a safetensors or npz file, of a sharded model's index, or of a folder that has one of Hugging Face's.
        #[track_caller]
        pub fn open(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
            let path = path.as_ref();
            let within = FILES.map(|name| path.join(name));
            let file = if path.is_dir() {
                within.iter().find(|file| file.exists()).unwrap_or(&within[0])
            } else {
                path
            };
            let archive = Archive::open(file)?;
            let checkpoint = Checkpoint {
                path: file.into(),
                names: archive.names().into_iter().collect(),
                archive: RefCell::new(archive),
            };
            Ok(Self {
                device: device.clone(),
                prefix: String::new(),
                source: Rc::new(Source::Checkpoint(Box::new(checkpoint))),
            })
        }
    }

    impl Checkpoint {
        pub fn has(&self, name: &str) -> bool {
            self.names.contains(name)
        }

        #[track_caller]
        pub fn load<T: Float>(&self, device: &Device, name: &str, shape: &[usize]) -> Result<Array<T>> {
            let archive = &mut *self.archive.borrow_mut();
            let stored = archive.element_type(name)?;
            let refuse = |rule: String| {
                Err(Error::new(
                    ErrorKind::InvalidArgument,
                    format!("{}: `{name}`: {rule}", self.path.display()),
                ))
            };
            // The device converts, which is quicker than the host.
            let array: Array<T> = match &*stored {
                "f16" => archive.load::<f16>(device, name)?.cast(),
                "bf16" => archive.load::<bf16>(device, name)?.cast(),
                "f32" => archive.load::<f32>(device, name)?.cast(),
                "f64" => archive.load_converting(device, name)?,
                _ => {
                    return refuse(format!(
                        "it is of `{stored}`, and a quantised weight means nothing without its scale"
                    ));
                }
            };
            if array.shape() == shape {
                Ok(array)
            } else {
                refuse(format!("its shape is {:?}, and must be {shape:?}", array.shape()))
            }
        }
    }
}
