"""The answer in plain words: who won, whether optimizing helped, and where the gain came from."""

from dataclasses import dataclass

import pandas as pd

from unstick.programs.counts import Objective
from unstick.programs.predictions import Outcome
from unstick.programs.uncertainty import ALPHA, Estimate, corrected, difference, p_value, resampled
from unstick.tracking.findings import KEY, REFERENCE, THRESHOLD, rows_of

SIMPLEST_FIRST = ["hand-written", "optimized", "trained"]
PROMPTS = SIMPLEST_FIRST[:2]
LIKE_WITH_LIKE = "Optimized against hand-written, each with a fitted threshold"
AGAINST_ZERO_SHOT = "The winner against zero-shot"
MODEL_FREE = "supervised"


def ranked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The rows that may win, simplest first, so that the first of equal scores is the simpler."""
    rows = tables["results"].merge(tables["prompts"], on=KEY)
    rows = rows[rows["kind"].isin(SIMPLEST_FIRST)].assign(
        rank=lambda rows: rows["kind"].map(SIMPLEST_FIRST.index),
        size=lambda rows: rows["prompt"].str.len(),
    )
    return rows.sort_values(["rank", "fitted", "size"], kind="stable", ignore_index=True)


def best(rows: pd.DataFrame, score: str = "validation") -> pd.Series:
    return rows.loc[rows[score].round(9).idxmax()]


@dataclass(frozen=True)
class Choice:
    """The best of some Conditions. Each fold chooses on its own validation rows, so the pooled
    predictions measure the choosing too."""

    name: str
    outcome: Outcome


@dataclass(frozen=True)
class Contrast:
    question: str
    after: Choice
    before: Choice
    gap: Estimate
    p: float

    def __str__(self) -> str:
        if self.p >= ALPHA:
            call = "cannot tell them apart"
        else:
            call = f"{'better' if self.gap.value > 0 else 'worse'} by more than chance"
        return (
            f"{self.after.name} against {self.before.name}: {self.gap.value:+.3f} (95% interval "
            f"{self.gap.low:+.3f} to {self.gap.high:+.3f}, corrected p = {self.p:.2g}), {call}."
        )


class Verdict:
    """Uses test rows only to report. Everything is chosen on validation rows."""

    def __init__(
        self, tables: dict[str, pd.DataFrame], predictions: pd.DataFrame, objective: Objective
    ) -> None:
        self._validation, self._predictions = tables["validation"], predictions
        self._objective = objective
        rows = ranked(tables)
        self.best_prompt = best(rows[rows["kind"].isin(PROMPTS)])
        # A Program that uses no Model has a row for each. That of the best prompt's Model stands.
        rows = rows.sort_values(
            "model", key=lambda names: names != self.best_prompt["model"], kind="stable"
        )
        rows = rows.sort_values(["rank", "fitted"], kind="stable")
        self.winner = best(rows)
        self._several_models = rows["model"].nunique() > 1
        self._rows = rows[rows["model"] == self.winner["model"]]
        self._fitted_prompts = self._rows[self._rows["kind"].isin(PROMPTS) & self._rows["fitted"]]
        self._all, self._chosen = rows, self._choose(rows)

    def contrasts(self) -> list[Contrast]:
        rows = self._rows
        written, optimized, trained = (rows[rows["kind"] == kind] for kind in SIMPLEST_FIRST)
        pairs = {
            LIKE_WITH_LIKE: (
                optimized[optimized["fitted"]],
                written[written["fitted"]],
            ),
            "Optimized against hand-written, as they answer": (
                optimized[~optimized["fitted"]],
                written[~written["fitted"]],
            ),
            "Trained parts against the best prompt": (trained, self._fitted_prompts),
        }
        sides = {
            question: (self._choose(after), self._choose(before))
            for question, (after, before) in pairs.items()
            if len(after) and len(before)
        }
        if MODEL_FREE in set(rows["condition"]) and self._chosen.name != MODEL_FREE:
            sides["The winner against no language model"] = (self._chosen, self._named(MODEL_FREE))
        if self._chosen.name != REFERENCE:
            sides[AGAINST_ZERO_SHOT] = (self._chosen, self._named(REFERENCE))
        p_values = [
            p_value(a.outcome.tallies, b.outcome.tallies, self._objective)
            for a, b in sides.values()
        ]
        return [
            Contrast(question, a, b, difference(a.outcome, b.outcome, self._objective), p)
            for (question, (a, b)), p in zip(sides.items(), corrected(p_values), strict=True)
        ]

    def gains(self) -> pd.DataFrame:
        """The winner's gain over zero-shot, in parts that add up to it.

        The prompt is credited with what it adds once both have a fitted threshold. The rest of a
        prompt's gain only moved the Model's bias, which a threshold does too.
        """
        trained = self.winner["kind"] == "trained"
        zero, level = self._named(REFERENCE), self._named(REFERENCE + THRESHOLD)
        prompt = (
            self._choose(self._fitted_prompts) if trained else self._choose(self._all, fitted=True)
        )
        start, shifted, prompted, end = (
            resampled(c.outcome, self._objective) for c in (zero, level, prompt, self._chosen)
        )
        step, from_threshold = f"{zero.name} to {level.name}", shifted - start
        if not trained:
            from_threshold += end - prompted
            if prompt.name != self._chosen.name:
                step += f", and {prompt.name} to {self._chosen.name}"
        parts = [
            ("threshold", step, from_threshold),
            ("prompt", f"{level.name} to {prompt.name}", prompted - shifted),
        ]
        if trained:
            parts.append(("trained parts", f"{prompt.name} to {self._chosen.name}", end - prompted))
        return pd.DataFrame(
            {"source": source, "step": step, **Estimate.from_resamples(gain).columns("gain")}
            for source, step, gain in parts
        )

    def sentences(self) -> list[str]:
        won, objective = self.winner, self._objective.name
        model = f" on {won['model']}" if self._several_models else ""
        contrasts = self.contrasts()
        # After cross-validation, the winner's own row is flattered by having been chosen.
        now, before = self._chosen.outcome.right, self._named(REFERENCE).outcome.right
        subject = "it" if self._chosen.name == won["condition"] else self._chosen.name
        lines = [
            f"{won['condition']}{model} wins: {subject} rescues {(now & ~before).sum():,} of "
            "zero-shot's "
            f"{(~before).sum():,} errors and corrupts {(before & ~now).sum():,} of its "
            f"{before.sum():,} right answers, for a test {objective} of "
            f"{self._value(self._chosen):.3f}.{_in_short(contrasts)}",
            self.on_choosing,
        ]
        lines += [f"{contrast.question}. {contrast}" for contrast in contrasts]
        gains = self.gains()
        parts = ", ".join(f"{row.gain:+.3f} from the {row.source}" for row in gains.itertuples())
        lines.append(
            f"Of the winner's {gains['gain'].sum():+.3f} in {objective} over zero-shot: {parts}."
        )
        return lines

    @property
    def on_choosing(self) -> str:
        if self._validation["fold"].nunique() == 1:
            return "Every winner is chosen on validation rows, never on test items."
        return (
            "Each fold chose on its own validation rows, never on test items, and the figures here "
            f"pool those choices: expect {self._objective.name} {self._value(self._chosen):.3f} on "
            "new texts. A row of the table is one condition in all folds."
        )

    def _value(self, choice: Choice) -> float:
        return float(self._objective(choice.outcome.tallies.sum(axis=0)))

    def _named(self, condition: str) -> Choice:
        return self._choose(self._rows[self._rows["condition"] == condition])

    def _choose(self, rows: pd.DataFrame, fitted: bool = False) -> Choice:
        """With `fitted`, a chosen prompt is taken with its fitted threshold."""
        names, parts = [], []
        for fold, scores in rows[[*KEY, "fitted"]].merge(self._validation, on=KEY).groupby("fold"):
            chosen = dict(best(scores, "score"))
            if fitted and not chosen["fitted"]:
                chosen["condition"] += THRESHOLD
            own = rows_of(self._predictions, chosen)
            names.append(chosen["condition"])
            parts.append(own[own["fold"] == fold])
        distinct = list(dict.fromkeys(names))
        name = distinct[0] if len(distinct) == 1 else f"each fold's best ({', '.join(distinct)})"
        return Choice(name, Outcome(pd.concat(parts, ignore_index=True)))


def _in_short(contrasts: list[Contrast]) -> str:
    """What the first sentence must not be read without."""
    found, words = {contrast.question: contrast for contrast in contrasts}, ""
    if (overall := found.get(AGAINST_ZERO_SHOT)) and overall.p >= ALPHA:
        words += " The data cannot tell it from zero-shot."
    elif overall and overall.gap.value < 0:
        words += " On the test items it is worse than zero-shot."
    if (prompts := found.get(LIKE_WITH_LIKE)) and prompts.p >= ALPHA:
        words += " The data cannot tell optimized prompts from hand-written ones."
    elif prompts:
        verb = "beats" if prompts.gap.value > 0 else "loses to"
        words += f" The best optimized prompt {verb} the best hand-written one."
    return words
