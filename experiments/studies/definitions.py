"""How much the labels depend on the definition's wording, and whether confidence shows it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from unstick.data.dataset import Dataset
from unstick.data.formats.spreadsheet import flattened
from unstick.errors import UnstickError
from unstick.evaluation.breakdowns import pooled_rates
from unstick.evaluation.cautions import cautions
from unstick.evaluation.keys import KEY, REFERENCE, informative, rows_of
from unstick.experiments.conditions import Condition, choose_conditions, with_definition
from unstick.experiments.preview import preview
from unstick.experiments.result import Result
from unstick.experiments.study import Study
from unstick.experiments.tables import Run, labelled_only, pooled_predictions, tabulate
from unstick.objectives import Flags
from unstick.programs.handwritten import MISALIGNED, SCOPES
from unstick.settings import StudySettings
from unstick.task import Task, sentences
from unstick.tracking.findings import Chart, Findings
from unstick.tracking.report.charts import plot_by_run

OWN, DROPPED = "definition", "without-sentence-"
# The AUROC from which confidence is said to tell two definitions apart.
TELLING = 0.7


def definitions(sources: list[Any], settings: StudySettings) -> Result:
    """The definitions study: the task's own definition against others, and against its parts."""
    sizes = settings.sizes(30, 1000)
    study = Study("definitions", sources or [None], settings, sizes, needs_labels=False)
    jobs = study.jobs(_conditions)
    return study.conduct(preview(jobs), lambda: (_findings(study, study.run(jobs)), []))


def _conditions(dataset: Dataset) -> list[Condition]:
    task = dataset.task
    if not task.definition:
        raise UnstickError(f"{dataset.name} has no definition to vary. Give one with --definition.")
    others = list(task.definitions) or [f"misaligned-{name}" for name in MISALIGNED]
    conditions, _ = choose_conditions([OWN, *others], task)
    parts = sentences(task.definition)
    for at in range(len(parts)) if len(parts) > 1 else ():
        shorter = " ".join(parts[:at] + parts[at + 1 :])
        conditions.append(with_definition(f"{DROPPED}{at + 1}", shorter))
    return [condition.as_it_answers() for condition in conditions]


def _findings(study: Study, runs: list[Run]) -> Findings:
    predictions = pooled_predictions(runs)
    measured = tabulate(labelled_only(runs))[0] if labelled_only(runs) else {}
    rows, sensitive = [], []
    for run in runs:
        task, keys = run.dataset.task, [run.key(entry).columns for entry in run.entries]
        answers = {key["condition"]: rows_of(predictions, key) for key in keys}
        rows += [key | _against_own(task, key["condition"], answers) for key in keys[1:]]
        sensitive.append(_depends_on_wording(answers))

    table = pd.DataFrame(rows)
    if measured:
        results = measured["results"].assign(rescue=informative(measured["results"])["rescue"])
        columns = [*KEY, "accuracy", "rescue", "corruption", "standing"]
        table = table.merge(results[columns], how="left")
    # The one column of prose goes last, so that the figures can be read side by side.
    table["dropped"] = table.pop("dropped")
    tables = {"definitions": table, "depends_on_wording": pd.concat(sensitive)}
    swaps = table[~table["condition"].str.startswith(DROPPED)]
    tables["misalignment"] = _misalignment(swaps)
    if measured:
        tables["ranges"] = _ranges(swaps.dropna(subset="accuracy"))
        others = measured["results"].merge(swaps.loc[swaps["condition"] != OWN, KEY])
        tables["misalignment_by_model"] = _by_model(others, predictions)
    summary = _sentences(swaps, tables) + cautions(measured.get("results"), predictions)
    return study.findings(summary, tables | measured, predictions, _charts(swaps))


