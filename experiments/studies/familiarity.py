"""Whether a Model's own idea of the concept matches the definition, and whether that matters."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from unstick.data.dataset import Dataset
from unstick.errors import UnstickError
from unstick.evaluation.breakdowns import HAND_WRITTEN
from unstick.evaluation.cautions import cautions
from unstick.evaluation.choice import MODEL_FREE
from unstick.evaluation.keys import MAJORITY, REFERENCE
from unstick.evaluation.uncertainty import Estimate
from unstick.experiments.comparison import asked_conditions
from unstick.experiments.conditions import Condition, choose_conditions
from unstick.experiments.inputs import read_task
from unstick.experiments.preview import Job, preview, preview_of_writing
from unstick.experiments.result import Result
from unstick.experiments.studies.memorization import OVERLAPS, memorization
from unstick.experiments.study import Study
from unstick.experiments.tables import Run, labelled_only, tabulate
from unstick.models.base import Model, Sampling
from unstick.models.encoders.embeddings import DEFAULT_ENCODER, Encoder
from unstick.settings import StudySettings, several
from unstick.task import Task
from unstick.tracking.findings import Chart, Findings, Plot

ENCODERS = (DEFAULT_ENCODER, "sentence-transformers/all-mpnet-base-v2")
EXPLAINING = Sampling(max_tokens=200, temperature=0.2)
QUESTION = 'In two or three sentences, explain what "{concept}" means when labelling a text.'
MEASURES = ["familiarity", *OVERLAPS]
TOO_FEW = "{} pairs of model and data set are too few, or too alike, for a correlation."
LEAST_FREEDOM = 3
LEAST_WORDS = 6


def familiarity(sources: list[Any], settings: StudySettings) -> Result:
    """The familiarity study: each Model explains the concept, and that is set against accuracy.

    With a task file and no data set, it only scores the explanations.
    """
    alone = not sources and settings.task is not None
    sources = [] if alone else sources or [None]
    study = Study("familiarity", sources, settings, settings.sizes(30, 300), needs_labels=False)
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

    if jobs and not (find_spec("bert_score") and find_spec("rouge_score")):
        raise UnstickError(
            "Measuring memorization needs an extra: pip install '.[studies]' in Unstick's folder."
        )
    texts = 1000 if settings.full else 40
    writing = [("explanations", len(tasks), 220), ("continuations", texts * len(sources), 80)]
    sizes = [preview_of_writing(model, *each) for model in study.models for each in writing]
    size = pd.concat([preview(jobs), *sizes], ignore_index=True)
    return study.conduct(size, lambda: (_findings(study, jobs, tasks, encoders, texts), []))


def _conditions(study: Study, dataset: Dataset) -> list[Condition]:
    """Without labels there is no accuracy to relate, and nothing to train on."""
    if dataset.labelled:
        conditions = asked_conditions(study, dataset, HAND_WRITTEN)
    else:
        conditions, _ = choose_conditions([REFERENCE], dataset.task)
    return [condition.as_it_answers() for condition in conditions]


def _findings(
    study: Study, jobs: list[Job], tasks: dict[str, Task], encoders: list[Encoder], texts: int
) -> Findings:
    table = pd.DataFrame(
        {"dataset": name, "model": model.name} | row
        for model in study.models
        for name, task in tasks.items()
        for row in _familiarity(model, task, encoders)
    )
    own = table[table["definition"] == "own"]
    ranking = own.groupby("model")["familiarity"].mean().sort_values(ascending=False)
    scores = [
        f"{model} {score:.2f}" if score >= 0 else f"{model} has none"
        for model, score in ranking.items()
    ]
    summary = [
        f"Familiarity with the definition: {', '.join(scores)}.",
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
        tables["memorization"] = pd.DataFrame(_memorization(run, texts) for run in study.run(jobs))
    if runs := labelled_only(study.first_seed_runs):
        measured, predictions = tabulate(runs)
        pairs = measured["results"][["dataset", "model", "condition", "accuracy"]]
        # The accuracy of these two owes nothing to the Model.
        pairs = pairs[~pairs["condition"].isin([MAJORITY, MODEL_FREE])]
        pairs = pairs.merge(own[["dataset", "model", "familiarity"]]).merge(tables["memorization"])
        overall = pairs.groupby(["dataset", "model"])[["accuracy", *MEASURES]].mean().reset_index()
        correlations = _correlations(pd.concat([overall.assign(condition="(mean)"), pairs]))
        tables |= {"correlations": correlations} | measured
        summary[1:1] = map(_sentence, correlations[: len(MEASURES)].to_dict("records"))
        summary += cautions(measured["results"], predictions)
        caption = "A point for each model and data set; accuracy is the mean over the conditions."
        for name in MEASURES[:2]:
            plot = Plot(overall, name, "accuracy", series="dataset")
            charts.append(Chart(name, f"Accuracy against {name}", caption, plot))
    return study.findings(list(dict.fromkeys(summary)), tables, predictions, charts)


def _memorization(run: Run, texts: int) -> dict[str, Any]:
    model, shown = run.entries[0].setup.model, run.plan.splits[0].test["text"][:texts]
    key = {"dataset": run.dataset.name, "model": model.name}
    return key | memorization(model, shown, Encoder())


def _familiarity(model: Model, task: Task, encoders: list[Encoder]) -> list[dict[str, Any]]:
    """How near each definition is to what the Model writes, told only the concept's name."""
    [reply] = model.generate([QUESTION.format(concept=task.concept)], EXPLAINING)
    usable, rows = reply.status == "ok" and reply.text, []
    for name, definition in ({"own": task.definition} | task.definitions).items():
        cosines = {}
        for encoder in encoders:
            written, given = encoder.embed([reply.text, definition])
            cosines[encoder.name] = float(np.clip(written @ given, 0, 1)) if usable else np.nan
        mean = np.mean(list(cosines.values()))
        rows.append({"definition": name, "familiarity": mean, "explanation": reply.text} | cosines)
    return rows


