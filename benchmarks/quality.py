"""Our optimizers beside their rivals, on the fixed test rows.

python benchmarks/quality.py [--model MODEL] [--dataset NAME]... [--condition NAME]... [--show]

It takes hours on two cores. Each finished figure goes into quality.csv, and is not measured again.
Within a condition, a stopped run carries on from the answer cache.
"""

import argparse
from pathlib import Path

import pandas as pd

from unstick.experiments.conditions import HAND_WRITTEN, choose_conditions
from unstick.experiments.study import Study
from unstick.experiments.tables import tabulate
from unstick.settings import Settings

FIGURES_FILE = Path(__file__).with_suffix(".csv")
MODEL = "hf/HuggingFaceTB/SmolLM3-3B"
CELL = ["model", "dataset", "labels", "base_condition"]
FIGURES = ["n", "validation", "macro_f1", "auroc", "rescue", "corruption", "search_tokens"]
PROMPT_SETS = ["gametox", "trec", "twitter-hate", "foxnews"]
PANEL_SETS = ["gametox", "olid", "twitter-hate", "foxnews"]
# The panel is first, since its pass also answers few-shot-definition on the training rows.
ORDER = ["panel", "supervised", *HAND_WRITTEN, "race", "many-shot", "bootstrap", "mipro", "gepa"]
EFFORT = {"mipro": "medium"}


def cells(model: str) -> list[tuple[str, str, int, str]]:
    found = []
    for dataset in dict.fromkeys([*PROMPT_SETS, *PANEL_SETS]):
        names = ORDER if dataset in PROMPT_SETS else [*ORDER[:3], "race"]
        found += [(model, dataset, 1000, name) for name in names]
        found += [(model, dataset, 200, name) for name in ORDER[:2] if dataset in PANEL_SETS]
    return found


def measure(model: str, dataset: str, labels: int, condition: str) -> pd.DataFrame:
    """The condition's row, with its decision rule fitted."""
    size = None if labels == 1000 else labels
    effort = EFFORT.get(condition, "light")
    study = Study("quality", [dataset], Settings(model=model, train_size=size, effort=effort))
    study.models = OPENED.setdefault(model, study.open_models())
    runs = study.run(study.jobs(lambda data: choose_conditions(condition, data.task)[0]))
    rows = tabulate(runs)[0]["results"].query("base_condition == @condition and fitted")
    return rows.assign(labels=labels)[[*CELL, *FIGURES]].round(4)


#: The weights are loaded once.
OPENED: dict[str, list] = {}


def show(figures: pd.DataFrame) -> None:
    for figure in FIGURES[2:]:
        table = figures.pivot_table(figure, ["labels", "base_condition"], "dataset", sort=False)
        print(f"\n{figure}\n{table.to_string(float_format='{:.3f}'.format, na_rep='')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--dataset", action="append")
    parser.add_argument("--condition", action="append")
    parser.add_argument("--labels", type=int, action="append")
    parser.add_argument("--show", action="store_true", help="Measure nothing.")
    asked = parser.parse_args()

    figures = pd.read_csv(FIGURES_FILE) if FIGURES_FILE.exists() else pd.DataFrame(columns=CELL)
    done = set(figures[CELL].itertuples(index=False, name=None))
    for cell in [] if asked.show else cells(asked.model):
        wanted = zip(cell[1:], (asked.dataset, asked.labels, asked.condition), strict=True)
        if cell not in done and all(among is None or part in among for part, among in wanted):
            figures = pd.concat([figures, measure(*cell)])
            figures.to_csv(FIGURES_FILE, index=False)
    show(figures[figures["model"] == asked.model])


if __name__ == "__main__":
    main()
