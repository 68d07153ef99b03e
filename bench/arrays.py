"""The peers of `kernmill bench arrays gemm`: `torch` on the GPU, or `numpy` on the CPU."""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[], object]


def median_seconds(sample: Callable[[], float]) -> float:
    """Warms up for 150 ms, and then measures for three times as long."""
    samples: list[float] = []
    for seconds in (0.15, 0.45):
        samples, end = [], time.perf_counter() + seconds
        while not samples or time.perf_counter() < end:
            samples.append(sample())
    return statistics.median(samples)


def on_host(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def on_device(work: Work) -> float:
    torch = importlib.import_module("torch")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(5):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 5e3


def chain(library: Any, a: Any, b: Any) -> Any:
    return library.tanh(a * b + 1) * library.exp(-a * a) + 0.5 * b


def report(works: dict[str, tuple[int, Work]], count: int, timer: Callable[[Work], float]) -> None:
    for name, (moved, work) in works.items():
        work()
        seconds = median_seconds(lambda work=work: timer(work))  # type: ignore[misc]
        print(f"{name:28}{seconds * 1e6:12.1f} us{moved * count / seconds / 1e9:10.1f} GB/s")


def sums(x: Any, side: int) -> dict[str, tuple[int, Work]]:
    matrix = x.reshape(side, side)
    return {"sum": (4, x.sum), "sum-axis-0": (4, lambda: matrix.sum(0)), "sum-axis-1": (4, lambda: matrix.sum(1))}


def with_numpy(side: int = 4096) -> None:
    numpy = importlib.import_module("numpy")
    a, b = 2 * numpy.random.default_rng(0).random((2, side * side), "float32") - 1
    report({"chain": (12, lambda: chain(numpy, a, b)), **sums(a, side)}, side * side, on_host)
    left, right = (x[: 2048 * 2048].reshape(2048, 2048) for x in (a, b))
    seconds = median_seconds(lambda: on_host(lambda: left @ right))
    print(f"{'gemm, 2048':28}{seconds * 1e6:12.1f} us{2 * 2048**3 / seconds / 1e9:10.1f} GFLOP/s")
    matrix, vector = a.reshape(side, side), b[:side]
    products: dict[str, tuple[int, Work]] = {
        "gemm-matrix-vector": (4, lambda: matrix @ vector),
        "gemm-vector-matrix": (4, lambda: vector @ matrix),
    }
    report(products, side * side, on_host)


def with_torch(side: int = 16384) -> None:
    torch = importlib.import_module("torch")
    a, b, out = (2 * torch.rand(side * side, device="cuda") - 1 for _ in range(3))
    matrix, rows, fused = a.view(side, side), a.view(-1, 4096), torch.compile(lambda a, b: chain(torch, a, b))

    works: dict[str, tuple[int, Work]] = {
        "chain, by torch.compile": (12, lambda: fused(a, b)),
        **sums(a, side),
        "transpose": (8, lambda: out.view(side, side).copy_(matrix.t())),
        "softmax": (8, lambda: rows.softmax(1)),
        "layer-norm": (8, lambda: torch.nn.functional.layer_norm(rows, (4096,))),
        "normal": (4, out.normal_),
    }
    report(works, side * side, on_device)

    small = torch.zeros(256, device="cuda")

    def repeat(add: Work) -> None:
        for _ in range(20000):
            add()
        torch.cuda.synchronize()

    adds: dict[str, Work] = {"small, in place": lambda: small.add_(1), "small": lambda: small + 1}
    for name, add in adds.items():
        seconds = median_seconds(lambda add=add: on_host(lambda: repeat(add)))  # type: ignore[misc]
        print(f"{name:28}{seconds / 20000 * 1e6:12.2f} us")


if __name__ == "__main__":
    {"numpy": with_numpy, "torch": with_torch}[sys.argv[1]]()
