"""The same paired comparison, made from earlier runs with no model call."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstick.errors import UnstickError
from unstick.evaluation.keys import KEY, MAJORITY, REFERENCE, Key
from unstick.evaluation.majority import majority_predictions, majority_row
from unstick.experiments.comparison import judged
from unstick.experiments.result import Result
from unstick.experiments.revision.versions import on_shared_items, on_versions, versions_table
from unstick.experiments.tables import with_measures
from unstick.objectives import Objective
from unstick.task import Task
from unstick.tracking.findings import RUN_ID, Findings
from unstick.tracking.folder import check_folder, results_folder
from unstick.tracking.reading import read_folder, read_run
from unstick.tracking.runs.parent import ParentRun

JOINED = ("results", "prompts", "trials", "validation", "rules", "predictions")


def compare_runs(runs: Sequence[str], out: str | Path | None) -> Result:
    if len(set(runs)) < 2:
        raise UnstickError("Name at least two different runs to compare.")
    found: dict[str, Findings] = {}
    sources = {}
    for run in runs:
        is_folder = (folder := Path(run).expanduser()).is_dir()
        findings = read_folder(folder) if is_folder else read_run(run)
        name = findings.facts[RUN_ID] if is_folder else run
        found[name], sources[name] = findings, run
    if len(found) < 2:
        raise UnstickError("Those are one and the same run. Name two different ones.")
    runs, first, last = list(found), *(list(found.values())[at] for at in (0, -1))
    [(dataset, task)] = first.tasks.items()
    models: dict[str, dict[str, str]] = {}
    for run, findings in found.items():
        [own] = findings.tasks.values()
        if _labels(own) != _labels(task):
            raise UnstickError(f"Runs {runs[0]} and {run} have different labels.")
        if findings.facts["objective"] != first.facts["objective"]:
            raise UnstickError(f"Runs {runs[0]} and {run} aimed at different objectives.")

        for name, record in findings.facts["models"].items():
            if _answering(models.setdefault(name, record)) != _answering(record):
                raise UnstickError(f"The runs used different versions of {name}, under one name.")

    found, on_items = on_shared_items(found)
    notes = [*first.notes, *on_items]
    if not all(each.tables["split"].equals(first.tables["split"]) for each in found.values()):
        notes.append(
            "The runs had different validation rows, so the choice among them is partly luck."
        )
    tables, origins = _joined(found, dataset)
    if "items" in last.tables:
        tables["items"] = last.tables["items"].assign(dataset=dataset)
    notes += _add_missing_majority(tables, task)
    predictions = tables.pop("predictions")
    objective = Objective.parse(first.facts["objective"], task)
    tables["results"] = with_measures(tables["results"], predictions, {dataset: objective})
    tables["versions"] = versions_table({sources[run]: found[run] for run in runs}, objective)
    facts = first.facts | {"models": models, "runs": ", ".join(runs)}
    joined = replace(first, study="compare", tables=tables, predictions=predictions)

    def command(winner: pd.Series) -> list[str]:
        run, name = origins[winner["model"], winner["condition"]]
        model = ["--model", winner["model"]] * (len(found[run].facts["models"]) > 1)
        return [
            "export",
            sources[run],
            "--condition",
            name,
            *model,
            "--output",
            "annotator",
        ]

    findings, _ = judged(replace(joined, facts=facts, notes=notes), objective, command)

    remarks = [*on_versions(tables["versions"]), *notes[len(first.notes) :]]
    findings = findings.remarking(*remarks)
    folder = results_folder(out, f"compare {dataset}")
    check_folder(folder, "compare")
    with ParentRun(f"compare {dataset}", list(models)) as parent:
        parent.publish(findings, [], folder)
    return Result(findings, folder, [], parent.id, parent.problem)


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


def _labels(task: Task) -> tuple[object, ...]:
    return task.multilabel, task.names if task.ordered else sorted(task.names)


def _joined(
    found: dict[str, Findings], dataset: str
) -> tuple[dict[str, pd.DataFrame], dict[tuple[str, str], tuple[str, str]]]:
    """The tables and, for each Model and Condition in them, its run and its name there.

    A Model's zero-shot and majority class are its first. Other namesakes get their run's id.
    """
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    origins = {}
    taken: set[Key] = set()
    for run, findings in found.items():
        keys, renamed = list(map(Key.of, findings.tables["results"].to_dict("records"))), []
        for key in (key._replace(dataset=dataset) for key in keys):
            new = key._replace(condition=f"{key.condition} ({run[:6]})") if key in taken else key
            if key not in taken or key.condition not in (REFERENCE, MAJORITY):
                renamed.append((key.model, key.name, new.name, new.condition))
                origins[key.model, new.name] = run, key.name
            taken.add(key)
        names = pd.DataFrame(renamed, columns=[*KEY[1:], "new", "base"])
        own = findings.tables | {"predictions": findings.predictions}
        for name in (name for name in JOINED if name in own):
            table = own[name].merge(names, on=KEY[1:])
            new_name, base = table.pop("new"), table.pop("base")
            bases = {"base_condition": base} if name == "results" else {}
            parts[name].append(table.assign(dataset=dataset, condition=new_name, **bases))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}, origins
