"""The answer in plain words: who won, whether optimizing helped, and where the gain came from."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from unstick.data.wording import listed
from unstick.evaluation import gains
from unstick.evaluation.bootstrap import difference
from unstick.evaluation.choice import MODEL_FREE, PROMPTS, SIMPLEST_FIRST, Choice, best, ranked
from unstick.evaluation.keys import MAJORITY, REFERENCE, informative
from unstick.evaluation.standing import Standing, standing
from unstick.evaluation.uncertainty import ALPHA, Estimate, corrected, p_value
from unstick.objectives import Objective
from unstick.programs.program import BUILT_IN

LIKE_WITH_LIKE = "Optimized against hand-written, each with a fitted threshold"
AS_THEY_ANSWER = "Optimized against hand-written, as they answer"
AGAINST_ZERO_SHOT = "The winner against zero-shot"


@dataclass(frozen=True)
class Contrast:
    """A paired comparison of two Choices: the gap in the objective, and its corrected p-value."""

    after: Choice
    before: Choice
    gap: Estimate
    p: float

    def __str__(self) -> str:
        if self.p >= ALPHA:
            call = "cannot tell them apart"
        else:
            call = f"{'better' if self.gap.value > 0 else 'worse'} by more than chance"
        interval = f"95% interval {self.gap.low:+.3f} to {self.gap.high:+.3f}"
        return (
            f"{self.after.name} against {self.before.name}: {self.gap.value:+.3f} "
            f"({'too few items for an interval' if pd.isna(self.gap.low) else interval}, "
            f"corrected p = {self.p:.2g}), {call}."
        )


class Verdict:
    """The winner of a comparison, its paired tests, and the sentences that report them.

    Everything is chosen on validation rows. The test items only judge what was chosen.
    """

    def __init__(
        self, tables: dict[str, pd.DataFrame], predictions: pd.DataFrame, objective: Objective
    ) -> None:
        self._validation, self._predictions = tables["validation"], predictions
        self._objective = objective
        rows = ranked(tables)
        #: The one that the verdict names, that `best-prompt/` holds, and that is registered.
        self.best_prompt = best(rows[rows["kind"].isin(PROMPTS)])
        # A Program that uses no Model has a row for each. That of the best prompt's Model stands.
        rows = rows.sort_values(
            "model", key=lambda names: names != self.best_prompt["model"], kind="stable"
        )
        self._all = rows.sort_values(["rank", "fitted"], kind="stable")
        self.winner = best(self._all)
        # After cross-validation, the winner's own row is flattered by having been chosen.
        self._chosen = self._choose(self._all)
        self._zero_shot, self._majority = map(self._named, (REFERENCE, MAJORITY))

    @cached_property
    def standing(self) -> str:
        """The winner beats guessing only if its own row and the folds' choices both do."""
        own = str(self.winner["standing"])
        return self._standing(self._chosen) if own == Standing.INFORMATIVE else own

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The winner's gain over zero-shot, by source. Empty if it does not beat guessing."""
        if self.standing != Standing.INFORMATIVE:
            return pd.DataFrame(columns=gains.COLUMNS)
        return gains.split_gain(self._chosen, self._zero_shot, self._predictions, self._objective)

    def sentences(self) -> list[str]:
        """The summary, with the main finding first."""
        if self.standing != Standing.INFORMATIVE:
            return [self._on_guessing(), self.on_choosing]
        objective, contrasts = self._objective.name, self._contrasts()
        changes = self._chosen.outcome.changes_from(self._zero_shot.outcome)
        rescued, corrupted, stuck, kept = (flags.sum() for flags in changes)
        subject = "it" if self._chosen.name == self.winner["condition"] else self._chosen.name
        lines = [
            f"{self._title(self.winner)} wins: {subject} rescues {rescued:,} of "
            f"zero-shot's {rescued + stuck:,} errors and corrupts {corrupted:,} of its "
            f"{corrupted + kept:,} right answers, for a test {objective} of "
            f"{self._value(self._chosen):.3f}.{_in_short(contrasts)}",
            self.on_choosing,
            *(f"{question}. {contrast}" for question, contrast in contrasts.items()),
        ]
        if len(phrased := self._all[self._all["proposer"] == BUILT_IN]):
            lines.append(
                f"{listed(list(phrased['base_condition'].unique()))} chose among {BUILT_IN}, "
                "since no model wrote instructions. --proposer names one that can."
            )
        if self.winner["kind"] not in PROMPTS:
            prompt = self.best_prompt
            caveat = "" if prompt["standing"] == Standing.INFORMATIVE else f": {prompt['standing']}"
            lines.append(
                f"The best prompt is {self._title(prompt)}, with a test {objective} of "
                f"{prompt['objective']:.3f}{caveat}."
            )
        if len(own := self.gains[self.gains["step"] != ""]):
            parts = ", ".join(f"{row.gain:+.3f} from the {row.source}" for row in own.itertuples())
            lines.append(
                f"Of the winner's {own['gain'].sum():+.3f} in {objective} over zero-shot: {parts}."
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

    def _on_guessing(self) -> str:
        name = self._chosen.name
        if name == self.winner["condition"] or self.winner["standing"] != Standing.INFORMATIVE:
            name, value = self._title(self.winner), self.winner["objective"]
        else:
            value = self._value(self._chosen)
        others = list(informative(self._all)["condition"].unique())
        line = (
            f"No condition beats guessing{' as chosen here' if others else ''}: the validation "
            f"rows chose {name}, which is {self.standing} on the {self.winner['n']:,} test items. "
            f"Its {self._objective.name} is {value:.3f}, and the majority class has "
            f"{self._value(self._majority):.3f}."
        )
        luck = f" {listed(others)} did better there, but choosing on test items would reward luck."
        return line + luck if others else line

    def _contrasts(self) -> dict[str, Contrast | str]:
        """By question. Where a side does not beat guessing, a sentence says so instead."""
        found: dict[str, Contrast | str] = {}
        tested = {}
        for question, sides in self._sides().items():
            standings = [(side.name, self._standing(side)) for side in sides]
            poor = [f"{name} is {it}" for name, it in standings if it != Standing.INFORMATIVE]
            found[question] = f"No comparison, since {' and '.join(poor)}."
            if not poor:
                tested[question] = sides
        tallies = [(a.outcome.tallies, b.outcome.tallies) for a, b in tested.values()]
        p_values = [p_value(*pair, self._objective) for pair in tallies]
        for (question, (a, b)), p in zip(tested.items(), corrected(p_values), strict=True):
            found[question] = Contrast(a, b, difference(a.outcome, b.outcome, self._objective), p)
        return found

    def _sides(self) -> dict[str, tuple[Choice, Choice]]:
        rows = self._all[self._all["model"] == self.winner["model"]]
        written, optimized, trained = (rows[rows["kind"] == kind] for kind in SIMPLEST_FIRST)
        best_prompt = self._all.loc[[self.best_prompt.name]]
        pairs = {
            LIKE_WITH_LIKE: (optimized[optimized["fitted"]], written[written["fitted"]]),
            AS_THEY_ANSWER: (optimized[~optimized["fitted"]], written[~written["fitted"]]),
            "Trained parts against the best prompt": (trained, best_prompt),
        }
        sides = {
            question: (self._choose(after), self._choose(before))
            for question, (after, before) in pairs.items()
            if len(after) and len(before)
        }
        if MODEL_FREE in set(rows["condition"]) and self._chosen.name != MODEL_FREE:
            sides["The winner against no language model"] = (self._chosen, self._named(MODEL_FREE))
        if self._chosen.name != REFERENCE:
            sides[AGAINST_ZERO_SHOT] = (self._chosen, self._zero_shot)
        return sides

    def _title(self, row: pd.Series) -> str:
        model = f" on {row['model']}" if self._all["model"].nunique() > 1 else ""
        return f"{row['condition']}{model}"

    def _value(self, choice: Choice) -> float:
        return float(self._objective(choice.outcome.tallies.sum(axis=0)))

    def _standing(self, choice: Choice) -> Standing:
        return standing(choice.outcome, self._majority.outcome, self._objective)

    def _named(self, condition: str) -> Choice:
        row = dict(self.winner) | dict.fromkeys(["condition", "base_condition"], condition)
        return Choice.of([row] * len(self._chosen.rows), self._predictions)

    def _choose(self, rows: pd.DataFrame) -> Choice:
        return Choice.best_of(rows, self._validation, self._predictions)


def _in_short(contrasts: dict[str, Contrast | str]) -> str:
    """What the first sentence must not be read without."""
    words = ""
    if isinstance(overall := contrasts.get(AGAINST_ZERO_SHOT), Contrast):
        if overall.p >= ALPHA:
            words += " The data cannot tell it from zero-shot."
        elif overall.gap.value < 0:
            words += " On the test items it is worse than zero-shot."
    if isinstance(prompts := contrasts.get(LIKE_WITH_LIKE), Contrast):
        if prompts.p >= ALPHA:
            words += " The data cannot tell optimized prompts from hand-written ones."
        else:
            verb = "beats" if prompts.gap.value > 0 else "loses to"
            words += f" The best optimized prompt {verb} the best hand-written one."
    return words
