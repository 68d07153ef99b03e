"""Writes pytorch.safetensors beside itself: each case's result and gradients, which PyTorch computes in float64."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

arrays: dict[str, torch.Tensor] = {}


def pattern(shape: list[int], number: int) -> torch.Tensor:
    """As in reference.rs. Every float holds these exactly."""
    place = torch.arange(math.prod(shape))
    return (((7 * place * place + (31 + 13 * number) * place + number) % 61 - 30).double() / 16).reshape(shape)


def case(name: str, shapes: list[list[int]], function: Callable[..., torch.Tensor]) -> None:
    inputs = [pattern(shape, number).requires_grad_() for number, shape in enumerate(shapes)]
    result = function(*inputs)
    gradients = torch.autograd.grad(result, inputs, pattern(list(result.shape), 9))
    for label, array in [("result", result), *enumerate(gradients)]:
        arrays[f"{name}.{label}"] = array.detach().float().contiguous()


def rotary(x: torch.Tensor, size: int, interleaved: bool) -> torch.Tensor:
    angles = torch.tensor([[5.0], [0.0], [17.0]]).double() * 100.0 ** (-torch.arange(0, size, 2).double() / size)
    first, second = (x[..., 0:size:2], x[..., 1:size:2]) if interleaved else x[..., :size].chunk(2, -1)
    turned = torch.complex(first, second) * torch.polar(torch.ones_like(angles), angles)
    pairs = torch.view_as_real(turned).flatten(-2) if interleaved else torch.cat([turned.real, turned.imag], -1)
    return torch.cat([pairs, x[..., size:]], -1)


def batch_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """Trains on one batch, and adds what the running statistics then make of it."""
    mean, variance = torch.zeros(3).double(), torch.ones(3).double()
    trained = F.batch_norm(x, mean, variance, weight, bias, True, 0.25, 1e-3)
    return trained + F.batch_norm(x, mean.clone(), variance.clone(), weight, bias, False, 0.25, 1e-3)


def packed_attention(x: torch.Tensor) -> torch.Tensor:
    q, k, v = x.unflatten(-1, (8, 8)).transpose(1, 2).split([4, 2, 2], 1)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2).flatten(2)


for name, activation in {
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.25),
    "elu": lambda x: F.elu(x, 1.5),
    "softplus": F.softplus,
    "mish": F.mish,
    "relu6": F.relu6,
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
}.items():
    case(name, [[61]], lambda x, activation=activation: activation(4 * x))  # type: ignore[misc]

case("linear", [[2, 3, 5], [7, 5], [7]], F.linear)
case("linear_of_single_rows", [[3, 1, 5], [7, 5]], F.linear)
case("embedding", [[5, 3]], lambda weight: F.embedding(torch.arange(300).reshape(2, 150) // 280 * 3, weight))
case("layer_norm", [[3, 2, 11], [11], [11]], lambda x, w, b: F.layer_norm(x, [11], w, b, 1e-3))
case("layer_norm_of_two_axes", [[3, 2, 5], [2, 5]], lambda x, w: F.layer_norm(x, [2, 5], w, None, 1e-3))
case("bare_layer_norm", [[13]], lambda x: F.layer_norm(x, [13], None, None, 1e-3))
case("rms_norm", [[3, 2, 11], [11]], lambda x, w: F.rms_norm(x, [11], w, 1e-3))
case("group_norm", [[2, 6, 3, 5], [6], [6]], lambda x, w, b: F.group_norm(x, 2, w, b, 1e-3))
case("batch_norm", [[2, 3, 3, 5], [3], [3]], batch_norm)
case("rotary", [[2, 2, 3, 8]], lambda x: rotary(x, 8, False))
case("interleaved_rotary", [[2, 2, 3, 7]], lambda x: rotary(x, 4, True))

case("conv2d", [[2, 3, 7, 6], [5, 3, 3, 2]], lambda x, w: F.conv2d(x, w, None, (2, 1), (1, 2), (1, 2)))
case("grouped_conv2d", [[1, 4, 8, 7], [6, 2, 3, 3]], lambda x, w: F.conv2d(x, w, None, 3, 2, 2, 2))
case("depthwise_conv2d", [[2, 3, 7, 9], [6, 1, 3, 3]], lambda x, w: F.conv2d(x, w, None, 2, 1, 1, 3))
case("pointwise_conv2d", [[2, 3, 4, 5], [5, 3, 1, 1]], lambda x, w: F.conv2d(x, w, None, 2))
case("same_conv2d", [[3, 4, 5], [2, 3, 2, 4]], lambda x, w: F.conv2d(x, w, padding="same"))
case("conv1d", [[2, 3, 11], [4, 3, 4]], lambda x, w: F.conv1d(x, w, None, 3, 2))
case("conv_transpose2d", [[2, 4, 3, 4], [4, 3, 3, 2]], lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1, 2, (1, 3)))
case("conv_transpose1d", [[2, 3, 5], [3, 2, 2]], lambda x, w: F.conv_transpose1d(x, w, None, 4, 0, 2))

case("max_pool2d", [[2, 4, 9, 8]], lambda x: F.max_pool2d(x.relu(), 3, 2, 1))
case("dilated_max_pool2d", [[3, 8, 9]], lambda x: F.max_pool2d(x, (2, 3), (3, 2), (1, 0), 2, True))
case("max_pool1d", [[2, 3, 11]], lambda x: F.max_pool1d(x, 3))
case("avg_pool2d", [[2, 3, 8, 7]], lambda x: F.avg_pool2d(x, 3, 2, 1, True))
case("avg_pool2d_without_padding", [[2, 3, 8, 7]], lambda x: F.avg_pool2d(x, (2, 3), 2, 1, True, False))
case("avg_pool1d", [[3, 11]], lambda x: F.avg_pool1d(x, 4, 3, 2))
case("adaptive_avg_pool2d", [[2, 3, 7, 3]], lambda x: F.adaptive_avg_pool2d(x, (3, 5)))
case("global_avg_pool2d", [[2, 3, 7, 3]], lambda x: F.adaptive_avg_pool2d(x, 1))
for name, options in {
    "nearest": {"mode": "nearest"},
    "nearest_exact": {"mode": "nearest-exact"},
    "bilinear": {"mode": "bilinear"},
    "aligned_bilinear": {"mode": "bilinear", "align_corners": True},
    "antialiased_bilinear": {"mode": "bilinear", "antialias": True},
    "bicubic": {"mode": "bicubic"},
    "aligned_bicubic": {"mode": "bicubic", "align_corners": True},
    "antialiased_bicubic": {"mode": "bicubic", "antialias": True},
}.items():
    case(name, [[1, 2, 11, 4]], lambda x, options=options: F.interpolate(x, (4, 9), **options))  # type: ignore[misc]

attend = F.scaled_dot_product_attention
heads = [[2, 2, 5, 8], [2, 2, 7, 8], [2, 2, 7, 6]]
queries, keys, lengths = torch.arange(5)[:, None], torch.arange(7), torch.tensor([7, 4]).reshape(2, 1, 1, 1)
ahead = keys - (queries + lengths - 5)
window = (keys < lengths) & (ahead >= -2) & (ahead <= 0)
case("attention", heads, lambda q, k, v: attend(q, k, v, scale=0.25))
case("packed_attention", [[2, 9, 64]], packed_attention)
case("windowed_attention", heads, lambda q, k, v: attend(q, k, v, window))
case("biased_attention", [*heads, [2, 1, 7]], lambda q, k, v, b: attend(q, k, v, b.masked_fill(~window, -math.inf)))

labels, weights = torch.tensor([2, -100, 0, 6, 2]), pattern([7], 3).abs()
case("cross_entropy", [[5, 7]], lambda x: F.cross_entropy(x, labels))
case("weighted_cross_entropy", [[5, 7]], lambda x: F.cross_entropy(x, labels, weights, label_smoothing=0.25))
case("each_cross_entropy", [[5, 7]], lambda x: F.cross_entropy(x, labels, reduction="none", label_smoothing=0.25))

trained = [pattern([3, 5], 0).requires_grad_(), pattern([5], 1).requires_grad_()]
optimiser = torch.optim.AdamW(
    [{"params": trained[:1]}, {"params": trained[1:], "weight_decay": 0}], 0.1, weight_decay=0.5
)
for step in range(3):
    for number, param in enumerate(trained):
        param.grad = pattern(list(param.shape), 2 * step + number) / 4**step
    torch.nn.utils.clip_grad_norm_(trained, 1.0)
    optimiser.step()
arrays["adamw"] = torch.cat([param.detach().flatten() for param in trained]).float()

save_file(arrays, Path(__file__).with_name("pytorch.safetensors"))