def partial_correlation(pairs: pd.DataFrame, measure: str) -> dict[str, Any]:
    """The measure's correlation with accuracy within data sets, with Fisher's interval.

    `raw_r` is the correlation over all pairs, with the data sets' own differences left in.
    """
    both = [measure, "accuracy"]
    pairs = pairs.dropna(subset=both)
    left = pairs[both] - pairs.groupby("dataset")[both].transform("mean")
    freedom = len(pairs) - (pairs["dataset"].nunique() - 1) - 3
    r, note = Estimate(np.nan, np.nan, np.nan), ""
    if freedom < LEAST_FREEDOM or left.std().min() < 1e-12:
        note = TOO_FEW.format(len(pairs))
    else:
        value = stats.pearsonr(left[measure], left["accuracy"]).statistic
        z = np.arctanh(np.clip(value, -0.999999, 0.999999))
        r = Estimate(value, *np.tanh(z + stats.norm.ppf([0.025, 0.975]) / np.sqrt(freedom)))
    varies = len(pairs) > LEAST_FREEDOM and pairs[both].std().min() > 1e-12
    raw = pairs[measure].corr(pairs["accuracy"]) if varies else np.nan
    return {"measure": measure, "n": len(pairs), **r.columns("r"), "raw_r": raw, "note": note}


def _correlations(pairs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"condition": condition} | partial_correlation(rows, measure)
        for condition, rows in pairs.groupby("condition", sort=False)
        for measure in MEASURES
    )


def _sentence(row: dict[str, Any]) -> str:
    return str(row["note"]) or (
        f"Partial correlation of {row['measure']} with accuracy: {row['r']:+.2f} (95% interval "
        f"{row['r_low']:+.2f} to {row['r_high']:+.2f}, N = {row['n']}). "
        f"The raw correlation is {row['raw_r']:+.2f}."
    )