def _against_own(task: Task, condition: str, answers: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """The figures that need no gold label. Two definitions are compared where both answered."""
    now = answers[condition]

    def paired(other: str) -> list[Flags]:
        both = (now["status"] == "ok") & (answers[other]["status"] == "ok")
        return [task.encode(side["prediction"][both]) for side in (now, answers[other])]

    def changed(other: str) -> float:
        return float(pd.Series(np.not_equal(*paired(other)).any(axis=1)).mean())

    shifts = pd.DataFrame(np.subtract(*paired(OWN), dtype=float)).mean()
    confidences = [answers[name]["confidence"].dropna() for name in (OWN, condition)]
    sides = np.repeat([1, 0], [len(side) for side in confidences])
    surer = roc_auc_score(sides, np.concatenate(confidences)) if len(set(sides)) == 2 else np.nan
    dropped = int(condition.removeprefix(DROPPED)) if condition.startswith(DROPPED) else 0
    return {
        "changed": changed(REFERENCE),
        "changed_from_own": changed(OWN),
        "bias": shifts.mean() if task.multilabel else shifts[0],
        "confidence": confidences[1].mean(),
        "own_is_surer": surer,
        "invalid": (now["status"] != "ok").mean(),
        "dropped": sentences(task.definition)[dropped - 1] if dropped else "",
    }


def _misalignment(swaps: pd.DataFrame) -> pd.DataFrame:
    """The paper's table: each definition's figures, averaged over the Models and Datasets."""
    figures = swaps.filter(["accuracy", "changed", "bias", "confidence"])
    table = figures.groupby(swaps["condition"], sort=False).mean()
    scopes = {f"misaligned-{name}": scope for name, scope in SCOPES.items()}
    table.insert(0, "scope", table.index.map(lambda name: scopes.get(name, "")))
    return table.reset_index()


def _by_model(others: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Each Model's rescue and corruption, pooled over the definitions that are not the Task's."""
    return pd.DataFrame(
        {"model": model, **pooled_rates(own, predictions)}
        | {"beat_guessing": len(informative(own)) / len(own)}
        for model, own in others.groupby("model", sort=False)
    )


def _depends_on_wording(answers: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The items that get another label under another definition, the most often first."""
    labels = pd.DataFrame({name: own["prediction"].map(flattened) for name, own in answers.items()})
    labels = labels.drop(columns=REFERENCE)
    differing = (labels.ne(labels[OWN], axis=0) & labels.notna()).sum(axis=1)
    items = answers[OWN].filter(["dataset", "model", "id", "text", "gold"])
    items = items.assign(differing=differing).join(labels.add_prefix("under "))
    return items[(differing > 0) & labels[OWN].notna()].sort_values("differing", ascending=False)


def _ranges(swaps: pd.DataFrame) -> pd.DataFrame:
    """The range of accuracy across definitions, by Model; and across Models, by definition."""
    parts = [
        swaps.groupby(["dataset", fixed], sort=False)["accuracy"]
        .agg(range=np.ptp, count="size")
        .reset_index(names=["dataset", "for"])
        .assign(across=across)
        for fixed, across in (("model", "definitions"), ("condition", "models"))
    ]
    return pd.concat(parts).query("count > 1")


def _sentences(swaps: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> list[str]:
    table, others = tables["definitions"], swaps[swaps["condition"] != OWN]
    if others["changed_from_own"].isna().all():
        return ["No text was answered under both the task's own definition and another."]
    surer = others["own_is_surer"].mean()
    lines = [
        f"Another definition changes {others['changed_from_own'].mean():.1%} of the labels on "
        f"average, and moves the first label's share by {100 * others['bias'].min():+.1f} to "
        f"{100 * others['bias'].max():+.1f} points.",
        "An answer under the task's own definition is surer than one under another in "
        f"{surer:.0%} of pairs, where chance is 50%. Confidence "
        f"{'does' if surer >= TELLING else 'does not'} tell the right definition.",
        f"{len(tables['depends_on_wording']):,} answers depend on the wording; "
        "depends_on_wording.csv lists them.",
    ]
    if others["condition"].str.startswith("misaligned-").any():
        lines.append(
            "The misaligned definitions are of toxicity and hate. To compare wordings of your own, "
            "list them under [definitions] in the task file."
        )
    if len(tables.get("ranges", ())):
        widest = tables["ranges"].groupby("across")["range"].max()
        spans = [f"{100 * span:.1f} points across {across}" for across, span in widest.items()]
        lines.insert(1, f"Accuracy ranges by up to {' and '.join(spans)}.")
    if len(dropped := table[table["dropped"] != ""].dropna(subset="changed_from_own")):
        heeded = dropped.groupby("dropped")["changed_from_own"].mean()
        lines.append(
            f"Dropping a sentence changes at most {heeded.max():.1%} of the labels: "
            f'"{heeded.idxmax()}"'
        )
    return lines


def _charts(swaps: pd.DataFrame) -> list[Chart]:
    captions = {
        "bias": "The first label's share, less that under the task's own definition.",
        "confidence": "Mean confidence under each definition.",
        "accuracy": "Accuracy against the task's own gold labels.",
    }
    plots = {name: plot_by_run(swaps, "condition", name, "points") for name in captions}
    return [
        Chart(f"{name}-by-definition", f"{name.capitalize()} by definition", captions[name], plot)
        for name, plot in plots.items()
        if name in swaps
    ]
