"""The peer of `kernmill bench gradients --device cpu`: seven of its kernels in NVIDIA's Warp, at the same sizes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import warp as wp
from arrays import median_seconds, on_host
from numpy.typing import NDArray

RNG = np.random.default_rng(1)


def nbody(bodies: wp.array[wp.vec4], out: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    total = wp.vec3()
    for j in range(bodies.shape[0]):
        other = bodies[j]
        apart = wp.vec3(other[0] - bodies[i][0], other[1] - bodies[i][1], other[2] - bodies[i][2])
        nearness = 1.0 / wp.sqrt(0.01 + wp.dot(apart, apart))
        total += apart * (other[3] * nearness * nearness * nearness)
    out[i] = total


def spmv(
    starts: wp.array[int], columns: wp.array[int], values: wp.array[float], x: wp.array[float], y: wp.array[float]
) -> None:
    row = wp.tid()
    total = wp.float32(0.0)
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    y[row] = total


def hotspot(temperature: wp.array2d[float], power: wp.array2d[float], out: wp.array2d[float]) -> None:
    y, x = wp.tid()
    last = out.shape[0] - 1
    here = temperature[y, x]
    across = temperature[y, wp.max(x - 1, 0)] + temperature[y, wp.min(x + 1, last)] - 2.0 * here
    down = temperature[wp.max(y - 1, 0), x] + temperature[wp.min(y + 1, last), x] - 2.0 * here
    out[y, x] = here + 0.1 * (power[y, x] + 0.3 * across + 0.2 * down + 0.05 * (80.0 - here))


def heat(a: wp.array3d[float], out: wp.array3d[float]) -> None:
    z, y, x = wp.tid()
    here = a[z, y, x]
    if wp.min(x, wp.min(y, z)) == 0 or wp.max(x, wp.max(y, z)) == a.shape[0] - 1:
        out[z, y, x] = here
    else:
        deep = a[z + 1, y, x] - 2.0 * here + a[z - 1, y, x]
        down = a[z, y + 1, x] - 2.0 * here + a[z, y - 1, x]
        across = a[z, y, x + 1] - 2.0 * here + a[z, y, x - 1]
        out[z, y, x] = 0.125 * deep + 0.125 * down + 0.125 * across + here


def syrk(a: wp.array2d[float], c: wp.array2d[float], out: wp.array2d[float]) -> None:
    i, j = wp.tid()
    product = wp.float32(0.0)
    for k in range(a.shape[0]):
        product += a[k, i] * a[k, j]
    out[i, j] = 1.5 * product + 1.2 * c[i, j]


def resample(image: wp.array2d[float], flow: wp.array2d[wp.vec2], out: wp.array2d[float]) -> None:
    y, x = wp.tid()
    last = image.shape[0] - 1
    u = wp.clamp(float(x) + 3.0 * flow[y, x][0], 0.0, float(last))
    v = wp.clamp(float(y) + 3.0 * flow[y, x][1], 0.0, float(last))
    left = int(u)
    top = int(v)
    right = wp.min(left + 1, last)
    bottom = wp.min(top + 1, last)
    above = wp.lerp(image[top, left], image[top, right], u - float(left))
    below = wp.lerp(image[bottom, left], image[bottom, right], u - float(left))
    out[y, x] = wp.lerp(above, below, v - float(top))


def lennard_jones(atoms: wp.array[wp.vec3], neighbours: wp.array2d[int], forces: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    force = wp.vec3()
    for k in range(neighbours.shape[0]):
        apart = atoms[i] - atoms[neighbours[k, i]]
        square = 0.5 + wp.dot(apart, apart)
        if square < 3.0:
            inverse = 1.0 / square
            sixth = inverse * inverse * inverse
            force += apart * (inverse * sixth * (1.5 * sixth - 2.0))
    forces[i] = force


def floats(shape: tuple[int, ...], dtype: Any = float) -> Any:
    parts = () if dtype is float else (wp.types.type_size(dtype),)
    return wp.array(RNG.uniform(-1, 1, shape + parts), dtype=dtype, device="cpu", requires_grad=True)


def near(places: NDArray[np.int64], reach: int, count: int) -> Any:
    """Random indices, each within `reach` of its place."""
    return wp.array((places + RNG.integers(-reach, reach, places.shape)) % count, dtype=int, device="cpu")


def measure(name: str, function: Callable[..., None], inputs: list[Any], output: Any) -> None:
    alone = partial(wp.launch, wp.kernel(function), output.shape, inputs, [output], device="cpu")
    seed = floats(output.shape, float if output.dtype is wp.float32 else output.dtype)

    def both() -> None:
        with wp.Tape() as tape:
            alone()
        tape.backward(grads={output: seed})
        tape.zero()

    both()
    forward, with_gradient = (median_seconds(partial(on_host, work)) for work in (alone, both))
    print(f"{name:16}{with_gradient * 1e3:10.2f} ms, and the kernel alone {forward * 1e3:8.2f} ms")


def main() -> None:
    bodies, rows, atoms = 1 << 12, 1 << 17, 1 << 14
    picture, cube, matrix = (1024, 1024), (128, 128, 128), (256, 256)
    lengths = RNG.integers(8, 40, rows)
    starts = wp.array(np.concatenate([[0], lengths.cumsum()]), dtype=int, device="cpu")
    columns = near(np.arange(rows).repeat(lengths), 4096, rows)
    neighbours = near(np.tile(np.arange(atoms), (64, 1)), 256, atoms)

    measure("nbody", nbody, [floats((bodies,), wp.vec4)], floats((bodies,), wp.vec3))
    measure("spmv", spmv, [starts, columns, floats(columns.shape), floats((rows,))], floats((rows,)))
    measure("hotspot", hotspot, [floats(picture), floats(picture)], floats(picture))
    measure("heat", heat, [floats(cube)], floats(cube))
    measure("syrk", syrk, [floats(matrix), floats(matrix)], floats(matrix))
    measure("warp", resample, [floats(picture), floats(picture, wp.vec2)], floats(picture))
    measure("lennard_jones", lennard_jones, [floats((atoms,), wp.vec3), neighbours], floats((atoms,), wp.vec3))


if __name__ == "__main__":
    main()
