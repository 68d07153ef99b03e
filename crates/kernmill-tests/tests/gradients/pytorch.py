"""Writes pytorch.safetensors: a small network, its gradient, and where three steps of each optimiser take it."""

import copy
import importlib
from pathlib import Path

torch = importlib.import_module("torch")
nn = torch.nn

torch.manual_seed(0)
model = nn.ModuleList([nn.Linear(6, 5), nn.Linear(5, 4), nn.Linear(4, 3)])
x, labels, targets = torch.randn(7, 6), torch.randint(3, (7,), dtype=torch.int32), torch.randn(7, 3)
arrays = {"x": x, "labels": labels, "targets": targets}
for name in ("start", "slopes", "adam", "sgd"):
    own = copy.deepcopy(model)
    adam, sgd = torch.optim.Adam(own.parameters(), 0.05), torch.optim.SGD(own.parameters(), 0.05, 0.9)
    for _ in range({"start": 0, "slopes": 1}.get(name, 3)):
        own.zero_grad()
        logits = own[2](own[1](own[0](x).relu()).tanh())
        loss = nn.functional.cross_entropy(logits, labels.long()) + nn.functional.mse_loss(logits, targets)
        loss.backward()
        arrays.setdefault("loss", loss.detach())
        (adam if name == "adam" else sgd).step()
    arrays |= {f"{name}.{key}": p.grad if name == "slopes" else p.detach() for key, p in own.named_parameters()}
importlib.import_module("safetensors.torch").save_file(arrays, Path(__file__).with_suffix(".safetensors"))
