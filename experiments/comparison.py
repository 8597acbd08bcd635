"""The main job: hand-written prompts against optimized ones, and a winner to ship."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from unstick.data.dataset import Dataset
from unstick.evaluation import breakdowns
from unstick.evaluation.cautions import cautions
from unstick.evaluation.coders import coder_tables
from unstick.evaluation.keys import KEY, Key
from unstick.evaluation.verdict import Verdict
from unstick.experiments.conditions import Condition, choose_conditions
from unstick.experiments.preview import Job, preview
from unstick.experiments.result import Result
from unstick.experiments.runner import final_program
from unstick.experiments.study import Study
from unstick.experiments.tables import tabulate
from unstick.objectives import Objective
from unstick.settings import Settings
from unstick.tracking.exports.export import BEST, BEST_PROMPT, Export
from unstick.tracking.findings import Findings
from unstick.tracking.report.charts import comparison_charts


def compare_conditions(source: Any, settings: Settings) -> Result:
    study = Study("optimize", [source], settings)
    jobs = study.jobs(partial(asked_conditions, study))
    return study.conduct(preview(jobs), partial(_work, study, jobs))


def asked_conditions(
    study: Study, dataset: Dataset, default: Sequence[str] | None = None
) -> list[Condition]:
    names = study.settings.conditions or default
    conditions, notes = choose_conditions(names, dataset.task, study.modules, study.optimizers)
    study.note(*notes)
    return conditions


def judged(findings: Findings, objective: Objective) -> tuple[Findings, Verdict]:
    """Add the verdict, and the tables and figures that go with it."""
    tables, predictions = dict(findings.tables), findings.predictions
    verdict = Verdict(tables, predictions, objective)
    results = tables["results"]
    tables["results"] = results.assign(winner=(results[KEY] == verdict.winner[KEY]).all(axis=1))
    tables["gains"] = verdict.gains
    tables["by_label"] = breakdowns.by_label(predictions, verdict.winner)
    if len(by_model := breakdowns.by_model(results, predictions)):
        tables["by_model"] = by_model
    charts = comparison_charts(tables, predictions)
    summary = verdict.sentences() + cautions(results, predictions)
    return replace(findings, summary=summary, tables=tables, charts=charts), verdict


def _work(study: Study, jobs: list[Job]) -> tuple[Findings, list[Export]]:
    runs = study.run(jobs)
    tables, predictions = tabulate(study.first_seed_runs)
    if study.settings.repeats > 1:
        tables["repeats"] = pd.concat(
            tabulate([run])[0]["results"].assign(seed=run.entries[0].setup.seed) for run in runs
        )
        tables["results"] = breakdowns.with_spread(tables["results"], tables["repeats"])
    findings, verdict = judged(study.findings([], tables, predictions), jobs[0].setup.objective)
    if "disputed" in predictions:
        findings.tables.update(
            coder_tables(runs[0].dataset, tables["results"], predictions, verdict.winner)
        )
    exports = _exports(study, verdict)
    if "rules" in tables and len(runs[0].plan.splits) == 1:
        _save_rules(findings, verdict)
    if len(runs[0].plan.splits) > 1:
        prompts = tables["prompts"]
        for export in exports:
            names = [export.key._replace(threshold=rule).name for rule in (False, True)]
            same = prompts["condition"].isin(names) & (prompts["model"] == export.key.model)
            prompts.loc[same, "prompt"] = export.program.describe()
        study.notes += [
            verdict.on_choosing,
            "Prompts are shown as in the first fold, and the exported ones as shipped.",
        ]
    return findings, exports


def _save_rules(findings: Findings, verdict: Verdict) -> None:
    """Add the kept rules to the saved Task.

    Cross-validation tests on every row, so a later run would have seen its test items in them.
    """
    rules, [(name, task)] = findings.tables["rules"], findings.tasks.items()
    kept = rules["rule"][rules["kept"] & (rules["model"] == verdict.best_prompt["model"])]
    findings.tasks[name] = task.model_copy(update={"rules": [*dict.fromkeys([*task.rules, *kept])]})


def _exports(study: Study, verdict: Verdict) -> list[Export]:
    """Every Program; after cross-validation, only those that are fitted again to be shipped."""
    shipped = {BEST: verdict.winner}
    if verdict.winner["kind"] == "trained":
        shipped[BEST_PROMPT] = verdict.best_prompt
    exports = []
    for run in study.first_seed_runs:
        for entry in run.entries:
            key = run.key(entry)
            folders = tuple(name for name, row in shipped.items() if key == Key.of(row))
            if folders or len(run.plan.splits) == 1:
                texts = list(run.plan.final["text"])
                exports.append(Export(key, final_program(entry, run.plan), texts, folders))
    return exports
