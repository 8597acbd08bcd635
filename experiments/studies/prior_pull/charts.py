"""The figures of the prior-pull study, all in Jaccard score."""

import pandas as pd

from unstick.evaluation.keys import REFERENCE
from unstick.experiments.studies.prior_pull.conditions import SETTINGS
from unstick.experiments.studies.prior_pull.similarity import of_icl
from unstick.tracking.findings import Chart, Plot
from unstick.tracking.report.charts import plot_by_run, run_name

DRAWN = pd.CategoricalDtype([*SETTINGS, REFERENCE])
EXAMPLES, SIZE = "examples", "billions of parameters"
PULL = "Similarity to the prior, less similarity to gold. Above 0, the prior wins."
BY_SETTING = {
    "performance": "Similarity to gold. Zero-shot stands at 0 examples.",
    "consistency": "Similarity between two runs of one setting.",
    "proxy": "Proxy performance: similarity to the predictions that labelled the examples.",
}


def prior_pull_charts(tables: dict[str, pd.DataFrame]) -> list[Chart]:
    """The figures that set Models side by side, and then those of each Model on each Dataset."""
    tables = {name: table.rename(columns={"k": EXAMPLES}) for name, table in tables.items()}
    charts = [_by_size(tables["pull_by_size"])] if "pull_by_size" in tables else []
    gain = "The gain of true examples over the best prior, in percent."
    across = ("pull", of_icl(tables["pull"]), PULL), ("improvement", tables["improvement"], gain)
    for name, table, caption in across:
        plot = plot_by_run(table.rename(columns={"jaccard": name}), EXAMPLES, name, "lines")
        charts.append(Chart(name, f"{name.capitalize()} by number of examples", caption, plot))

    runs = tables["similarity"].groupby(["model", "dataset"], sort=False)
    for number, ((model, dataset), pairs) in enumerate(runs, 1):
        run = run_name(model, dataset)
        for name, caption in BY_SETTING.items():
            table = tables[name]
            own = table[(table["model"] == model) & (table["dataset"] == dataset)]
            own = own[own["setting"].isin(DRAWN.categories)].astype({"setting": DRAWN})
            plot = Plot(own, EXAMPLES, "jaccard", "lines", "setting")
            charts.append(Chart(f"{name}-{number}", f"{name.capitalize()}: {run}", caption, plot))
        grid = pairs.pivot_table("jaccard", "setting", "other", sort=False)
        caption, plot = "Jaccard score, averaged over pairs of runs.", Plot(grid, kind="heatmap")
        charts.append(Chart(f"similarity-{number}", f"Similarity: {run}", caption, plot))
    return charts


def _by_size(table: pd.DataFrame) -> Chart:
    lines = table[EXAMPLES].astype(str) + " examples"
    if table["dataset"].nunique() > 1:
        lines += ", " + table["dataset"]
    data = table.assign(**{SIZE: table["parameters"] / 1e9}, pull=table["jaccard"], line=lines)
    return Chart(
        "pull-by-size", "Pull by model size", PULL, Plot(data, SIZE, "pull", "lines", "line")
    )
