"""The peers of `kernmill bench attention`: cuDNN and FlashAttention-2, by way of PyTorch."""

import importlib
from typing import Any

from arrays import Work, median_seconds, on_device

# The batch, heads, tokens and size, and whether it is causal.
CASES = [((4, 16, 8192, 128), False), ((4, 16, 4096, 128), True), ((8, 12, 1024, 64), True)]
# The backward pass counts as five products, where the forward pass has two.
BACKWARD_WORK = 2.5


def report(name: str, work: Work, operations: float, found: list[Any], expected: list[Any]) -> None:
    """Prints the time, and the relative error of each result's last head."""
    work()
    seconds = median_seconds(lambda: on_device(work))
    errors = [(own[-1, -1] - exact).norm() / exact.norm() for own, exact in zip(found, expected, strict=True)]
    listed = ", ".join(f"{error.item():.2e}" for error in errors)
    print(f"{name:60}{seconds * 1e6:10.1f} us{operations / seconds / 1e9:12.1f} GFLOP/s  error {listed}")


def run_case(shape: tuple[int, int, int, int], is_causal: bool) -> None:
    torch = importlib.import_module("torch")
    backends = importlib.import_module("torch.nn.attention")
    inputs = [torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in range(3)]
    seed = torch.randn_like(inputs[0])
    operations = 4 * seed.numel() * shape[2] / (2 if is_causal else 1)

    def attend(tensors: list[Any] = inputs) -> Any:
        return torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=is_causal)

    last_heads = [tensor[-1, -1].detach().double().requires_grad_() for tensor in inputs]
    exact = attend(last_heads)
    exact_gradients = torch.autograd.grad(exact, last_heads, seed[-1, -1].double())
    for backend in (backends.SDPBackend.CUDNN_ATTENTION, backends.SDPBackend.FLASH_ATTENTION):
        name = f"{backend.name} {shape}{', causal' if is_causal else ''}"
        with backends.sdpa_kernel(backend):
            out = attend()

            def backward(out: Any = out) -> Any:
                return torch.autograd.grad(out, inputs, seed, retain_graph=True)

            report(name, attend, operations, [out], [exact])
            report(f"{name}, backward", backward, BACKWARD_WORK * operations, backward(), exact_gradients)


if __name__ == "__main__":
    for case in CASES:
        run_case(*case)
