"""PyTorch's side of `kernmill bench sweep`. `inputs.rs` says what a problem is."""

import importlib
import json
import math
import sys
import time
from collections.abc import Callable
from typing import Any

torch = importlib.import_module("torch")
DEVICE = sys.argv[1]
IN_A_ROW = 5


def hashes(shape: list[int], seed: int) -> Any:
    bits = torch.arange(math.prod(shape), device=DEVICE) + (seed << 28)
    for factor in (0x2C1B3C6D, 0x297A2D39, 0x2C1B3C6D):
        bits = (bits ^ (bits >> 15)) * factor & 0xFFFFFFFF
    return (bits >> 8).reshape(shape)


def inputs(problem: dict[str, Any], dtype: Any) -> dict[str, Any]:
    def signed(shape: list[int], seed: int) -> Any:
        return (hashes(shape, seed).float() / 2**23 - 1).to(dtype)

    shape = problem["x"]
    if problem["layout"] == "Transposed":
        x = signed(shape[::-1], 1).T
    elif problem["layout"] == "Sliced":
        x = signed([shape[0], shape[1] + 1], 1)[:, 1:]
    else:
        x = signed(shape, 1)
    share = hashes(problem["i"], 3)
    for _ in range(3 if problem["is_skewed"] else 0):
        share = share * share >> 24
    return {"x": x, "y": signed(problem["y"], 2), "i": share * problem["limit"] >> 24, "n": problem["n"]}


def prepare(request: dict[str, Any]) -> tuple[Callable[[], Any], dict[str, Any]]:
    """The work to time, and its outcome in float32."""
    function = eval(f"lambda x, y, i, n: {request['expression']}", {"torch": torch, "F": torch.nn.functional})
    given = inputs(request["problem"], torch.bfloat16 if request["bytes"] == 2 else torch.float32)
    wide = function(**{**given, "x": given["x"].float(), "y": given["y"].float()}).flatten()
    samples = wide[:: len(wide) // request["samples"] | 1].real.double().tolist()
    return lambda: function(**given).contiguous(), {"len": len(wide), "samples": samples}


def seconds(work: Callable[[], Any]) -> float:
    if DEVICE == "cpu":
        begun = time.perf_counter()
        for _ in range(IN_A_ROW):
            work()
        return (time.perf_counter() - begun) / IN_A_ROW
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(IN_A_ROW):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / IN_A_ROW


def serve() -> None:
    torch.zeros(1, device=DEVICE)
    print("true", flush=True)
    work: Callable[[], Any] = list
    for request in map(json.loads, sys.stdin):
        answer: object
        try:
            work, answer = prepare(request) if request else (work, seconds(work))
        except (RuntimeError, TypeError) as error:
            answer = str(error)
        print(json.dumps(answer), flush=True)


serve()
