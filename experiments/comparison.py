"""The main job: hand-written prompts against optimized ones, and a winner to ship."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from unstick.experiments import breakdowns
from unstick.experiments.conditions import Condition, choose_conditions
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.result import Result
from unstick.experiments.runner import final_program
from unstick.experiments.settings import Settings
from unstick.experiments.study import Job, Study
from unstick.experiments.tables import tabulate
from unstick.experiments.verdict import Verdict
from unstick.tracking.export import BEST, BEST_PROMPT, Export
from unstick.tracking.findings import Findings


def compare_conditions(source: Any, settings: Settings) -> Result:
    study = Study("optimize", [source], settings)
    jobs = study.jobs(partial(asked_conditions, study))
    return study.conduct(study.preview(jobs), partial(_work, study, jobs))


def asked_conditions(
    study: Study, dataset: Dataset, default: Sequence[str] | None = None
) -> list[Condition]:
    conditions, notes = choose_conditions(study.settings.conditions or default, dataset.task)
    study.note(*notes)
    return conditions


def _work(study: Study, jobs: list[Job]) -> tuple[Findings, list[Export]]:
    runs = study.run(jobs)
    tables, predictions = tabulate(study.first_seed_runs)
    verdict = Verdict(tables, predictions, jobs[0].setup.objective)
    results, summary = tables["results"], verdict.sentences()
    tables["gains"] = verdict.gains()
    if len(by_model := breakdowns.by_model(results, predictions)):
        tables["by_model"] = by_model
    if "disputed" in predictions:
        tables |= breakdowns.coder_tables(
            runs[0].dataset.rows, results, predictions, verdict.winner
        )
    if study.settings.repeats > 1:
        tables["repeats"] = pd.concat(
            tabulate([run])[0]["results"].assign(seed=run.entries[0].setup.seed) for run in runs
        )
        tables["results"] = breakdowns.with_spread(results, tables["repeats"])
    exports = _exports(study, verdict)
    return study.findings(summary, tables, predictions), exports


def _exports(study: Study, verdict: Verdict) -> list[Export]:
    """Every Program; after cross-validation, only those that are fitted again to be shipped."""
    shipped = {BEST: verdict.winner}
    if verdict.winner["kind"] == "trained":
        shipped[BEST_PROMPT] = verdict.best_prompt
    exports = []
    for run in study.first_seed_runs:
        for entry in run.entries:
            key = run.key(entry)
            folders = tuple(
                name for name, row in shipped.items() if key.items() <= dict(row).items()
            )
            if folders or len(run.plan.splits) == 1:
                texts = list(run.plan.final["text"])
                exports.append(Export(key, final_program(entry, run.plan), texts, folders))
    return exports
