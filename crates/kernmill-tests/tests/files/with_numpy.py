"""NumPy's side of numpy.rs: `write FOLDER`, and afterwards `judge FOLDER`."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]
SPECIAL = [0.0, 0.5, -2.5, 3.0, -1.0, np.inf, -np.inf, np.nan]
rng = np.random.default_rng(0)


def sample(shape: tuple[int, ...], dtype: str, scale: float = 50) -> Any:
    real, imaginary = scale * rng.standard_normal((2, *shape))
    kind = np.dtype(dtype).kind
    whole = np.asarray(real).astype("i8") % (2 if kind == "b" else 2**62)
    return np.asarray({"c": real + 1j * imaginary, "f": real}.get(kind, whole)).astype(dtype)


def write(folder: Path) -> None:
    given = folder / "given"
    given.mkdir()
    (folder / "back").mkdir()
    shapes = [(), (0,), (2, 0, 3), (5,), (3, 4), (2, 3, 4), (40,), (40, 30), (3, 400), (11, 10, 10)]
    for dtype in TYPES:
        for k, shape in enumerate(shapes):
            array = sample(shape, "<>"[k % 2] + dtype).copy(order="F" if k % 3 == 1 else "C")
            with open(given / f"{dtype.replace('?', 'b1')}-{k}.npy", "wb") as file:
                np.lib.format.write_array(file, array, version=(1 + k % 3, 0))
    every = {f"größe {k}": sample((3, 2), dtype) for k, dtype in enumerate(TYPES)}
    np.savez(given / "plain.npz", **every)
    np.savez_compressed(given / "compressed.npz", **every)
    save_file({name: x for name, x in every.items() if x.dtype.kind != "c"}, given / "x.safetensors", {"a": "b"})
    printed = [sample(shape, t, 10.0**e) for t in ("f4", "f8") for e in range(-9, 19, 3) for shape in [(), (4,)]]
    rows = [SPECIAL, [1e-5, 1, np.nan], [0.1, 0.25, -0.0], [1, 1001], [1e100, 1e-3], [np.nan], 1.0, 1e16]
    printed += [np.array(row) for row in rows] + [np.array([1 + 2j, 0.5 - 10.25j]), np.array(2j)]
    np.savez(given / "printed.npz", *printed)

    i, j = rng.integers(-9, 9, (2, 4, 5), "i4")
    x, y, places = sample((5, 6, 7), "f4", 1), sample((6, 1), "f4", 1), rng.integers(-6, 6, (5, 1, 9), "i4")
    with_nan = np.where(rng.random(x.shape) < 0.2, np.nan, x)
    with_nan[1, 2] = np.nan
    values = sample((5, 6, 9), "f4", 1)
    np.savez(folder / "inputs.npz", n=with_nan, v=values, x=x, y=y, s=np.array(SPECIAL, "f4"), i=i, j=j | 1, k=places)


def load(path: Path) -> dict[str, Any]:
    if path.suffix == ".npy":
        return {"arr_0": np.load(path)}
    return dict(load_file(path) if path.suffix == ".safetensors" else np.load(path))


def at(function: Any, x: Any, indices: Any, values: Any) -> Any:
    out, (first, second, _) = x.copy(), np.indices(x.shape, sparse=True)
    function.at(out, (first, second, indices), values)
    return out


def put(x: Any, indices: Any, values: Any) -> Any:
    out = x.copy()
    np.put_along_axis(out, indices, values, -1)
    return out


def assign(x: Any, indices: Any, values: Any) -> Any:
    out = x.copy()
    out[indices] = values
    return out


def add_to(x: Any, indices: Any, values: Any) -> Any:
    out = x.copy()
    np.add.at(out, indices, values)
    return out


def judge(folder: Path) -> None:
    wrong = []

    def compare(what: str, ours: Any, theirs: Any, tolerance: float) -> None:
        alike = (ours.shape, ours.dtype.name) == (theirs.shape, theirs.dtype.name)
        if not (alike and np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True)):
            wrong.append(f"{what}:\n{ours!r}\nis not\n{theirs!r}")

    for path in (folder / "given").iterdir():
        back = load(folder / "back" / path.name)
        for name, array in load(path).items():
            compare(f"{path.name} {name}", back[name], array, 0)
            text = (folder / "back" / f"{path.name}.{name}.txt").read_text()
            if text != str(array):
                wrong.append(f"{path.name} {name} prints as\n{text}\nand not\n{array!s}")

    helpers = {"at": at, "put": put, "assign": assign, "add_to": add_to, "fft": np.fft}
    names = {**vars(np), **load(folder / "inputs.npz"), **helpers}
    names["t"] = names["s"][:, None]
    results = [(path, *result) for path in folder.glob("results*") for result in load(path).items()]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for path, expression, ours in results:
            compare(f"{path.stem}: {expression}", ours, eval(expression.replace("÷", "/"), names), 4e-6)
    if wrong or not results:
        sys.exit("\n\n".join([*wrong[:12], f"{len(wrong)} differ"]))


{"write": write, "judge": judge}[sys.argv[1]](Path(sys.argv[2]))
