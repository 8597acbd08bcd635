"""The report's prompts: each beside the one that it started from, and what its optimizer tried."""

import re
from difflib import SequenceMatcher
from typing import Any

import pandas as pd

from unstick.evaluation.keys import KEY, rows_of, unthresholded

#: Pieces of text that are the `same`, deleted (`del`) or inserted (`ins`).
type Diff = list[tuple[str, str]]
# A line, with its answer if it is an example.
LINE = re.compile(r".*\n?(?:Answer: .*\n?)?")
ALIKE, MOST_WORDS, MOST_CANDIDATES = 0.5, 2000, 40


def prompt_sections(tables: dict[str, pd.DataFrame], rows: pd.DataFrame) -> list[dict[str, Any]]:
    sections, prompts = [], tables["prompts"]
    for row in unthresholded(rows).merge(prompts, on=KEY).to_dict("records"):
        start = next(iter(rows_of(prompts, row, row["start"])["prompt"]), "")
        is_compared = start and row["start"] != row["condition"] and row["kind"] != "trained"
        # Of a candidate's trials, the one on the most rows says the most.
        trials = rows_of(tables["trials"], row).sort_values("rows", kind="stable")
        trials = trials.dropna(subset="prompt").drop_duplicates("prompt", keep="last")
        candidates = [
            trial | {"changes": [p for p in diff(start, trial["prompt"]) if p[0] != "same"]}
            for trial in trials[-MOST_CANDIDATES:].sort_values("trial").to_dict("records")
        ]
        rules = rows_of(tables["rules"], row).to_dict("records") if "rules" in tables else []
        changes = diff(start, row["prompt"]) if is_compared else None
        sections.append(row | {"changes": changes, "candidates": candidates, "rules": rules})
    return sections


def diff(before: str, after: str) -> Diff:
    """Line by line, and word by word only within a line that was reworded."""
    pieces: Diff = []
    for old, new in _aligned(LINE.findall(before), LINE.findall(after)):
        words = [re.findall(r"\s+|\S+", text) for text in (old, new)]
        is_one_line = "\n" not in old.strip() + new.strip() and len(words[0]) < MOST_WORDS
        is_reworded = (
            is_one_line and SequenceMatcher(None, old.split(), new.split()).ratio() >= ALIKE
        )
        for gone, come in _aligned(*words) if is_reworded else [(old, new)]:
            pieces += [("same", gone)] if gone == come else [("del", gone), ("ins", come)]
    return [piece for piece in pieces if piece[1]]


def _aligned(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    steps = SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes()
    return [("".join(old[a:b]), "".join(new[c:d])) for _, a, b, c, d in steps]
