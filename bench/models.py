"""The peers of kernmill-nn's example `bench`, under the same names: PyTorch on a GPU, onnxruntime and NumPy on the CPU.

`python3 bench/models.py [NAME..]` runs those named, or all that suit a GPU.
"""

import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

WIDTH, HEADS, LAYERS = 768, 12, 12
# The shapes of a GPT-2 block's matrices.
MATRICES = [(3 * WIDTH, WIDTH), (WIDTH, WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)]
CPU_NAMES = ["minilm-f32", "gpt2-decode-f32"]
NAMES = sys.argv[1:] or ["gpt2-train", "encoder", "resnet", "resnet-train", "conv", "gpt2-decode"]
torch: Any = None if set(NAMES) <= set(CPU_NAMES) else importlib.import_module("torch")


def measure(name: str, work: Callable[[], object], turns: int) -> None:
    """Prints the median of five samples, by the host's clock up to the end of the work."""
    samples: list[float] = []
    for count in [1] + 6 * [turns]:
        if torch and len(samples) == 2:
            torch.cuda.reset_peak_memory_stats()
        began = time.perf_counter()
        for _ in range(count):
            work()
        if torch:
            torch.cuda.synchronize()
        samples.append((time.perf_counter() - began) / count)
    memory = f"  peak {torch.cuda.max_memory_allocated() >> 20} MiB" if torch else ""
    print(f"{name:40}{statistics.median(samples[2:]) * 1e3:9.3f} ms  first {samples[0]:5.1f} s{memory}", flush=True)


def as_graph(work: Callable[[], object]) -> Any:
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def gpt2_layers() -> Any:
    """For each block, its two norms and its four linear layers."""
    nn = torch.nn
    linear = [partial(nn.Linear, inputs, outputs) for outputs, inputs in MATRICES]
    makers = 2 * [partial(nn.LayerNorm, WIDTH)] + linear
    return nn.ModuleList(nn.ModuleList(make() for make in makers) for _ in range(LAYERS))


def through_blocks(layers: Any, x: Any, attend: Callable[[int, Any, Any, Any], Any]) -> Any:
    for number, (first_norm, second_norm, qkv, merge, widen, narrow) in enumerate(layers):
        heads = qkv(first_norm(x)).view(*x.shape[:2], 3 * HEADS, -1).transpose(1, 2).chunk(3, 1)
        x = x + merge(attend(number, *heads).transpose(1, 2).reshape(x.shape))
        x = x + narrow(torch.nn.functional.gelu(widen(second_norm(x)), approximate="tanh"))
    return x


def attention(_: int, q: Any, k: Any, v: Any, **options: Any) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)


def measure_steps(name: str, model: Any, loss: Callable[[], Any]) -> None:
    adam = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            value = loss()
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        adam.zero_grad()

    measure(name, step, 5)


def train_gpt2() -> None:
    nn = torch.nn
    model = nn.ModuleList([nn.Embedding(50304, WIDTH), nn.Embedding(1024, WIDTH), gpt2_layers(), nn.LayerNorm(WIDTH)])
    tokens, positions, layers, norm = model
    nn.init.normal_(tokens.weight, std=0.02)
    text, labels = torch.randint(50257, (2, 16, 1024))

    def loss() -> Any:
        hidden = through_blocks(layers, tokens(text) + positions.weight, partial(attention, is_causal=True))
        return nn.functional.cross_entropy(norm(hidden).view(-1, WIDTH) @ tokens.weight.T, labels.view(-1))

    measure_steps("gpt2-train, compiled", model, torch.compile(loss))


def encode() -> None:
    layers, x = gpt2_layers().bfloat16().requires_grad_(False), torch.randn(32, 128, WIDTH).bfloat16()
    compiled = torch.compile(through_blocks)
    measure("encoder, compiled, as a graph", as_graph(lambda: compiled(layers, x, attention)), 20)


def channels_last(*shape: int) -> Any:
    return torch.randn(shape).to(torch.bfloat16, memory_format=torch.channels_last)


def resnet50() -> Any:
    return importlib.import_module("torchvision").models.resnet50().to(memory_format=torch.channels_last)


def classify() -> None:
    model = torch.compile(resnet50().bfloat16().eval().requires_grad_(False))
    measure("resnet, compiled", partial(model, channels_last(128, 3, 224, 224)), 20)


