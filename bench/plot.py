"""Draws evidence against tokens from the lines that referee.py and fit.py print.

python bench/plot.py RESULTS.jsonl docs/evidence.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

SETS = {"locomo": "LoCoMo", "beam": "BEAM", "everyday-unseen": "Everyday, unseen"}
STYLES = {
    "backstory": ("Backstory", "#b4451f"),
    "mem0": ("mem0", "#3b6ea5"),
    "mempalace": ("MemPalace", "#5c8a58"),
    "bm25": ("BM25", "#8a8a8a"),
}

results = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
figure = Figure(figsize=(11, 3.6), layout="constrained")
for axes, (name, title) in zip(figure.subplots(1, len(SETS), sharey=True), SETS.items(), strict=True):
    for system, (label, colour) in STYLES.items():
        points = sorted((r["budget"], r["evidence"]) for r in results if (r["system"], r["set"]) == (system, name))
        axes.plot([budget for budget, _ in points], [share for _, share in points], "o-", label=label, color=colour)
    budgets = sorted({result["budget"] for result in results})
    axes.set(title=title, xlabel="Budget in tokens", xscale="log", ylim=(0, 1))
    axes.set_xticks(budgets, budgets)
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
figure.axes[0].set_ylabel("Share of the evidence shown")
figure.axes[0].legend(frameon=False, loc="lower right")
figure.savefig(sys.argv[2], dpi=130)
