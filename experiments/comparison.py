"""The main job: hand-written prompts against optimized ones, and a winner to ship."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.data.dataset import Dataset
from unstick.data.splits.plan import Plan
from unstick.data.wording import listed
from unstick.evaluation import breakdowns
from unstick.evaluation.answer import Answer
from unstick.evaluation.cautions import cautions
from unstick.evaluation.choice import MODEL_FREE, PROMPTS, best, ranked
from unstick.evaluation.coders.tables import coder_tables
from unstick.evaluation.glossary import measure_name
from unstick.evaluation.keys import KEY, Key
from unstick.evaluation.verdict import Verdict
from unstick.experiments.conditions import Condition, choose_conditions
from unstick.experiments.inputs import hash_of_test_items
from unstick.experiments.preview import Job, preview
from unstick.experiments.result import Result
from unstick.experiments.revision.learning_curve import learning_curve, on_more_labels
from unstick.experiments.revision.training_rows import suspect_labels, training_errors
from unstick.experiments.runner import ConditionResult
from unstick.experiments.study import Study, Work
from unstick.experiments.tables import tabulate
from unstick.objectives import Objective
from unstick.programs.state import own_class
from unstick.settings import Settings
from unstick.task import Learnt
from unstick.tracking.exports.export import BEST, BEST_PROMPT, Export
from unstick.tracking.findings import Findings
from unstick.tracking.methods import methods
from unstick.tracking.report.charts import comparison_charts, learning_chart


def compare_conditions(source: Any, settings: Settings) -> Result:
    study = Study("optimize", [source], settings)
    return study.conduct(*prepare(study))


def prepare(study: Study) -> tuple[pd.DataFrame, Work]:
    """A comparison's preview, and its work."""
    jobs = study.jobs(partial(asked_conditions, study))
    return preview(jobs), partial(_work, study, jobs)


def annotating(export: Path, module: str = "") -> list[str]:
    """The arguments of the command that labels a corpus with an export."""
    own = ["--module", f"FILE.py:{module}"] * bool(module)
    return ["annotate", "corpus.csv", "--program", str(export), *own, "--output", "labelled.csv"]


def asked_conditions(
    study: Study, dataset: Dataset, default: Sequence[str] | None = None
) -> list[Condition]:
    names = study.settings.conditions or default
    conditions, notes = choose_conditions(names, dataset.task, study.modules, study.optimizers)
    study.note(*notes)
    return conditions


def judged(
    findings: Findings, objective: Objective, command: Callable[[pd.Series], list[str]]
) -> tuple[Findings, Verdict]:
    """Add the verdict, with its tables and figures. `command` says what to run with the winner."""
    tables, predictions = dict(findings.tables), findings.predictions
    verdict = Verdict(tables, predictions, objective)
    results = tables["results"]
    tables["results"] = results.assign(winner=(results[KEY] == verdict.winner[KEY]).all(axis=1))
    tables["gains"] = verdict.gains
    tables["by_label"] = breakdowns.by_label(predictions, verdict.winner)
    if len(by_model := breakdowns.by_model(results, predictions)):
        tables["by_model"] = by_model
    summary = verdict.sentences()
    if results["model"].nunique() > 1:
        tables["models"] = verdict.models()
        summary += list(tables["models"]["finding"].dropna())
    summary += cautions(results, predictions)
    charts = comparison_charts(tables, predictions)
    answer = Answer.of(verdict, shlex.join(["unstick", *command(verdict.winner)]))
    return replace(findings, summary=summary, tables=tables, charts=charts, answer=answer), verdict


