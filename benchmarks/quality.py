"""Our optimizers beside their rivals, on the fixed test rows.

python benchmarks/quality.py [--seeds 3] [--rival-seeds 3] [--curve-seeds 3] [--setfit]

It takes hours on two cores. Every answer is cached, so it can be stopped and resumed.
"""

import argparse

import pandas as pd

from unstick.evaluation.uncertainty import p_value
from unstick.experiments.conditions import choose_conditions
from unstick.experiments.study import Study
from unstick.experiments.tables import tabulate
from unstick.programs.predictions import Outcome
from unstick.settings import Settings

MAIN = ["gametox", "olid", "twitter-hate", "foxnews"]
OURS = "race,supervised,panel"
STOCK = {"bootstrap": "light", "gepa": "light", "mipro": "medium"}
FEW_LABELS = [50, 200]
SMALL = {"train_size": 300, "test_size": 300}
FURTHER = [
    ("subjectivity", SMALL),
    ("goemotions", SMALL),
    ("gametox", SMALL | {"model": "hf/HuggingFaceTB/SmolLM2-360M-Instruct"}),
]
RACE, ZERO = "race+threshold", "zero-shot+threshold"


def jobs(dataset: str, conditions: str, **options):
    study = Study("quality", [dataset], Settings(quiet=True, **options))
    return study, study.jobs(lambda data: choose_conditions(conditions, data.task)[0])


def run(dataset: str, conditions: str, seed: int = 0, **options) -> pd.DataFrame:
    study, planned = jobs(dataset, conditions, seed=seed, **options)
    tables, predictions = tabulate(study.run(planned))
    results = tables["results"].set_index("condition")
    if "panel" in results.index:
        rival = results.loc[[RACE, "supervised"], "macro_f1"].idxmax()
        sides = (
            Outcome(predictions[predictions["condition"] == name]).tallies
            for name in ("panel", rival)
        )
        results.loc["panel", "lead"] = results["macro_f1"]["panel"] - results["macro_f1"][rival]
        results.loc["panel", "lead_p"] = p_value(*sides, planned[0].setup.objective)
    return results.reset_index().assign(seed=seed, labels=options.get("train_size", 1000))


def by_dataset(
    results: pd.DataFrame, figure: str, rows: str | list[str] = "condition"
) -> pd.DataFrame:
    table = results.pivot_table(figure, rows, "dataset", sort=False)[MAIN]
    return table.assign(mean=table.mean(axis=1))


def targets(ours: pd.DataFrame, rivals: pd.DataFrame, curve: pd.DataFrame) -> pd.DataFrame:
    """A rival is compared with our runs of the same seeds."""
    paired = pd.concat([ours[ours["seed"].isin(rivals["seed"])], rivals])
    f1, paired_f1 = by_dataset(ours, "macro_f1"), by_dataset(paired, "macro_f1")
    stock = paired_f1.loc[[f"{name}+threshold" for name in STOCK]]
    tokens = by_dataset(paired, "search_tokens")
    leads = curve.query("condition == 'panel'")
    below = (
        leads.assign(runs=(leads["lead"] < 0) & (leads["lead_p"] < 0.05))
        .groupby("dataset")["runs"]
        .sum()
    )
    rows = {
        ("panel, macro-F1", "0.78 or more"): f1.loc["panel"],
        ("panel less supervised", "0.05 or more"): f1.loc["panel"] - f1.loc["supervised"],
        ("panel less the best stock optimizer", "0.05 or more"): (
            paired_f1.loc["panel"] - stock.loc[stock["mean"].idxmax()]
        ),
        (f"panel less {ZERO}", "0.10 or more; all above 0"): f1.loc["panel"] - f1.loc[ZERO],
        ("panel, rescue", "0.70 or more"): by_dataset(ours, "rescue").loc["panel"],
        ("panel, corruption", "0.08 or less"): by_dataset(ours, "corruption").loc["panel"],
        ("panel, calibration error", "0.05 or less"): by_dataset(ours, "calibration_error").loc[
            "panel"
        ],
        **{
            (
                f"panel less the better of race and supervised, {labels:,} labels",
                "mean above 0",
            ): lead
            for labels, lead in by_dataset(leads, "lead", "labels").iterrows()
        },
        ("runs in which that is significantly below 0", "0"): below,
        ("race, macro-F1", "0.70 or more"): f1.loc[RACE],
        ("race less MIPROv2 (medium)", "0 or more"): paired_f1.loc[RACE]
        - paired_f1.loc["mipro+threshold"],
        ("race's tokens over MIPROv2's", "0.25 or less"): tokens.loc["race"] / tokens.loc["mipro"],
    }
    return pd.DataFrame(rows).T[[*MAIN, "mean"]].rename_axis(["figure", "target"])


def show(title: str, table: pd.DataFrame) -> None:
    print(
        f"\n{title}\n{table.to_string(float_format='{:.3f}'.format, na_rep='', sparsify=False)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in "--seeds", "--rival-seeds", "--curve-seeds":
        parser.add_argument(flag, type=int, default=3)
    parser.add_argument("--setfit", action="store_true")
    arguments = parser.parse_args()

    def grid(seeds: int, conditions: str, **options) -> pd.DataFrame:
        return pd.concat(
            run(name, conditions, seed, **options) for name in MAIN for seed in range(seeds)
        )

    ours = grid(arguments.seeds, OURS)
    rivals = pd.concat(
        grid(arguments.rival_seeds, name, effort=effort) for name, effort in STOCK.items()
    )
    rivals = rivals[~rivals["condition"].str.startswith("zero-shot")]
    curve = pd.concat(
        [*(grid(arguments.curve_seeds, OURS, train_size=size) for size in FEW_LABELS), ours]
    )
    show("Targets", targets(ours, rivals, curve))
    show(f"Macro-F1, mean of {arguments.seeds} seeds", by_dataset(ours, "macro_f1"))
    show(f"Stock optimizers, mean of {arguments.rival_seeds} seeds", by_dataset(rivals, "macro_f1"))
    shown = curve[curve["condition"].isin([ZERO, RACE, "supervised", "panel"])]
    show("Macro-F1 by number of labels", by_dataset(shown, "macro_f1", ["labels", "condition"]))
    further = pd.concat(run(name, OURS, **options) for name, options in FURTHER)
    show(
        "Further tasks and models",
        further.pivot_table("macro_f1", ["dataset", "model"], "condition", sort=False),
    )

    if arguments.setfit:
        from setfit_rival import setfit_macro_f1

        planned = {name: jobs(name, "zero-shot")[1][0] for name in MAIN}
        scores = {
            name: setfit_macro_f1(job.setup, job.plan.splits[0].test)
            for name, job in planned.items()
        }
        show("SetFit, one seed", pd.DataFrame([scores]).assign(mean=lambda row: row.mean(axis=1)))


if __name__ == "__main__":
    main()
