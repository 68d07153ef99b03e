"""Draws matmul's speed against size: `chart.py RESULTS.json CHART.svg`, from `kernmill bench gemm --json`."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

PANELS = {"gemm-f32": "f32, at full accuracy", "gemm-bf16": "bf16"}


def draw(axes: Any, rows: list[dict[str, Any]]) -> None:
    """Sides are evenly spaced, so that 4097 stands apart from 4096."""
    sides = [str(row["size"]) for row in rows]
    ours = [row["rate"]["value"] / 1000 for row in rows]
    axes.plot(sides, ours, "o-", color="#c2410c", label="kernmill")
    if all(row["baseline"] for row in rows):
        ratios = [row["time"]["median_seconds"] / row["baseline"]["time"]["median_seconds"] for row in rows]
        theirs = [rate * ratio for rate, ratio in zip(ours, ratios, strict=True)]
        axes.plot(sides, theirs, "s--", color="#475569", label=rows[0]["baseline"]["name"])
    axes.set(xlabel="side of the matrices", ylabel="TFLOP/s", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()


def main(results: Path, chart: Path) -> None:
    run = json.loads(results.read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kernmill"})
    figure, panels = plt.subplots(1, len(PANELS), figsize=(10, 4), layout="constrained")
    figure.suptitle(run["description"])
    for axes, (name, title) in zip(panels, PANELS.items(), strict=True):
        rows = [row for row in run["results"] if row["name"] == name]
        if not rows:
            sys.exit(f"{results} has no {name}: it must be from `kernmill bench gemm --device cuda --json`")
        axes.set_title(title)
        draw(axes, rows)
    figure.savefig(chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
