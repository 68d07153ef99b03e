//! ResNet.

use kernmill::Result;
use kernmill::prelude::*;

use crate::{BatchNorm, Conv, Conv2d, Linear, Pool, Real, Weights, adaptive_avg_pool2d, max_pool2d};

/// The sizes of a [`ResNet`]. The default is ResNet-50's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResNetConfig {
    /// How many blocks each of the four stages has.
    pub blocks: [usize; 4],
    /// Whether a block has three convolutions, with a narrow one in the middle, or two.
    pub has_bottlenecks: bool,
    /// The channels of the first convolution.
    pub width: usize,
    /// How many classes there are.
    pub classes: usize,
}

impl Default for ResNetConfig {
    fn default() -> Self {
        Self { blocks: [3, 4, 6, 3], has_bottlenecks: true, width: 64, classes: 1000 }
    }
}

/// A residual network, by He and others, as torchvision and timm have it.
#[derive(Clone, Debug, Params)]
pub struct ResNet<T: Real> {
    stem: NormalisedConv<T>,
    blocks: Vec<ResidualBlock<T>>,
    head: Linear<T>,
}

#[derive(Clone, Debug, Params)]
struct NormalisedConv<T: Real> {
    conv: Conv2d<T>,
    norm: BatchNorm<T>,
}

#[derive(Clone, Debug, Params)]
struct ResidualBlock<T: Real> {
    path: Vec<NormalisedConv<T>>,
    shortcut: Option<NormalisedConv<T>>,
}

/// A square convolution that keeps the size, but for its stride.
#[derive(Clone, Copy)]
struct ConvShape {
    inputs: usize,
    outputs: usize,
    size: usize,
    stride: usize,
}

impl<T: Real> NormalisedConv<T> {
    fn new(
        conv: &Weights,
        norm: &Weights,
        ConvShape { inputs, outputs, size, stride }: ConvShape,
    ) -> Result<Self> {
        let conv = Conv2d::without_bias(
            conv,
            inputs,
            outputs,
            size,
            Conv::default().stride(stride).padding(size / 2),
        )?;
        Ok(Self { conv, norm: BatchNorm::new(norm, outputs, 1e-5)? })
    }

    fn forward(&mut self, x: &Array<T>, is_training: bool) -> Array<T> {
        let y = self.conv.forward(x);
        if is_training { self.norm.train(&y) } else { self.norm.forward(&y) }
    }
}

impl<T: Real> ResidualBlock<T> {
    /// `whole` is the shape of its shortcut.
    fn new(weights: &Weights, whole: ConvShape, has_bottleneck: bool) -> Result<Self> {
        let ConvShape { inputs, outputs, stride, .. } = whole;
        let shape = |inputs, outputs, size, stride| ConvShape { inputs, outputs, size, stride };
        let narrow = outputs / 4;
        let shapes: &[_] = match has_bottleneck {
            true => {
                &[shape(inputs, narrow, 1, 1), shape(narrow, narrow, 3, stride), shape(narrow, outputs, 1, 1)]
            }
            false => &[shape(inputs, outputs, 3, stride), shape(outputs, outputs, 3, 1)],
        };
        let step = |(number, &shape)| {
            NormalisedConv::new(
                &weights.under(format!("conv{number}")),
                &weights.under(format!("bn{number}")),
                shape,
            )
        };
        let shortcut =
            || NormalisedConv::new(&weights.under("downsample.0"), &weights.under("downsample.1"), whole);
        Ok(Self {
            path: (1..).zip(shapes).map(step).collect::<Result<_>>()?,
            shortcut: (inputs != outputs || stride > 1).then(shortcut).transpose()?,
        })
    }

    fn forward(&mut self, x: &Array<T>, is_training: bool) -> Array<T> {
        let shortcut =
            self.shortcut.as_mut().map_or_else(|| x.clone(), |shortcut| shortcut.forward(x, is_training));
        let mut y = x.clone();
        for (number, step) in self.path.iter_mut().enumerate() {
            y = step.forward(&if number == 0 { y } else { y.relu() }, is_training);
        }
        (y + shortcut).relu()
    }
}

impl<T: Real> ResNet<T> {
    /// Takes the weights by torchvision's names, which timm has too.
    pub fn new(weights: &Weights, config: ResNetConfig) -> Result<Self> {
        let mut inputs = config.width;
        let stem = NormalisedConv::new(
            &weights.under("conv1"),
            &weights.under("bn1"),
            ConvShape { inputs: 3, outputs: inputs, size: 7, stride: 2 },
        )?;
        let mut blocks = vec![];
        for (stage, count) in config.blocks.into_iter().enumerate() {
            let outputs = (config.width << stage) * if config.has_bottlenecks { 4 } else { 1 };
            for number in 0..count {
                let whole = ConvShape {
                    inputs,
                    outputs,
                    size: 1,
                    stride: if stage > 0 && number == 0 { 2 } else { 1 },
                };
                blocks.push(ResidualBlock::new(
                    &weights.under(format!("layer{}.{number}", stage + 1)),
                    whole,
                    config.has_bottlenecks,
                )?);
                inputs = outputs;
            }
        }
        Ok(Self { stem, blocks, head: Linear::new(&weights.under("fc"), inputs, config.classes)? })
    }

    /// From a folder with timm's `config.json` and the weights, for the architectures from `resnet18` to `resnet152`.
    #[cfg(all(feature = "files", not(target_family = "wasm")))]
    pub fn load(device: &Device, folder: impl AsRef<std::path::Path>) -> Result<Self> {
        let file = super::config::ConfigFile::open(folder.as_ref(), "timm_wrapper")?;
        let (blocks, has_bottlenecks) = match file.json["architecture"].as_str() {
            Some("resnet18") => ([2; 4], false),
            Some("resnet34") => ([3, 4, 6, 3], false),
            Some("resnet50") => ([3, 4, 6, 3], true),
            Some("resnet101") => ([3, 4, 23, 3], true),
            Some("resnet152") => ([3, 8, 36, 3], true),
            _ => {
                return Err(file.error(format!(
                    "`architecture` is {}, and must be a plain ResNet",
                    file.json["architecture"]
                )));
            }
        };
        let config = ResNetConfig {
            blocks,
            has_bottlenecks,
            classes: file.size("num_classes", Some(1000))?,
            ..ResNetConfig::default()
        };
        Self::new(&Weights::open(device, folder)?, config)
    }

    /// Takes `[batch, 3, height, width]` to `[batch, classes]`, by the running statistics.
    pub fn forward(&self, images: &Array<T>) -> Array<T> {
        self.clone().logits(images, false)
    }

    /// The same by the batch's own statistics, toward which it moves the running ones.
    pub fn train(&mut self, images: &Array<T>) -> Array<T> {
        self.logits(images, true)
    }

    fn logits(&mut self, images: &Array<T>, is_training: bool) -> Array<T> {
        let x = max_pool2d(&self.stem.forward(images, is_training).relu(), Pool::new(3).stride(2).padding(1));
        let x = self.blocks.iter_mut().fold(x, |x, block| block.forward(&x, is_training));
        self.head.forward(&adaptive_avg_pool2d(&x, 1).squeeze_axis([-2, -1]))
    }
}
