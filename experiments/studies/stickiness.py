"""How many of zero-shot's errors survive a better prompt, and whether confident ones stick more."""

from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from unstick.evaluation import breakdowns
from unstick.evaluation.cautions import cautions
from unstick.evaluation.choice import PROMPTS
from unstick.evaluation.keys import KEY, REFERENCE, Key, informative, unthresholded, with_zero_shot
from unstick.experiments.comparison import asked_conditions
from unstick.experiments.preview import preview
from unstick.experiments.result import Result
from unstick.experiments.studies.reconsider import TURNS
from unstick.experiments.studies.regression import odds_ratio
from unstick.experiments.study import Study
from unstick.experiments.tables import Run, tabulate
from unstick.objectives import Objective, accuracy
from unstick.programs.predictions import Outcome
from unstick.programs.rule import Rule
from unstick.settings import StudySettings
from unstick.tracking.findings import Chart, Findings, Plot
from unstick.tracking.report.charts import ONLY_INFORMATIVE, plot_by_run

CONDITIONS = (*breakdowns.HAND_WRITTEN, "mipro-no-definition", "mipro")
CONFIDENT = 0.9
ALL_MODELS, ALL_PROMPTS, SOUND_PROMPTS = "(all)", "all", "those that beat guessing"


def stickiness(sources: list[Any], settings: StudySettings) -> Result:
    """The stickiness study: better prompts and further turns, against zero-shot's errors."""
    study = Study("stickiness", sources or [None], settings, sizes=settings.sizes(300, 500))
    jobs = study.jobs(lambda dataset: [*asked_conditions(study, dataset, CONDITIONS), *TURNS])
    return study.conduct(preview(jobs), lambda: (_findings(study, study.run(jobs)), []))


def _findings(study: Study, runs: list[Run]) -> Findings:
    tables, predictions = tabulate(runs)
    results, turns = tables["results"], [turn.name for turn in TURNS]
    prompts = results[results["kind"].isin(PROMPTS) & ~results["fitted"]]
    prompts = prompts[~prompts["condition"].isin([REFERENCE, *turns])]
    ending = cautions(results, predictions)
    if len(papers := prompts[prompts["condition"].isin(CONDITIONS)]):
        tables["pooled_rescue"] = _pooled_rescue(papers, predictions)
        ending = [*_as_in_the_paper(tables["pooled_rescue"]), *ending]
    if obstacle := _nothing_to_study(results, prompts):
        return study.findings([obstacle, *ending], tables, predictions)

    prompts = informative(prompts)
    bins, stuck = [], []
    for (dataset, model), rows in prompts.groupby(KEY[:2], sort=False):
        _, own, (zero, *_) = zip(*with_zero_shot(rows, predictions), strict=True)
        bins.append(breakdowns.by_confidence(own, zero).assign(dataset=dataset, model=model))
        always = np.all([Outcome(one).changes_from(Outcome(zero)).stuck for one in own], 0).any(1)
        stuck.append(zero.loc[always, [*KEY[:2], "id", "text", "gold", "prediction", "confidence"]])

    errors = pd.concat(_errors(own, zero) for _, own, zero in with_zero_shot(prompts, predictions))
    turned = results[results["condition"].isin(turns)]
    reconsidered = pd.DataFrame(starmap(_after_turn, with_zero_shot(turned, predictions)))
    tables |= {
        "by_model": breakdowns.by_model(results, predictions, list(prompts["condition"])),
        "by_confidence": pd.concat(bins),
        "regression": odds_ratio(errors.dropna(subset="confidence")),
        "threshold_share": pd.DataFrame(starmap(_by_a_shift, with_zero_shot(prompts, predictions))),
        "reconsideration": reconsidered.merge(results[[*KEY, "standing"]]),
        "stuck": pd.concat(stuck).sort_values("confidence", ascending=False),
    }
    corruption = breakdowns.pooled_rates(prompts, predictions)["corruption"]
    summary = _sentences(errors, corruption, tables) + ending
    return study.findings(summary, tables, predictions, _charts(tables))


