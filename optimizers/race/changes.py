"""The changes that a race tries. None rewrites the definition or drops a label."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unstick.data.splits.sampling import strata, stratum_weights
from unstick.models.base import Model
from unstick.objectives import Objective
from unstick.optimizers.proposer import phrasings
from unstick.optimizers.race.holdout import calibrated, decisions
from unstick.optimizers.race.mining import mined_rules
from unstick.optimizers.race.writing import written_rules
from unstick.programs.examples import MANY_EXAMPLES, as_examples, example_count, interleaved
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.adapter import ONE_LABEL
from unstick.programs.prompts.prompt import LAYOUTS

OWN, EARLIER, MINED, WRITTEN = "yours", "an earlier run", "mined", "written"
WRITTEN_RULES = 4
# The most telling examples give their gold label about this probability: they are wrong, but not
# so surely that the label itself is in doubt.
TELLING = 0.3


class Change(NamedTuple):
    """One step from a prompt to the next. `source` says where its rule is from, if it adds one."""

    apply: Callable[[PromptProgram], PromptProgram]
    rule: str = ""
    source: str = ""


class Changes:
    """Draws changes from some rows, about `asked` of which the Model is asked."""

    def __init__(
        self, start: PromptProgram, rows: pd.DataFrame, objective: Objective, asked: int, seed: int
    ) -> None:
        self._start, self._seed = start, seed
        self._shuffled = rows.sample(frac=1, random_state=seed)
        self._rows = interleaved(self._shuffled, start.task, long_last=False)
        # A text that gets no answer is no error to learn from, and no example to show.
        valid = start.score(self._rows[:asked]).valid
        self._asked = self._rows[:asked][valid] if valid.any() else self._rows[:asked]
        self._rows = pd.concat([self._asked, self._rows[asked:]])
        weights = stratum_weights(strata(self._rows, start.task), slice(len(self._asked)))
        fitted = calibrated(start, self._asked, weights / weights.mean())
        self._believed, self._chosen = fitted.probabilities, decisions(fitted, objective, weights)
        self._gold = start.task.encode(self._rows["gold"])

    def few_examples(self) -> Iterator[Change]:
        """A small Model may take to other answer words only once it is shown them."""
        if not self._start.predict.demos:
            task, shuffled = self._start.task, self._shuffled
            yield (few := self._showing(interleaved(shuffled, task)[: example_count(task)]))
            for words in () if self._start.model.can_write else self._spellings():
                yield Change(partial(_reworded, first=few, words=words))

    def many_examples(self) -> Iterator[Change]:
        """The most that may be shown: random rows, and then the narrow misses.

        Where tokens are billed, a third as many take the place of the random ones.
        """
        task, model = self._start.task, self._start.model
        truth = np.where(self._gold[: len(self._asked)], self._believed, 1 - self._believed)
        order = np.argsort(np.abs(truth.min(axis=1) - TELLING), kind="stable")
        telling = interleaved(self._asked.iloc[order], task)
        few, most = example_count(task), min(MANY_EXAMPLES, len(telling) // 2)
        # Only a shared prefix makes dozens cheap.
        if not model.shares_prefix:
            choices = [telling[: min(2 * few, most)]]
        elif model.is_free:
            choices = [interleaved(self._asked, task)[:most], telling[:most]]
        else:
            choices = [telling[:most], telling[: most // 3]]
        for rows in (rows for rows in choices if len(rows) > few):
            yield self._showing(rows.sample(frac=1, random_state=self._seed))

    def forms(self) -> Iterator[Change]:
        """Another question, layout or answer word, on which a small Model's answers hang."""
        if self._start.instruction == ONE_LABEL:
            question = phrasings(self._start)[0]
            yield Change(lambda program: program.varied(instruction=question))
        for layout in () if self._start.style.template else ("text-first", "question"):
            yield Change(partial(_restyled, wording=LAYOUTS[layout]))
        for words in self._spellings():
            yield Change(partial(_restyled, words=words))

    def rules(self, program: PromptProgram, writer: Model | None) -> Iterator[Change]:
        """The Task's own, and then mined and written ones in turn, in `program`'s answer words."""
        yield from (_adding(rule, OWN) for rule in program.task.rules)
        yield from (_adding(rule, EARLIER) for rule in program.task.learnt.rules)
        believed = np.full(self._gold.shape, np.nan)
        believed[: len(self._asked)] = self._believed
        mined = mined_rules(list(self._rows["text"]), self._gold, believed, program.style.words)
        about = self._asked, self._chosen, WRITTEN_RULES, self._seed
        written = written_rules(writer, program, *about) if writer else []
        sides = [_adding(r, MINED) for r in mined], [_adding(r, WRITTEN) for r in written]
        known = {*program.task.rules, *program.task.learnt.rules}
        learnt = filter(None, chain.from_iterable(zip_longest(*sides)))
        yield from (change for change in learnt if change.rule not in known)

    def _spellings(self) -> list[tuple[str, ...]]:
        """Other answer words for the labels."""
        words = self._start.style.words
        spellings = {tuple(word.replace("_", " ") for word in words)}
        if self._start.task.binary and words == tuple(self._start.task.names):
            spellings.add((words[0], f"not {words[0]}"))
        return list(filter(self._start.model.tells_apart, sorted(spellings - {words})))

    def _showing(self, rows: pd.DataFrame) -> Change:
        examples = [*self._start.predict.demos, *as_examples(rows)]
        return Change(lambda program: program.varied(examples=examples))


def _restyled(program: PromptProgram, **parts: Any) -> PromptProgram:
    return program.varied(style=replace(program.style, **parts))


def _reworded(program: PromptProgram, first: Change, words: tuple[str, ...]) -> PromptProgram:
    return _restyled(first.apply(program), words=words)


def _adding(rule: str, source: str) -> Change:
    return Change(lambda program: program.with_rules([rule]), rule, source)
