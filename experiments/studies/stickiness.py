"""How many of zero-shot's errors survive a better prompt, and whether confident ones stick more."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unstick.experiments import breakdowns
from unstick.experiments.cautions import cautions
from unstick.experiments.charts import ONLY_INFORMATIVE, with_run_names
from unstick.experiments.choice import PROMPTS
from unstick.experiments.comparison import asked_conditions
from unstick.experiments.job import Job
from unstick.experiments.preview import preview
from unstick.experiments.result import Result
from unstick.experiments.settings import StudySettings
from unstick.experiments.studies.reconsider import TURNS
from unstick.experiments.studies.regression import odds_ratio
from unstick.experiments.study import Study
from unstick.experiments.tables import tabulate
from unstick.programs.counts import Objective, accuracy
from unstick.programs.predictions import Outcome
from unstick.programs.rule import Rule
from unstick.tracking.export import Export
from unstick.tracking.findings import (
    KEY,
    REFERENCE,
    THRESHOLD,
    Chart,
    Findings,
    informative,
    rows_of,
)

CONDITIONS = ("definition", "few-shot", "few-shot-definition", "mipro-no-definition", "mipro")
CONFIDENT = 0.9


def stickiness(sources: Sequence[Any], settings: StudySettings) -> Result:
    study = Study("stickiness", sources or [None], settings, sizes=settings.sizes(300, 500))
    jobs = study.jobs(lambda dataset: [*asked_conditions(study, dataset, CONDITIONS), *TURNS])
    return study.conduct(preview(jobs), partial(_work, study, jobs))


def _work(study: Study, jobs: list[Job]) -> tuple[Findings, list[Export]]:
    study.run(jobs)
    tables, predictions = tabulate(study.first_seed_runs)
    results, turns = tables["results"], [turn.name for turn in TURNS]
    prompts = results[results["kind"].isin(PROMPTS) & ~results["fitted"]]
    prompts = prompts[~prompts["condition"].isin([REFERENCE, *turns])]
    ending = cautions(results, predictions)
    if obstacle := _nothing_to_study(results, prompts):
        return study.findings([obstacle, *ending], tables, predictions), []

    prompts = informative(prompts)
    parts: dict[str, list[pd.DataFrame]] = {
        name: [] for name in ("by_confidence", "stuck", "errors")
    }
    for (dataset, model), rows in prompts.groupby(KEY[:2], sort=False):
        own = [rows_of(predictions, key) for key in rows[KEY].to_dict("records")]
        zero = rows_of(predictions, {"dataset": dataset, "model": model, "condition": REFERENCE})
        parts["by_confidence"].append(
            breakdowns.by_confidence(own, zero).assign(dataset=dataset, model=model)
        )
        parts["errors"] += [_errors(one, zero) for one in own]
        stuck = np.all([~Outcome(one).right for one in (zero, *own)], axis=0).any(axis=1)
        parts["stuck"].append(
            zero.loc[stuck, [*KEY[:2], "id", "text", "gold", "prediction", "confidence"]]
        )

    errors = pd.concat(parts["errors"])
    tables |= {
        "by_model": breakdowns.by_model(results, predictions, list(prompts["condition"])),
        "by_confidence": pd.concat(parts["by_confidence"]),
        "regression": odds_ratio(errors.dropna(subset="confidence")),
        "threshold_share": _per_condition(prompts, predictions, _bought_by_threshold),
        "reconsideration": _per_condition(
            results[results["condition"].isin(turns)], predictions, _after_turn
        ).merge(results[[*KEY, "standing"]]),
        "stuck": pd.concat(parts["stuck"]).sort_values("confidence", ascending=False),
    }
    summary = _sentences(errors, tables) + ending
    return study.findings(summary, tables, predictions, _charts(tables)), []


def _nothing_to_study(results: pd.DataFrame, prompts: pd.DataFrame) -> str | None:
    if prompts.empty:
        return "No prompt ran beside zero-shot, so nothing could be rescued."
    if not results["reference_errors"].any():
        return "Zero-shot made no error, so there was nothing to rescue."
    if informative(prompts)["reference_errors"].any():
        return None
    opening = "" if results["reference_right"].any() else "Zero-shot got nothing right. "
    return f"{opening}Where zero-shot errs, no prompt beats guessing, so none counts as a rescuer."


def _errors(own: pd.DataFrame, zero: pd.DataFrame) -> pd.DataFrame:
    """A row for each decision that zero-shot got wrong, and whether this Condition fixed it."""
    wrong = ~Outcome(zero).right
    rows = zero.iloc[wrong.nonzero()[0]][["dataset", "model", "id", "confidence"]]
    return rows.assign(item=rows["dataset"] + " " + rows["id"], rescued=Outcome(own).right[wrong])


def _per_condition(rows: pd.DataFrame, predictions: pd.DataFrame, figures: Any) -> pd.DataFrame:
    return pd.DataFrame(
        key
        | figures(rows_of(predictions, key), rows_of(predictions, key | {"condition": REFERENCE}))
        for key in rows[KEY].to_dict("records")
    )


def _bought_by_threshold(own: pd.DataFrame, zero: pd.DataFrame) -> dict[str, int]:
    """Shift zero-shot's threshold to imitate the Condition. That uses no gold label."""
    now, before = Outcome(own), Outcome(zero)
    imitation = Rule.fit(
        before.probabilities, now.chosen, Objective("accuracy", accuracy, now.multilabel)
    )
    shifted = before.right_if(imitation.choose(before.probabilities))
    rescued = now.right & ~before.right
    return {"rescued": int(rescued.sum()), "also_by_a_shift": int((rescued & shifted).sum())}


