"""Rules that a Model writes, from errors set beside similar texts that were labelled rightly."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from unstick.models.base import Model, Reply, Sampling
from unstick.objectives import Flags
from unstick.optimizers.proposer import codebook
from unstick.programs.prompted import PromptProgram
from unstick.programs.trained.features import NGRAMS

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
    rules = (_one_rule(reply, program.style.words) for reply in replies if reply.status == "ok")
    return list(dict.fromkeys(filter(None, rules)))


def _as_words(labels: Flags, words: Sequence[str]) -> Any:
    return np.array([" and ".join(np.compress(row, words)) or "none" for row in labels])


def _one_rule(reply: Reply, words: Sequence[str]) -> str:
    """The first line that names an answer, up to the end of the sentence that does."""
    answer = "|".join(map(re.escape, words))
    text = reply.text.replace("**", "") + "\n" * (not reply.cut_off)
    # A full stop ends the sentence only before a capital, so that "e.g." does not.
    found = re.search(rf"(?m)^.*?(?i:(?<!\w)(?:{answer})(?!\w)).*?(?:\.(?= [A-Z])|(?<!:)\n)", text)
    rule = found[0].strip("-* \n").removeprefix("Rule:").strip() if found else ""
    return "" if "{" in rule else re.sub(r'^"(.*\.)"$', r"\1", rule)