def _work(study: Study, jobs: list[Job]) -> tuple[Findings, list[Export]]:
    runs = study.run(jobs, to_ship=True)
    tables, predictions = tabulate(study.first_seed_runs)
    if len(columns := tables["items"].filter(regex="^column:").columns):
        names = listed(name.partition(":")[2] for name in columns)
        study.note(f"The report and MLflow hold the test items' common values of {names}.")
    if study.settings.repeats > 1:
        tables["repeats"] = pd.concat(
            tabulate([run])[0]["results"].assign(seed=run.entries[0].setup.seed) for run in runs
        )
        tables["results"] = breakdowns.with_spread(tables["results"], tables["repeats"])

    def command(winner: pd.Series) -> list[str]:
        return annotating(study.out / BEST, own_class(_entry(study, winner).program))

    findings = study.findings([], tables, predictions)
    findings, verdict = judged(findings, jobs[0].setup.objective, command)
    dataset, plan, won = runs[0].dataset, runs[0].plan, verdict.chosen.outcome.table
    findings.tables.update(coder_tables(dataset, tables["results"], predictions, won))
    if len(plan.splits) > 1:
        study.notes += [verdict.on_choosing, "Prompts are shown as shipped: fitted on all rows."]
    elif "rules" in tables:
        _save_rules(findings, verdict, plan)
    findings = _for_revising(study, findings, verdict)
    written = methods(findings, verdict, dataset, plan, _entry(study, verdict.winner).program)
    return replace(findings, methods=written), _exports(study, verdict)


def _entry(study: Study, row: pd.Series) -> ConditionResult:
    runs = study.first_seed_runs
    return next(entry for run in runs for entry in run.entries if run.key(entry) == Key.of(row))


def _for_revising(study: Study, findings: Findings, verdict: Verdict) -> Findings:
    """Add what to read before the next version, and how many versions there have been."""
    run, tables = study.runs[0], findings.tables
    prompts = ranked(tables).loc[lambda rows: rows["kind"].isin(PROMPTS)]
    # Only the errors of a prompt that holds the definition say what the definition lacks.
    informed = prompts[
        prompts["prompt"].str.contains(run.dataset.task.definition.strip(), regex=False)
    ]
    prompt = best(informed if len(informed) else prompts)
    errors = training_errors(_entry(study, prompt), run.plan.final)
    tables["training_errors"] = errors.assign(condition=prompt["condition"])
    tables["suspect_labels"] = suspect_labels(_entry(study, verdict.winner), run.plan.final)
    if len(run.plan.splits) > 1:
        study.note(
            "Under cross-validation, the training errors are test items too. If you will revise "
            "the codebook from them, first set test items aside with --test-size."
        )
    for entry in (entry for entry in run.entries if entry.condition.name == MODEL_FREE):
        if len(curve := learning_curve(entry, run.plan)) > 1:
            tables["learning_curve"] = curve
            measure = measure_name(verdict.objective.name)
            findings.summary.append(advice := on_more_labels(curve, measure))
            findings.charts.append(learning_chart(curve, measure, advice))

    assert study.parent
    count = study.parent.count_versions(run.dataset.task, verdict.chosen.outcome.table)
    findings.facts.update({"versions_scored": count} if count else {})
    warning = (
        f"{count} versions of the codebook have been scored on these test items. If you keep the "
        "one that scores best, its score is too high: confirm it on new labels."
    )
    return findings.remarking(warning) if count and count > 1 else findings


def _save_rules(findings: Findings, verdict: Verdict, plan: Plan) -> None:
    """Add the rules that were learnt and kept to the saved Task."""
    rules, [(name, task)] = findings.tables["rules"], findings.tasks.items()
    kept = rules["rule"][rules["kept"] & (rules["model"] == verdict.best_prompt["model"])]
    if new := [rule for rule in kept if rule not in task.rules]:
        learnt = Learnt(rules=new, test_items=hash_of_test_items(plan))
        findings.tasks[name] = task.model_copy(update={"learnt": learnt})


def _exports(study: Study, verdict: Verdict) -> list[Export]:
    """Every Program of the first seed."""
    shipped = {BEST: verdict.winner}
    if verdict.winner["kind"] == "trained":
        shipped[BEST_PROMPT] = verdict.best_prompt
    exports: list[Export] = []
    for run in study.first_seed_runs:
        for entry in run.entries:
            key, texts = run.key(entry), list(run.plan.final["text"])
            folders = tuple(name for name, row in shipped.items() if key == Key.of(row))
            exports.append(Export(key, entry.program, texts, folders, len(exports) + 1))
    return exports
