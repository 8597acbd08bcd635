"""Rules that a Model writes, from errors set beside similar texts that were labelled rightly."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from unstick.models.base import Model, Sampling
from unstick.objectives import Flags
from unstick.optimizers.proposer import codebook
from unstick.programs.prompted import PromptProgram
from unstick.programs.trained.features import NGRAMS
from unstick.task import sentences

ERRORS_A_RULE, CHARACTERS_SHOWN, RULE_TOKENS = 5, 200, 60
REQUEST = """{codebook}

The program got each of these texts wrong. Under each is a similar text that it got right.
{cases}

Write one rule to add to the prompt, which would fix several of these errors and keep the right \
answers right. It must be one short, concrete sentence that says which texts get which label. \
Put any telling words in double quotes. Reply with the rule only."""


def written_rules(
    writer: Model, program: PromptProgram, rows: pd.DataFrame, chosen: Flags, count: int, seed: int
) -> list[str]:
    """Up to `count` rules, each about one confusion. `chosen` holds the program's answers."""
    gold = program.task.encode(rows["gold"])
    texts = [" ".join(text[:CHARACTERS_SHOWN].split()) for text in rows["text"]]
    due, given = (_as_words(labels, program.style.words) for labels in (gold, chosen))
    vectors, right = NGRAMS.transform(texts), due == given
    sizes = np.sqrt(vectors.power(2).sum(axis=1).A1) + 1e-9

    def case(at: int) -> str:
        line = f'- "{texts[at]}" is {due[at]}, not {given[at]}.'
        if not (contrasts := right & (due != due[at])).any():
            return line
        likeness = (vectors @ vectors[at].T).toarray()[:, 0] / sizes
        nearest = np.where(contrasts, likeness, -1).argmax()
        return f'{line}\n  But "{texts[nearest]}" is {due[nearest]}.'

    errors = pd.DataFrame({"due": due, "given": given})[~right]
    turn = errors.groupby(["due", "given"]).cumcount() // ERRORS_A_RULE
    batches = [own.index for _, own in errors.groupby([turn, "due", "given"])]
    prompts = [
        REQUEST.format(codebook=codebook(program), cases="\n".join(map(case, batch)))
        for batch in sorted(batches, key=len, reverse=True)[:count]
    ]
    replies = writer.generate(prompts, Sampling(RULE_TOKENS, seed=seed))
    rules = (_one_rule(reply.text, reply.cut_off) for reply in replies if reply.status == "ok")
    return list(dict.fromkeys(filter(None, rules)))


def _as_words(labels: Flags, words: Sequence[str]) -> Any:
    return np.array([" and ".join(np.compress(row, words)) or "none" for row in labels])


def _one_rule(reply: str, cut_off: bool) -> str:
    """The first whole sentence that is no heading and holds no placeholder, if there is one."""
    lines = (re.sub(r'^"(.*\.)"$', r"\1", line.strip()) for line in reply.splitlines())
    found = [one for line in lines for one in sentences(line.replace("**", ""))]
    whole = (
        one.strip("-* ").removeprefix("Rule:").strip() for one in found[: len(found) - cut_off]
    )
    return next((one for one in whole if len(one) > 10 and one[-1] != ":" and "{" not in one), "")
