"""A codebook with several variables: a comparison for each, and one result that joins them."""

import shlex
from dataclasses import replace
from typing import Any

import pandas as pd

from unstick.codebook import Codebook
from unstick.errors import UnstickError
from unstick.experiments.comparison import annotating, prepare
from unstick.experiments.result import Result
from unstick.experiments.study import Study
from unstick.models.spending import confirm_spend
from unstick.settings import Settings
from unstick.tracking.exports.export import BEST
from unstick.tracking.findings import RUN_ID, Findings
from unstick.tracking.folder import check_folder, results_folder
from unstick.tracking.runs.parent import ParentRun

FOR_ONE_VARIABLE = ("definition", "label_column", "adjudicated_column", "programs")
JOINED = ("results", "agreement")


def compare_variables(source: Any, codebook: Codebook, settings: Settings) -> Result:
    """Each variable's results go in a folder of its name, inside that of the whole."""
    for option in filter(lambda option: getattr(settings, option), FOR_ONE_VARIABLE):
        raise UnstickError(
            f"--{option.replace('_', '-')} is about one variable, and the task has several: "
            f"{', '.join(codebook.tasks)}. Say it in the task file, or give a task with one."
        )
    studies: dict[str, Study] = {}
    for name, task in codebook.tasks.items():
        first = next(iter(studies.values()), None)
        studies[name] = Study("optimize", [source], replace(settings, task=task), beside=first)
    study = next(iter(studies.values()))
    title = f"optimize {study.datasets[0].name}"
    out = results_folder(settings.out, title)
    for name, own in studies.items():
        own.out = out / name
    previews, works = zip(*map(prepare, studies.values()), strict=True)
    preview = _joined(dict(zip(studies, previews, strict=True)))
    if settings.dry_run:
        return Result.of_preview("optimize", preview)
    for folder in out, *(own.out for own in studies.values()):
        check_folder(folder, "optimize")
    confirm_spend(preview, settings)

    with ParentRun(title) as parent:
        pairs = zip(studies.items(), works, strict=True)
        results = {name: own.track(work, parent.id) for (name, own), work in pairs}
        command = shlex.join(["unstick", *annotating(out / BEST)])
        findings = _findings({name: result.findings for name, result in results.items()}, command)
        parent.publish(findings, [], out)
    problems = [parent.problem, *(result.tracking_problem for result in results.values())]
    return Result(findings, out, [], parent.id, next(filter(None, problems), None), results)


def _findings(variables: dict[str, Findings], command: str) -> Findings:
    each = variables.items()
    tables = {table: _joined({name: own.tables[table] for name, own in each}) for table in JOINED}
    predictions = _joined({name: own.predictions for name, own in each})
    facts = next(iter(variables.values())).facts | {"variables": ", ".join(variables)}
    facts = {n: v for n, v in facts.items() if n not in (RUN_ID, "objective", "versions_scored")}
    references = {entry for _, own in each for entry in own.methods[1:]}
    return Findings(
        "optimize",
        [f"{name}: {own.summary[0]}" for name, own in each],
        tables,
        predictions,
        list(dict.fromkeys(note for _, own in each for note in own.notes)),
        facts,
        methods=[*(own.methods[0] for _, own in each), *sorted(references)],
        variables={name: _leading_to(command, own) for name, own in each},
    )


def _leading_to(command: str, findings: Findings) -> Findings:
    return replace(findings, answer=findings.answer and replace(findings.answer, command=command))


def _joined(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    named = [table.assign(variable=name) for name, table in tables.items()]
    joined = pd.concat(named, ignore_index=True)
    return joined[["variable", *joined.columns.drop("variable")]]
