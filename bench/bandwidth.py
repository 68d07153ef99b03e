"""The peers of `kernmill bench saxpy transfer stream`: PyTorch's saxpy, and its copies over the bus."""

import importlib

from arrays import Work, median_seconds, on_device, on_host

torch = importlib.import_module("torch")


def report(name: str, moved_bytes: int, seconds: float) -> None:
    print(f"{name:28}{seconds * 1e6:12.1f} us{moved_bytes / seconds / 1e9:10.1f} GB/s")


def copy_seconds(copy: Work) -> float:
    """Copies are timed by the host, up to their end."""

    def copy_and_wait() -> None:
        copy()
        torch.cuda.synchronize()

    return median_seconds(lambda: on_host(copy_and_wait))


def time_saxpy(count: int) -> None:
    x = 2 * torch.rand(count, device="cuda") - 1
    y = 2 * torch.rand(count, device="cuda") - 1

    def saxpy() -> None:
        y.add_(x, alpha=0.5)

    expected = y.cpu() + 0.5 * x.cpu()
    saxpy()
    torch.testing.assert_close(y.cpu(), expected)
    report("saxpy", 3 * x.nbytes, median_seconds(lambda: on_device(saxpy)))


def time_pageable_copies(count: int) -> None:
    """Pageable memory is what an ordinary tensor has, and a `Vec`."""
    sent = torch.rand(count)
    received = torch.ones(count)
    on_card = torch.zeros(count, device="cuda")
    write = copy_seconds(lambda: on_card.copy_(sent))
    read = copy_seconds(lambda: received.copy_(on_card))
    assert torch.equal(received, sent), "the pageable copies are wrong"
    report("write, pageable", sent.nbytes, write)
    report("read, pageable", sent.nbytes, read)


def time_duplex_copies(count: int) -> None:
    """Pinned memory crosses the bus both ways at once, which is the most that a stream could move."""
    host_source = torch.rand(count).pin_memory()
    host_target = torch.zeros(count).pin_memory()
    card_source = torch.rand(count, device="cuda")
    card_target = torch.zeros(count, device="cuda")
    uploads = torch.cuda.Stream()
    downloads = torch.cuda.Stream()
    torch.cuda.synchronize()

    def copy_both_ways() -> None:
        with torch.cuda.stream(uploads):
            card_target.copy_(host_source, non_blocking=True)
        with torch.cuda.stream(downloads):
            host_target.copy_(card_source, non_blocking=True)

    seconds = copy_seconds(copy_both_ways)
    assert torch.equal(card_target.cpu(), host_source), "the pinned upload is wrong"
    assert torch.equal(host_target, card_source.cpu()), "the pinned download is wrong"
    report("pinned, each way at once", host_source.nbytes, seconds)


if __name__ == "__main__":
    time_saxpy(1 << 28)
    time_pageable_copies(1 << 26)
    time_duplex_copies(1 << 26)
