"""The peer of `kernmill bench train`: the same step in PyTorch, eager and as a CUDA graph, with its fused Adam."""

import importlib

from arrays import Work, median_seconds, on_host

STEPS = 200


def main() -> None:
    torch = importlib.import_module("torch")
    nn = torch.nn
    layers = [nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)]
    network = nn.Sequential(*layers).cuda()
    x, labels = torch.randn(256, 784, device="cuda"), torch.randint(10, (256,), device="cuda")
    adam = torch.optim.Adam(network.parameters(), fused=True, capturable=True)

    def step() -> None:
        adam.zero_grad()
        nn.functional.cross_entropy(network(x), labels).backward()
        adam.step()

    def report(name: str, work: Work) -> None:
        def train() -> None:
            for _ in range(STEPS):
                work()
            torch.cuda.synchronize()

        train()
        seconds = median_seconds(lambda: on_host(train)) / STEPS
        print(f"{name:28}{seconds * 1e6:12.1f} us, peak {torch.cuda.max_memory_allocated() / 2**20:.1f} MiB")

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        report("train", step)
    with torch.cuda.graph(graph, stream=stream):
        step()
    report("train-compiled", graph.replay)


if __name__ == "__main__":
    main()
