"""How much the labels depend on the definition's wording, and whether confidence shows it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from unstick.experiments.cautions import cautions
from unstick.experiments.charts import with_run_names
from unstick.experiments.conditions import Condition, choose_conditions, with_definition
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.job import Job
from unstick.experiments.preview import preview
from unstick.experiments.result import Result
from unstick.experiments.settings import StudySettings
from unstick.experiments.study import Study
from unstick.experiments.tables import labelled_only, pooled_predictions, tabulate
from unstick.programs.counts import Flags
from unstick.programs.errors import UnstickError
from unstick.programs.handwritten import MISALIGNED
from unstick.programs.task import Task, sentences
from unstick.tracking.export import Export
from unstick.tracking.findings import KEY, REFERENCE, Chart, Findings, informative, rows_of
from unstick.tracking.spreadsheet import flattened

OWN, DROPPED = "definition", "without-sentence-"
# The AUROC from which confidence is said to tell two definitions apart.
TELLING = 0.7


def definitions(sources: Sequence[Any], settings: StudySettings) -> Result:
    study = Study(
        "definitions",
        sources or [None],
        settings,
        sizes=settings.sizes(30, 1000),
        needs_labels=False,
    )
    jobs = study.jobs(_conditions)
    return study.conduct(preview(jobs), partial(_work, study, jobs))


def _conditions(dataset: Dataset) -> list[Condition]:
    task = dataset.task
    if not task.definition:
        raise UnstickError(f"{dataset.name} has no definition to vary. Give one with --definition.")
    others = list(task.definitions) or [f"misaligned-{name}" for name in MISALIGNED]
    conditions, _ = choose_conditions([OWN, *others], task)
    parts = sentences(task.definition)
    for at in range(len(parts)) if len(parts) > 1 else ():
        conditions.append(
            with_definition(f"{DROPPED}{at + 1}", " ".join(parts[:at] + parts[at + 1 :]))
        )
    return [condition.as_it_answers() for condition in conditions]


def _work(study: Study, jobs: list[Job]) -> tuple[Findings, list[Export]]:
    study.run(jobs)
    runs = study.first_seed_runs
    predictions = pooled_predictions(runs)
    measured = tabulate(labelled_only(runs))[0] if labelled_only(runs) else {}
    rows, sensitive = [], []
    for run in runs:
        task, keys = run.dataset.task, [run.key(entry) for entry in run.entries]
        answers = {key["condition"]: rows_of(predictions, key) for key in keys}
        rows += [key | _against_own(task, key["condition"], answers) for key in keys[1:]]
        sensitive.append(_depends_on_wording(answers))

    table = pd.DataFrame(rows)
    if measured:
        results = measured["results"].assign(rescue=informative(measured["results"])["rescue"])
        table = table.merge(
            results[[*KEY, "accuracy", "rescue", "corruption", "standing"]], how="left"
        )
    tables = {"definitions": table, "depends_on_wording": pd.concat(sensitive)}
    swaps = table[~table["condition"].str.startswith(DROPPED)]
    if measured:
        tables["ranges"] = _ranges(swaps.dropna(subset="accuracy"))
    summary = _sentences(table, swaps, tables) + cautions(measured.get("results"), predictions)
    return study.findings(summary, tables | measured, predictions, _charts(swaps)), []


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


def _depends_on_wording(answers: dict[str, pd.DataFrame]) -> pd.DataFrame:
    labels = pd.DataFrame(
        {
            name: own["prediction"].map(flattened)
            for name, own in answers.items()
            if name != REFERENCE
        }
    )
    others = (
        labels.ne(labels[OWN], axis=0) & labels.notna() & labels[OWN].notna().to_numpy()[:, None]
    )
    items = (
        answers[OWN]
        .filter(["dataset", "model", "id", "text", "gold"])
        .assign(differing=others.sum(axis=1))
    )
    return (
        items.join(labels.add_prefix("under "))
        .query("differing > 0")
        .sort_values("differing", ascending=False)
    )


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


def _sentences(
    table: pd.DataFrame, swaps: pd.DataFrame, tables: dict[str, pd.DataFrame]
) -> list[str]:
    others = swaps[swaps["condition"] != OWN]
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
        spans = " and ".join(
            f"{100 * span:.1f} points across {across}" for across, span in widest.items()
        )
        lines.insert(1, f"Accuracy ranges by up to {spans}.")
    if len(dropped := table[table["dropped"] != ""].dropna(subset="changed_from_own")):
        heeded = dropped.groupby("dropped")["changed_from_own"].mean()
        lines.append(
            f"Dropping a sentence changes at most {heeded.max():.1%} of the labels: "
            f'"{heeded.idxmax()}"'
        )
    return lines


def _charts(swaps: pd.DataFrame) -> list[Chart]:
    data = with_run_names(swaps)
    captions = {
        "bias": "The first label's share, less that under the task's own definition.",
        "confidence": "Mean confidence under each definition.",
        "accuracy": "Accuracy against the task's own gold labels.",
    }
    return [
        Chart(
            f"{name}-by-definition",
            f"{name.capitalize()} by definition",
            data,
            "condition",
            name,
            caption,
            series="run",
        )
        for name, caption in captions.items()
        if name in data
    ]
