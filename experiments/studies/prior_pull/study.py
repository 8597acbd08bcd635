"""Running the settings, and saying what they show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unstick.experiments.cautions import cautions
from unstick.experiments.charts import with_run_names
from unstick.experiments.conditions import Condition, choose_conditions
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.job import Job
from unstick.experiments.preview import preview
from unstick.experiments.result import Result
from unstick.experiments.settings import StudySettings, several
from unstick.experiments.studies.prior_pull import conditions as paper
from unstick.experiments.studies.prior_pull.conditions import ICL, PRIOR, Variant
from unstick.experiments.studies.prior_pull.demux import demux_condition
from unstick.experiments.studies.prior_pull.similarity import Answers, similarity
from unstick.experiments.study import Study
from unstick.experiments.tables import Run, tabulate
from unstick.programs.counts import Flags
from unstick.programs.errors import UnstickError
from unstick.programs.predictions import Outcome
from unstick.tracking.export import Export
from unstick.tracking.findings import REFERENCE, THRESHOLD, Chart, Findings

DEMUX = "demux"
RIVALS = f"race,panel,{DEMUX}"
TABLES = ("pull", "improvement", "performance", "consistency", "proxy")


def prior_pull(sources: Sequence[Any], settings: StudySettings) -> Result:
    shots = ",".join(map(str, several(settings.shots))).replace(" ", "").split(",")
    if not all(k.isdecimal() and int(k) for k in shots) or settings.runs < 1:
        raise UnstickError(
            "--shots takes numbers above 0, such as 5,15,25, and --runs one such number."
        )
    variants = paper.variants(sorted(set(map(int, shots))), settings.runs)
    study = Study(
        "prior-pull",
        sources or ["goemotions"],
        settings,
        settings.sizes(300, 100, full_test_size=800),
    )
    write, demux = settings.protocol == "write", demux_condition()

    def conditions(dataset: Dataset) -> list[Condition]:
        names = settings.conditions or RIVALS
        names = names.replace(" ", "").split(",") if isinstance(names, str) else names
        _, *rivals = choose_conditions([name for name in names if name != DEMUX], dataset.task)[0]
        zero = replace(paper.condition(Variant(REFERENCE), write), fits_rule=True)
        supervised = [demux] if DEMUX in names else []
        return [zero, *(paper.condition(v, write) for v in variants), *rivals, *supervised]

    jobs = [_that_fits(study, job, variants) for job in study.jobs(conditions)]
    return study.conduct(preview(jobs), partial(_work, study, jobs, variants))


def _that_fits(study: Study, job: Job, variants: list[Variant]) -> Job:
    """Without each k whose examples the window or the training rows cannot supply in every run."""
    setup, dropped = job.setup, set()
    for variant in variants:
        if variant.k > min(split.train["validation"].sum() for split in job.plan.splits):
            raise UnstickError(f"k={variant.k} needs at least {3 * variant.k} training rows.")
        if variant.setting in (ICL, PRIOR, paper.UNIFORM, paper.PRIOR_LABELS):
            with study.budget.frozen():
                if len(paper.build(variant, False, setup).fitted_prompt.examples) < variant.k:
                    dropped.add(variant.k)
    for k in sorted(dropped):
        study.note(
            f"k={k} is left out for {setup.model.name} on {job.dataset.name}: it does not fit "
            "the window."
        )
    names = {variant.name for variant in variants if variant.k in dropped}
    return replace(
        job, conditions=[condition for condition in job.conditions if condition.name not in names]
    )


def _work(study: Study, jobs: list[Job], variants: list[Variant]) -> tuple[Findings, list[Export]]:
    study.run(jobs)
    measured, predictions = tabulate(study.first_seed_runs)
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in (*TABLES, "rivals", "similarity")}
    summary, charts = [], []
    for number, run in enumerate(study.first_seed_runs, 1):
        answers, (dataset, model, _) = _answers(run, variants), run.key(run.entries[0]).values()
        study.note(*_short_of_examples(run, variants))
        found = {name: getattr(answers, name)() for name in TABLES}
        grid, found["rivals"] = answers.map(), _rivals(answers)
        found["similarity"] = (
            grid.stack().rename_axis(["setting", "other"]).reset_index(name="jaccard")
        )
        for name, table in found.items():
            parts[name].append(
                pd.DataFrame({"dataset": dataset, "model": model}, table.index).join(table)
            )
        summary.append(f"{model} on {dataset}: {_sentence(answers, found)}")
        title = f"Similarity: {model.rpartition('/')[2]}, {dataset}"
        charts.append(
            Chart(
                f"similarity-{number}",
                title,
                grid,
                "",
                "",
                "Jaccard score, averaged over pairs of runs.",
                "map",
            )
        )

    tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items()}
    captions = {
        "pull": "ICL's similarity to the Prior, less its similarity to gold.",
        "improvement": "ICL's gain over the best prior, in percent.",
    }
    for name, caption in captions.items() if len(tables["pull"]) else ():
        data = tables[name].pipe(with_run_names)
        charts.insert(
            0,
            Chart(
                name,
                f"{name.capitalize()} by number of examples",
                data,
                "k",
                "jaccard",
                caption,
                "lines",
                "run",
            ),
        )
    summary += cautions(measured["results"], predictions)
    return study.findings(summary, tables | measured, predictions, charts), []


def _short_of_examples(run: Run, variants: list[Variant]) -> Iterator[str]:
    asked = {variant.name: variant for variant in variants}
    for entry in run.entries:
        variant, program = asked.get(entry.name), entry.fits[0].program
        name = f"{entry.name}, {entry.setup.model.name} on {run.dataset.name}"
        if variant and variant.setting == paper.RETRIEVAL:
            if share := entry.predictions["shortened"].mean():
                yield f"{name}: {share:.0%} of the items lost examples or text to the window."
        elif variant and (shown := len(program.fitted_prompt.examples)) < variant.k:
            yield f"{name}: only {shown} examples had a readable label and fit the window."


def _answers(run: Run, variants: list[Variant]) -> Answers:
    by_name, task = {variant.name: variant for variant in variants}, run.dataset.task
    chosen = {
        by_name.get(entry.name, Variant(entry.name)): _masked(Outcome(entry.predictions))
        for entry in run.entries
        if entry.name != REFERENCE + THRESHOLD
    }
    return Answers(task.encode(run.entries[0].predictions["gold"]), chosen)


def _masked(outcome: Outcome) -> Flags:
    return np.ma.array(
        outcome.chosen, mask=np.broadcast_to(~outcome.valid[:, None], outcome.chosen.shape)
    )


def _rivals(answers: Answers) -> pd.DataFrame:
    """A rival has no k, so its pull is towards the Prior of the largest one, or else zero-shot."""
    prior = answers.runs[(PRIOR, max(answers.shots)) if answers.shots else (REFERENCE, 0)]
    rows = []
    for (name, k), [labels, *_] in answers.runs.items():
        if not k and name != REFERENCE:
            score = similarity(answers.gold, labels)[0]
            rows.append((name, score, answers.between([labels], prior)[0] - score))
    return pd.DataFrame(rows, columns=["condition", "jaccard", "pull"])


def _sentence(answers: Answers, found: dict[str, pd.DataFrame]) -> str:
    line = "no k fits the window."
    if answers.shots:
        pull, gain = (found[name].iloc[-1] for name in ("pull", "improvement"))
        lead = f", and {gain['jaccard']:+.0f}% on the best prior"
        line = (
            f"with {pull['k']} examples, its answers are nearer to "
            f"{'its prior' if pull['jaccard'] > 0 else 'gold'} "
            f"(a pull of {pull['jaccard']:+.2f} in Jaccard score)"
            f"{lead if np.isfinite(gain['jaccard']) else ''}."
        )
    rivals = ", ".join(f"{row.condition} {row.pull:+.2f}" for row in found["rivals"].itertuples())
    return f"{line} The rivals' pulls: {rivals}." if rivals else line
