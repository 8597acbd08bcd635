"""Whether a Model's own idea of the concept matches the definition, and whether that matters."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from unstick.experiments.cautions import cautions
from unstick.experiments.choice import MODEL_FREE
from unstick.experiments.comparison import asked_conditions
from unstick.experiments.conditions import Condition, choose_conditions
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.inputs import read_task
from unstick.experiments.job import Job
from unstick.experiments.preview import preview, preview_of_writing
from unstick.experiments.result import Result
from unstick.experiments.settings import StudySettings, several
from unstick.experiments.studies import memorization
from unstick.experiments.study import Study
from unstick.experiments.tables import labelled_only, tabulate
from unstick.programs.embeddings import DEFAULT_ENCODER, Encoder
from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Model, Sampling
from unstick.programs.task import Task
from unstick.tracking.export import Export
from unstick.tracking.findings import MAJORITY, REFERENCE, Chart, Findings

ENCODERS = (DEFAULT_ENCODER, "sentence-transformers/all-mpnet-base-v2")
CONDITIONS = ("definition", "few-shot", "few-shot-definition")
EXPLAINING = Sampling(max_tokens=200, temperature=0.2)
QUESTION = 'In two or three sentences, explain what "{concept}" means when labelling a text.'
MEASURES = ["familiarity", *memorization.MEASURES]
LEAST_FREEDOM = 3
LEAST_WORDS = 6


def familiarity(sources: Sequence[Any], settings: StudySettings) -> Result:
    alone = not sources and settings.task is not None
    study = Study(
        "familiarity",
        [] if alone else sources or [None],
        settings,
        settings.sizes(30, 300),
        needs_labels=False,
    )
    tasks = {dataset.name: dataset.task for dataset in study.datasets}
    if alone:
        task = read_task(settings.task)
        tasks["task"] = task.with_definition(settings.definition or task.definition)
    for name, task in tasks.items():
        if not (task.concept and task.definition):
            raise UnstickError(
                f"Familiarity needs a `concept` and a `definition` in the task file of {name}."
            )
    encoders = [Encoder(name, may_be_hosted=True) for name in several(settings.encoder) or ENCODERS]
    jobs = study.jobs(partial(_conditions, study))

    continued = (1000 if settings.full else 40) * len(study.datasets)
    writing = [
        preview_of_writing(model, name, calls, tokens)
        for model in study.models
        for name, calls, tokens in (
            ("explanations", len(tasks), 220),
            ("continuations", continued, 80),
        )
    ]
    size = pd.concat([preview(jobs), *writing], ignore_index=True)
    return study.conduct(
        size,
        partial(_work, study, jobs, tasks, encoders, continued // max(len(study.datasets), 1)),
    )


def _conditions(study: Study, dataset: Dataset) -> list[Condition]:
    """Without labels there is no accuracy to relate, and nothing to train on."""
    if dataset.labelled:
        conditions = asked_conditions(study, dataset, CONDITIONS)
    else:
        conditions, _ = choose_conditions([REFERENCE], dataset.task)
    return [condition.as_it_answers() for condition in conditions]


def _work(
    study: Study, jobs: list[Job], tasks: dict[str, Task], encoders: list[Encoder], texts: int
) -> tuple[Findings, list[Export]]:
    table = pd.DataFrame(
        {"dataset": name, "model": model.name} | row
        for model in study.models
        for name, task in tasks.items()
        for row in _familiarity(model, task, encoders)
    )
    own = table[table["definition"] == "own"]
    ranking = own.groupby("model")["familiarity"].mean().sort_values(ascending=False)
    summary = [
        "Familiarity with the definition: "
        + ", ".join(
            f"{model} {score:.2f}" if score >= 0 else f"{model} has none"
            for model, score in ranking.items()
        )
        + ".",
        f"The encoders are {', '.join(encoder.name for encoder in encoders)}; scores from "
        "others are not comparable.",
    ]
    for row in own.itertuples():
        if len(row.explanation.split()) < LEAST_WORDS:
            summary.append(
                f"{row.model} wrote only {row.explanation!r} for {row.dataset}, which is no "
                "explanation, so a score there says little."
            )
    tables, predictions, charts = {"familiarity": table}, pd.DataFrame(), []
    if jobs:
        study.run(jobs)
        tables["memorization"] = pd.DataFrame(
            {"dataset": run.dataset.name, "model": run.entries[0].setup.model.name}
            | memorization.memorization(
                run.entries[0].setup.model, run.plan.splits[0].test["text"][:texts], Encoder()
            )
            for run in study.first_seed_runs
        )
    if runs := labelled_only(study.first_seed_runs):
        measured, predictions = tabulate(runs)
        pairs = measured["results"][["dataset", "model", "condition", "accuracy"]]
        # The accuracy of these two owes nothing to the Model.
        pairs = pairs[~pairs["condition"].isin([MAJORITY, MODEL_FREE])]
        pairs = pairs.merge(own[["dataset", "model", "familiarity"]]).merge(tables["memorization"])
        overall = pairs.groupby(["dataset", "model"], as_index=False)[
            ["accuracy", *MEASURES]
        ].mean()
        tables |= {
            "correlations": _correlations(pd.concat([overall.assign(condition="(mean)"), pairs]))
        } | measured
        summary[1:1] = map(
            _sentence, tables["correlations"].query("condition == '(mean)'").to_dict("records")
        )
        summary += cautions(measured["results"], predictions)
        caption = "A point for each model and data set; accuracy is the mean over the conditions."
        charts = [
            Chart(
                name,
                f"Accuracy against {name}",
                overall,
                name,
                "accuracy",
                caption,
                series="dataset",
            )
            for name in MEASURES[:2]
        ]
    return study.findings(list(dict.fromkeys(summary)), tables, predictions, charts), []


def _familiarity(model: Model, task: Task, encoders: list[Encoder]) -> list[dict[str, Any]]:
    """The Model is told the concept's name and nothing else."""
    [reply] = model.generate([QUESTION.format(concept=task.concept)], EXPLAINING)
    rows = []
    for name, definition in ({"own": task.definition} | task.definitions).items():
        pairs = {encoder.name: encoder.embed([reply.text, definition]) for encoder in encoders}
        usable = reply.status == "ok" and reply.text
        each = {
            name: float(np.clip(a @ b, 0, 1)) if usable else np.nan
            for name, (a, b) in pairs.items()
        }
        rows.append(
            {
                "definition": name,
                "familiarity": np.mean(list(each.values())),
                "explanation": reply.text,
            }
            | each
        )
    return rows