def _after_turn(own: pd.DataFrame, zero: pd.DataFrame) -> dict[str, float]:
    sure = zero[zero["confidence"] > CONFIDENT]
    confident = breakdowns.rates([own.loc[sure.index]], sure)["rescue"] if len(sure) else np.nan
    return breakdowns.rates([own], zero) | {"rescue_of_confident": confident}


def _sentences(errors: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> list[str]:
    if tables["by_model"]["corruption"].isna().all():
        return [f"Zero-shot got nothing right. Prompts rescue {errors['rescued'].mean():.1%}."]
    shifts, [fit] = tables["threshold_share"], tables["regression"].to_dict("records")
    last = informative(tables["results"]).query(f"condition == '{TURNS[-1].name}'")
    last = last.dropna(subset=["rescue", "corruption"])
    lines = [
        f"Prompts rescue {errors['rescued'].mean():.1%} of zero-shot's errors, pooled "
        f"({errors['rescued'].sum():,} of {len(errors):,}), and corrupt "
        f"{tables['by_model']['corruption'].mean():.1%} of its right answers. "
        f"{len(tables['stuck']):,} errors survive every prompt; stuck.csv lists them.",
        fit["note"]
        or f"A standard deviation more of zero-shot confidence multiplies the odds of rescue by "
        f"{fit['odds_ratio']:.2f} (95% interval {fit['odds_ratio_low']:.2f} to "
        f"{fit['odds_ratio_high']:.2f}).",
        f"Three turns of reconsideration rescue {last['rescue'].mean():.1%} and corrupt "
        f"{last['corruption'].mean():.1%}."
        if len(last)
        else "Three turns of reconsideration rescue nothing that guessing would not.",
    ]
    if rescued := shifts["rescued"].sum():
        also = shifts["also_by_a_shift"].sum()
        lines.append(
            f"A mere shift of zero-shot's threshold buys {also / rescued:.0%} of the prompts' "
            f"rescues ({also:,} of {rescued:,})."
        )
    return lines


def _charts(tables: dict[str, pd.DataFrame]) -> list[Chart]:
    rescuers = informative(tables["results"])
    plain = rescuers[~rescuers["condition"].str.endswith(THRESHOLD)]
    charts = [
        Chart(
            "rescue-by-confidence",
            "Rescue by zero-shot's confidence",
            with_run_names(tables["by_confidence"]),
            "confidence",
            "rescue",
            "Pooled over the prompts, with 95% intervals.",
            "lines",
            "run",
        ),
        Chart(
            "rescue-against-corruption",
            "Rescue against corruption",
            plain,
            "corruption",
            "rescue",
            f"A point for each model and prompt, as it answers. {ONLY_INFORMATIVE}",
            series="condition",
        ),
        Chart(
            "reconsideration",
            "Rescue after each turn",
            with_run_names(tables["reconsideration"].merge(rescuers[KEY])),
            "condition",
            "rescue",
            "Turn 1 adds examples, 2 the definition, and 3 asks whether the model is sure.",
            "lines",
            "run",
        ),
    ]
    return [chart for chart in charts if len(chart.data)]