def _pooled_rescue(prompts: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Rescue and corruption over the paper's Conditions and all Datasets, by Model."""
    rows = []
    for counted, own in (ALL_PROMPTS, prompts), (SOUND_PROMPTS, informative(prompts)):
        overall = [(ALL_MODELS, own)] * (prompts["model"].nunique() > 1 and len(own) > 0)
        for model, pooled in [*own.groupby("model", sort=False), *overall]:
            names = ", ".join(pooled["condition"].unique())
            figures = breakdowns.pooled_rates(pooled, predictions)
            rows.append({"model": model, "prompts": counted, **figures, "conditions": names})
    return pd.DataFrame(rows)


def _as_in_the_paper(pooled: pd.DataFrame) -> list[str]:
    """The paper's own figure counts every prompt, even one that only leans to another label."""
    row = pooled[pooled["prompts"] == ALL_PROMPTS].iloc[-1]
    if row[["rescue", "corruption"]].isna().any():
        return []
    return [
        f"Pooled as in the paper, with any prompts that do not beat guessing, rescue is "
        f"{row['rescue']:.1%} and corruption {row['corruption']:.1%}."
    ]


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


def _by_a_shift(key: Key, own: pd.DataFrame, zero: pd.DataFrame) -> dict[str, Any]:
    """The rescues that zero-shot also makes, with a threshold fitted to imitate the Condition.

    That uses no gold label.
    """
    now, before = Outcome(own), Outcome(zero)
    agreement = Objective("accuracy", accuracy, now.multilabel)
    imitation = Rule.fit(before.probabilities, now.chosen, agreement)
    rescued = now.changes_from(before).rescued
    also = rescued & before.right_if(imitation.choose(before.probabilities))
    return key.columns | {"rescued": int(rescued.sum()), "also_by_a_shift": int(also.sum())}


def _after_turn(key: Key, own: pd.DataFrame, zero: pd.DataFrame) -> dict[str, Any]:
    sure = zero[zero["confidence"] > CONFIDENT]
    confident = breakdowns.rates([own.loc[sure.index]], sure)["rescue"] if len(sure) else np.nan
    return key.columns | breakdowns.rates([own], zero) | {"rescue_of_confident": confident}


def _sentences(
    errors: pd.DataFrame, corruption: float, tables: dict[str, pd.DataFrame]
) -> list[str]:
    if np.isnan(corruption):
        return [f"Zero-shot got nothing right. Prompts rescue {errors['rescued'].mean():.1%}."]
    shifts, [fit] = tables["threshold_share"], tables["regression"].to_dict("records")
    last = informative(tables["results"]).query(f"condition == '{TURNS[-1].name}'")
    last = last.dropna(subset=["rescue", "corruption"])
    lines = [
        f"Prompts rescue {errors['rescued'].mean():.1%} of zero-shot's errors, pooled "
        f"({errors['rescued'].sum():,} of {len(errors):,}), and corrupt "
        f"{corruption:.1%} of its right answers. "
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
    plot = plot_by_run(tables["by_confidence"], "confidence", "rescue", "lines")
    caption = "Pooled over the prompts, with 95% intervals."
    confidence = Chart("rescue-by-confidence", "Rescue by zero-shot's confidence", caption, plot)

    plot = Plot(unthresholded(rescuers), "corruption", "rescue", series="condition")
    caption = f"A point for each model and prompt, as it answers. {ONLY_INFORMATIVE}"
    corruption = Chart("rescue-against-corruption", "Rescue against corruption", caption, plot)

    turns = tables["reconsideration"].merge(rescuers[KEY])
    plot = plot_by_run(turns, "condition", "rescue", "lines")
    caption = "Turn 1 adds examples, 2 the definition, and 3 asks whether the model is sure."
    after_turns = Chart("reconsideration", "Rescue after each turn", caption, plot)
    return [confidence, corruption, after_turns]
