"""The same paired comparison, made from earlier MLflow runs with no model call."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstick.experiments.comparison import judged
from unstick.experiments.majority import majority_predictions, majority_row
from unstick.experiments.result import Result
from unstick.experiments.tables import with_measures
from unstick.programs.counts import Objective
from unstick.programs.errors import UnstickError
from unstick.programs.task import Task
from unstick.tracking.findings import KEY, MAJORITY, REFERENCE, RUN_ID, THRESHOLD, Findings
from unstick.tracking.folder import check_folder, results_folder, run_id_of, save
from unstick.tracking.reading import read_run
from unstick.tracking.runs import ParentRun
from unstick.tracking.spreadsheet import flattened

JOINED = ("results", "prompts", "trials", "validation")


def compare_runs(runs: Sequence[str], out: str | Path | None) -> Result:
    if len(set(runs)) < 2:
        raise UnstickError("Name at least two different runs to compare.")
    runs = list(map(run_id_of, runs))
    found = {run: read_run(run) for run in runs}
    first = found[runs[0]]
    [(dataset, task)] = first.tasks.items()
    models: dict[str, dict[str, str]] = {}
    for run, findings in found.items():
        if _items(findings) != _items(first):
            raise UnstickError(
                f"Runs {runs[0]} and {run} have different test items, so cannot be paired."
            )
        if findings.facts["objective"] != first.facts["objective"]:
            raise UnstickError(f"Runs {runs[0]} and {run} aimed at different objectives.")

        for name, record in findings.facts["models"].items():
            if _answering(models.setdefault(name, record)) != _answering(record):
                raise UnstickError(f"The runs used different versions of {name}, under one name.")

    notes = list(first.notes)
    if not all(each.tables["split"].equals(first.tables["split"]) for each in found.values()):
        notes.append(
            "The runs had different validation rows, so the choice among them is partly luck."
        )
    tables = _joined(found, dataset)
    notes += _add_missing_majority(tables, task)
    predictions = tables.pop("predictions")
    objective = Objective.parse(first.facts["objective"], task)
    tables["results"] = with_measures(tables["results"], predictions, {dataset: objective})
    facts = first.facts | {"models": models, "runs": ", ".join(runs)}
    findings, _ = judged(
        replace(
            first, study="compare", tables=tables, predictions=predictions, facts=facts, notes=notes
        ),
        objective,
    )

    findings.summary.extend(notes[len(first.notes) :])
    folder = results_folder(out, f"compare {dataset}")
    check_folder(folder, "compare")
    with ParentRun(f"compare {dataset}") as parent:
        findings.facts[RUN_ID] = parent.id
        problem = parent.log(findings, [], save(findings, [], folder))
    return Result(findings, folder, [], parent.id, problem)


def _add_missing_majority(tables: dict[str, pd.DataFrame], task: Task) -> list[str]:
    """For runs that were stored without it. They hold no training labels. Returns notes."""
    added = []
    for _, own in tables["predictions"].groupby("model", sort=False):
        if MAJORITY not in set(own["condition"]):
            items = own[own["condition"] == REFERENCE]
            folds = [items["fold"] == fold for fold in range(items["fold"].nunique())]
            labels = [items["gold"][rows if rows.all() else ~rows] for rows in folds]
            added.append(majority_predictions(items, task, labels))
    if not added:
        return []
    rows = pd.DataFrame(map(majority_row, added))
    tables["results"] = pd.concat([tables["results"], rows], ignore_index=True)
    tables["predictions"] = pd.concat([tables["predictions"], *added], ignore_index=True)
    return ["The runs did not store their majority class, so it comes from the test items' labels."]


def _answering(record: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in record.items() if name not in ("date", "device")}


def _items(findings: Findings) -> set[tuple[object, ...]]:
    rows = findings.predictions
    return set(
        zip(rows["id"], rows["text"], rows["gold"].map(flattened), rows["fold"], strict=True)
    )


def _joined(found: dict[str, Findings], dataset: str) -> dict[str, pd.DataFrame]:
    """A Model's zero-shot and majority class are its first. Other namesakes get their run's id."""
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in (*JOINED, "predictions")}
    taken: set[tuple[str, str]] = set()
    for run, findings in found.items():
        names = findings.tables["results"][KEY[1:]].assign(new=None)
        for at, model, condition in names[KEY[1:]].itertuples():
            base, mark, _ = condition.partition(THRESHOLD)
            if (model, condition) not in taken:
                names.loc[at, "new"] = condition
            elif base not in (REFERENCE, MAJORITY):
                names.loc[at, "new"] = f"{base} ({run[:6]}){mark}"
        taken |= set(zip(names["model"], names["condition"], strict=True))
        for name, table in (findings.tables | {"predictions": findings.predictions}).items():
            if name in parts:
                table = table.merge(names.dropna(), on=KEY[1:])
                parts[name].append(
                    table.assign(dataset=dataset, condition=table["new"].astype("str")).drop(
                        columns="new"
                    )
                )
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