def partial_correlation(pairs: pd.DataFrame, measure: str) -> dict[str, Any]:
    """Of the measure with accuracy, controlling for the data set, with Fisher's interval."""
    pairs = pairs.dropna(subset=[measure, "accuracy"])
    left = pairs[[measure, "accuracy"]] - pairs.groupby("dataset")[[measure, "accuracy"]].transform(
        "mean"
    )
    freedom = len(pairs) - (pairs["dataset"].nunique() - 1) - 3
    row: dict[str, Any] = {
        "measure": measure,
        "n": len(pairs),
        "r": np.nan,
        "r_low": np.nan,
        "r_high": np.nan,
    }
    if freedom < LEAST_FREEDOM or left.std().min() < 1e-12:
        return row | {
            "note": f"{len(pairs)} pairs of model and data set are too few, or too alike, for "
            "a correlation."
        }
    r = stats.pearsonr(left[measure], left["accuracy"]).statistic
    low, high = np.tanh(
        np.arctanh(np.clip(r, -0.999999, 0.999999))
        + stats.norm.ppf([0.025, 0.975]) / np.sqrt(freedom)
    )
    return row | {"r": r, "r_low": low, "r_high": high, "note": ""}


def _correlations(pairs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"condition": condition} | partial_correlation(rows, measure)
        for condition, rows in pairs.groupby("condition", sort=False)
        for measure in MEASURES
    )


def _sentence(row: dict[str, Any]) -> str:
    return str(row["note"]) or (
        f"Partial correlation of {row['measure']} with accuracy: {row['r']:+.2f} (95% interval "
        f"{row['r_low']:+.2f} to {row['r_high']:+.2f}, N = {row['n']})."
    )
