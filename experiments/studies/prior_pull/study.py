"""The prior-pull study: running the paper's settings, and reporting them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unstick.data.dataset import Dataset
from unstick.errors import UnstickError
from unstick.evaluation.cautions import cautions
from unstick.evaluation.keys import REFERENCE
from unstick.experiments.conditions import Condition, choose_conditions
from unstick.experiments.preview import Job, preview
from unstick.experiments.result import Result
from unstick.experiments.studies.prior_pull import conditions as paper
from unstick.experiments.studies.prior_pull.charts import prior_pull_charts
from unstick.experiments.studies.prior_pull.conditions import ICL, PRIOR, Variant
from unstick.experiments.studies.prior_pull.demux import demux_condition
from unstick.experiments.studies.prior_pull.similarity import VariantLabels, of_icl
from unstick.experiments.study import Study
from unstick.experiments.tables import Run, tabulate
from unstick.models.base import Model
from unstick.objectives import Flags
from unstick.programs.predictions import Outcome
from unstick.settings import StudySettings, several
from unstick.tracking.findings import Findings

DEMUX = "demux"
RIVALS = f"race,panel,{DEMUX}"
TABLES = ("pull", "improvement", "performance", "consistency", "proxy", "rivals", "similarity")


def prior_pull(sources: list[Any], settings: StudySettings) -> Result:
    """Few-shot prompts with true, random and predicted labels, at each number of examples."""
    shots = ",".join(map(str, several(settings.shots))).replace(" ", "").split(",")
    if not all(k.isdecimal() and int(k) for k in shots) or settings.runs < 1:
        raise UnstickError(
            "--shots takes numbers above 0, such as 5,15,25, and --runs one such number."
        )
    variants = paper.variants(sorted(set(map(int, shots))), settings.runs)
    sizes = settings.sizes(300, 100, full_test_size=800)
    study = Study("prior-pull", sources or ["goemotions"], settings, sizes)
    write, demux = settings.protocol == "write", demux_condition()

    def conditions(dataset: Dataset) -> list[Condition]:
        names = settings.conditions or RIVALS
        names = names.replace(" ", "").split(",") if isinstance(names, str) else names
        _, *rivals = choose_conditions([name for name in names if name != DEMUX], dataset.task)[0]
        zero = replace(paper.condition(Variant(REFERENCE), write), fits_rule=True, fixed=True)
        supervised = [demux] if DEMUX in names else []
        return [zero, *(paper.condition(v, write) for v in variants), *rivals, *supervised]

    jobs = [_that_fits(study, job, variants) for job in study.jobs(conditions)]
    return study.conduct(preview(jobs), lambda: (_findings(study, study.run(jobs), variants), []))


def _that_fits(study: Study, job: Job, variants: list[Variant]) -> Job:
    """The Job, less each k whose examples do not fit the window in every run."""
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
    return replace(job, conditions=[each for each in job.conditions if each.name not in names])


def _findings(study: Study, runs: list[Run], variants: list[Variant]) -> Findings:
    measured, predictions = tabulate(runs)
    by_name = {variant.name: variant for variant in variants}
    parts, summary = defaultdict(list), []
    for run in runs:
        labels, (dataset, model, *_) = _labels(run, by_name), run.key(run.entries[0])
        study.note(*_short_of_examples(run, by_name))
        found = {name: getattr(labels, name)() for name in TABLES}
        for name, table in found.items():
            key = pd.DataFrame({"dataset": dataset, "model": model}, table.index)
            parts[name].append(key.join(table))
        summary.append(f"{model} on {dataset}: {_sentence(found)}")

    tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items()}
    # The rows that the paper reports come first, for all Models.
    tables["pull"] = pd.concat([of_icl(tables["pull"]), tables["pull"]]).drop_duplicates(
        ignore_index=True
    )
    by_size = _pull_by_size(tables["pull"], study.models)
    if by_size["parameters"].nunique() > 1:
        tables["pull_by_size"] = by_size
        summary += _trend(by_size)
    summary += cautions(measured["results"], predictions)
    return study.findings(summary, tables | measured, predictions, prior_pull_charts(tables))


def _pull_by_size(pull: pd.DataFrame, models: list[Model]) -> pd.DataFrame:
    """ICL's pull towards the Prior, for the Models whose size is known, the smallest first."""
    table = of_icl(pull).drop(columns=["prior", "setting"])
    table.insert(2, "parameters", table["model"].map({m.name: m.parameters for m in models}))
    return table.dropna(subset="parameters").sort_values(["dataset", "parameters", "k"])


def _trend(by_size: pd.DataFrame) -> list[str]:
    """The pulls at the numbers of examples that fit every Model."""
    pulls = by_size.pivot_table("jaccard", "parameters", ["dataset", "k"]).dropna(axis=1)
    steps = [f"{pull:+.2f} at {size / 1e9:.2g}B" for size, pull in pulls.mean(axis=1).items()]
    return [f"The mean pull by model size is {', '.join(steps)}."] * bool(pulls.size)


def _short_of_examples(run: Run, variants: dict[str, Variant]) -> Iterator[str]:
    for entry in run.entries:
        variant, program = variants.get(entry.condition.name), entry.fits[0].program
        name = f"{entry.condition.name}, {entry.setup.model.name} on {run.dataset.name}"
        if variant and variant.setting == paper.RETRIEVAL:
            if share := entry.predictions["shortened"].mean():
                yield f"{name}: {share:.0%} of the items lost examples or text to the window."
        elif variant and (shown := len(program.fitted_prompt.examples)) < variant.k:
            yield f"{name}: only {shown} examples had a readable label and fit the window."


def _labels(run: Run, variants: dict[str, Variant]) -> VariantLabels:
    chosen = {
        variants.get(key.name, Variant(key.name)): _masked(Outcome(entry.predictions))
        for entry in run.entries
        if (key := run.key(entry)) != key.sibling(REFERENCE, threshold=True)
    }
    return VariantLabels(run.dataset.task.encode(run.entries[0].predictions["gold"]), chosen)


def _masked(outcome: Outcome) -> Flags:
    invalid = np.broadcast_to(~outcome.valid[:, None], outcome.chosen.shape)
    return np.ma.array(outcome.chosen, mask=invalid)


def _sentence(found: dict[str, pd.DataFrame]) -> str:
    line = "no k fits the window."
    if len(found["improvement"]):
        pull, gain = of_icl(found["pull"]).iloc[-1], found["improvement"].iloc[-1]
        lead = f". Against gold, it scores {gain['jaccard']:+.0f}% relative to its best prior"
        line = (
            f"with {pull['k']} examples, its answers are nearer to "
            f"{'its prior' if pull['jaccard'] > 0 else 'gold'} "
            f"(a pull of {pull['jaccard']:+.2f} in Jaccard score)"
            f"{lead if np.isfinite(gain['jaccard']) else ''}."
        )
    rivals = ", ".join(f"{row.condition} {row.pull:+.2f}" for row in found["rivals"].itertuples())
    return f"{line} The rivals' pulls: {rivals}." if rivals else line
