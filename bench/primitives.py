"""The peers of `kernmill bench sort fft`: PyTorch's sort with indices, and cuFFT by way of PyTorch."""

import importlib

from arrays import Work, median_seconds, on_device

POINTS = 1 << 27


def seconds(work: Work) -> float:
    work()
    return median_seconds(lambda: on_device(work))


def main() -> None:
    torch = importlib.import_module("torch")
    values = 2 * torch.rand(2 * POINTS, device="cuda") - 1
    print(f"{'sort-indices':28}{seconds(lambda: values[: 1 << 26].sort(stable=True)) * 1e6:12.1f} us")
    points = torch.view_as_complex(values.view(-1, 2))

    def transform(length: int) -> None:
        rows = points[: POINTS // length * length].view(-1, length)
        time = seconds(lambda: torch.fft.fft(rows))
        print(f"{f'fft, {length}':28}{time * 1e6:12.1f} us{16 * rows.numel() / time / 1e9:10.1f} GB/s")

    for length in (1024, 4096, 1000, 1 << 20):
        transform(length)


if __name__ == "__main__":
    main()
