"""The card of an export: what it is, how well it did, and how to use it."""

from collections.abc import Sequence

import numpy as np

from unstick.programs.counts import Counts, accuracy, macro_f1, tally
from unstick.programs.predictions import Outcome
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.tracking.findings import FIGURES, Findings, rows_of
from unstick.tracking.quotes import count_quoted
from unstick.tracking.templating import template


def card(program: Program, key: dict[str, str], findings: Findings, training: Sequence[str]) -> str:
    row = rows_of(findings.tables["results"], key).iloc[0]
    predictions = rows_of(findings.predictions, key)
    outcome = Outcome(predictions)
    by_row = predictions["count"].to_numpy(float) @ tally(
        outcome.gold, outcome.chosen, outcome.valid
    )
    counts = Counts.of(by_row, outcome.multilabel)
    single = isinstance(program, PromptProgram) and program.has_one_prompt
    return template("card.md.jinja").render(
        row=row,
        task=program.task,
        model=program.model.record if program.model else None,
        facts=findings.facts,
        data=findings.facts["datasets"][key["dataset"]],
        notes=[*findings.notes, *program.notes()],
        figures={
            name: title for name, title in FIGURES.items() if np.isfinite(row.get(name, np.nan))
        },
        per_row={
            "rows": int(counts.items[0]),
            "accuracy": accuracy(counts),
            "macro_f1": macro_f1(counts),
        },
        top_logprobs=getattr(program.model, "top_logprobs", None),
        holds=_holds(program, training, row["kind"] == "trained"),
        words=list(program.fitted_prompt.answers.words) if single else None,
        shifts=list(program.rule.shifts or [0.0] * len(program.task.labels)),
    )


def _holds(program: Program, training: Sequence[str], trained: bool) -> str:
    """What the folder gives away of the training texts."""
    sentences = [program.holds()]
    if quoted := count_quoted(program, training):
        sentences.append(
            f"The wording of the prompt or the task quotes {quoted:,} of the training texts, "
            "whole or in part."
        )
    if trained:
        sentences.append("If there is a `best-prompt` folder in this one, see its own card too.")
    return " ".join(filter(None, sentences)) or "None."
