"""The papers' four studies, on three chat models of growing size.

python benchmarks/studies.py [NAME]...

It takes an hour or two on two cores. Each study's report goes to results/studies/, and its summary
tables to benchmarks/studies/. A study that has its tables there is not run again.
"""

import sys
from pathlib import Path

import unstick

SIZES = ["SmolLM2-360M-Instruct", "SmolLM2-1.7B-Instruct", "SmolLM3-3B"]
MODELS = [f"hf/HuggingFaceTB/{name}" for name in SIZES]
FIVE_SETS = ["gametox", "olid", "twitter-hate", "foxnews", "subjectivity"]
STATED = {"confidence": "stated", "train_size": 60}
EMOTIONS = {"conditions": "zero-shot", "train_size": 300, "test_size": 50}
#: For each run: the study, its data sets, and its options.
RUNS = {
    "familiarity": ("familiarity", FIVE_SETS, {"conditions": "definition", "test_size": 100}),
    "definitions": ("definitions", ["gametox", "olid"], STATED | {"test_size": 100}),
    "stickiness": ("stickiness", ["gametox", "olid"], STATED | {"test_size": 80}),
    "prior-pull": ("prior-pull", ["goemotions"], EMOTIONS | {"conditions": "demux"}),
    "written": ("prior-pull", ["goemotions"], EMOTIONS | {"protocol": "write", "shots": "25"}),
}
# These hold no text of the data.
KEPT = ["correlations", "misalignment", "misalignment_by_model", "ranges", "pooled_rescue"]
KEPT += ["regression", "reconsideration", "threshold_share", "pull_by_size", "improvement"]
KEPT += ["performance", "consistency", "proxy"]


def run(name: str) -> None:
    folder = Path(__file__).with_suffix("") / name
    if not folder.exists():
        study, datasets, options = RUNS[name]
        out = f"results/studies/{name}"
        result = unstick.study(study, datasets, model=MODELS, out=out, **options)
        print(result.summary, flush=True)
        folder.mkdir(parents=True)
        for table in result.tables.keys() & KEPT:
            result.tables[table].round(4).to_csv(folder / f"{table}.csv", index=False)


if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        run(name)
