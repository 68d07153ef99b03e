"""Writes reference.json: what transformers and timm give for the inputs of pretrained.rs."""

import json
from pathlib import Path

import timm
import torch
from PIL import Image
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

PROMPT = "The three laws of motion, as Newton wrote them, are"
SENTENCES = ["A man is playing a guitar.", "Someone makes music on strings, in a café near the station.", "Rain."]
LESSON = "One small step for a model, one giant leap for its loss."


def generated(name: str) -> str:
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name).float()
    tokens = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=16, do_sample=False)
    return str(tokenizer.decode(tokens[0]))


def embeddings(name: str) -> list[list[float]]:
    inputs = AutoTokenizer.from_pretrained(name)(SENTENCES, padding=True, return_tensors="pt")
    sums = (AutoModel.from_pretrained(name)(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(1)
    return [[round(x, 5) for x in row] for row in torch.nn.functional.normalize(sums)[:, ::8].tolist()]


def classes(name: str) -> list[tuple[int, float]]:
    """Of a chequered picture, at the size that needs no resizing."""
    picture = Image.new("RGB", (235, 235))
    picture.putdata([(255 * ((x // 24 + y // 24) % 2), x, y) for y in range(235) for x in range(235)])
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    pixels = torch.tensor(list(picture.crop((5, 5, 229, 229)).tobytes())).reshape(1, 224, 224, 3) / 255
    pixels = (pixels - torch.tensor(config["mean"])) / torch.tensor(config["std"])
    best = model(pixels.permute(0, 3, 1, 2))[0].softmax(0).topk(5)
    return [(index, round(share, 5)) for index, share in zip(best.indices.tolist(), best.values.tolist(), strict=True)]


def losses(name: str) -> list[float]:
    """Before the first step and the third, on a text that is one sequence long."""
    tokens = AutoTokenizer.from_pretrained(name)(LESSON, return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(name).eval()
    optimiser, seen = torch.optim.AdamW(model.parameters(), 1e-4), []
    for _ in range(3):
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        seen.append(round(loss.item(), 4))
    return seen[::2]


results = {
    "prompt": PROMPT,
    "texts": {name: generated(name) for name in ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]},
    "sentences": SENTENCES,
    "every_eighth_of_embeddings": embeddings("sentence-transformers/all-MiniLM-L6-v2"),
    "classes": classes("timm/resnet18.a1_in1k"),
    "lesson": LESSON,
    "lesson_tokens": len(AutoTokenizer.from_pretrained("distilbert/distilgpt2")(LESSON).input_ids),
    "losses": losses("distilbert/distilgpt2"),
}
lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in results.items())
Path(__file__).with_suffix(".json").write_text(f"{{\n{lines}\n}}\n")