def train_resnet() -> None:
    model, images, labels = resnet50(), channels_last(128, 3, 224, 224), torch.randint(1000, (128,))
    measure_steps("resnet-train, eager", model, lambda: torch.nn.functional.cross_entropy(model(images), labels))


def convolve() -> None:
    for channels, side, groups in [(64, 56, 1), (256, 14, 1), (128, 56, 128)]:
        x, weight = channels_last(128, channels, side, side), channels_last(channels, channels // groups, 3, 3)
        work = partial(torch.nn.functional.conv2d, x, weight, padding=1, groups=groups)
        measure(f"conv 128x{channels}x{side}x{side}, {groups} groups", work, 20)


def decode_gpt2() -> None:
    """One token, with 1,000 in the cache."""
    nn = torch.nn
    model = nn.ModuleList([nn.Embedding(50257, WIDTH), nn.Embedding(1024, WIDTH), gpt2_layers(), nn.LayerNorm(WIDTH)])
    tokens, positions, layers, norm = model.bfloat16().requires_grad_(False)
    cache = torch.randn(LAYERS, 2, 1, HEADS, 1000, WIDTH // HEADS).bfloat16()
    token, position = torch.tensor([[7]]), torch.tensor([999])

    def attend(layer: int, q: Any, k: Any, v: Any) -> Any:
        keys, values = cache[layer]
        return attention(layer, q, keys.index_copy_(2, position, k), values.index_copy_(2, position, v))

    def step() -> None:
        hidden = through_blocks(layers, tokens(token) + positions(position), attend)
        token.copy_((norm(hidden) @ tokens.weight.T).argmax(-1))

    measure("gpt2-decode, as a graph", as_graph(step), 10)


def embed_on_the_cpu() -> None:
    np, runtime = importlib.import_module("numpy"), importlib.import_module("onnxruntime")
    path = importlib.import_module("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    text = np.random.default_rng(0).integers(30522, size=(32, 128))
    inputs = {"input_ids": text, "attention_mask": np.ones_like(text), "token_type_ids": np.zeros_like(text)}
    measure("minilm-f32, onnxruntime", partial(runtime.InferenceSession(path, options).run, None, inputs), 5)


def decode_on_the_cpu() -> None:
    """One token, with 70 in the cache."""
    np = importlib.import_module("numpy")
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    tokens, cache = 0.02 * normal((50257, WIDTH)), normal((LAYERS, 2, HEADS, 70, WIDTH // HEADS))
    layers = [[(0.02 * normal(shape), normal(shape[0])) for shape in MATRICES] for _ in range(LAYERS)]
    scale, shift = normal((2, WIDTH))

    def norm(x: Any) -> Any:
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * scale + shift

    def step() -> Any:
        x = tokens[7]
        for (qkv, merge, widen, narrow), past in zip(layers, cache, strict=True):
            heads = (qkv[0] @ norm(x) + qkv[1]).reshape(3, HEADS, -1)
            past[:, :, -1] = heads[1:]
            scores = (past[0] @ heads[0][..., None]).swapaxes(1, 2) / 8
            shares = np.exp(scores - scores.max(-1, keepdims=True))
            x = x + merge[0] @ (shares / shares.sum(-1, keepdims=True) @ past[1]).ravel() + merge[1]
            wide = widen[0] @ norm(x) + widen[1]
            x = (
                x
                + narrow[0] @ (0.5 * wide * (1 + np.tanh(0.79788 * (wide + 0.044715 * wide * wide * wide))))
                + narrow[1]
            )
        return (tokens @ norm(x)).argmax()

    measure("gpt2-decode-f32, NumPy", step, 10)


PEERS = {
    "gpt2-train": train_gpt2,
    "encoder": encode,
    "resnet": classify,
    "resnet-train": train_resnet,
    "conv": convolve,
    "gpt2-decode": decode_gpt2,
    "minilm-f32": embed_on_the_cpu,
    "gpt2-decode-f32": decode_on_the_cpu,
}

if __name__ == "__main__":
    if torch:
        torch.set_default_device("cuda")
        torch.backends.cudnn.benchmark = True
    for name in NAMES:
        PEERS[name]()
