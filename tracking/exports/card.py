"""The card of an export: what it is, how well it did, and how to use it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unstick.evaluation.keys import Key, rows_of
from unstick.models.base import Prefilled
from unstick.objectives import Counts, accuracy, macro_f1, tally
from unstick.programs.predictions import Outcome
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.prompt import Prompt
from unstick.programs.state import own_class
from unstick.programs.trained.panel import Panel
from unstick.tracking.exports.quotes import count_quoted
from unstick.tracking.findings import FIGURES, Findings
from unstick.tracking.templating import template


def card(program: Program, key: Key, findings: Findings, training: Sequence[str]) -> str:
    """The text of an export's README.md. `training` holds the training texts."""
    row = rows_of(findings.tables["results"], key).iloc[0]
    predictions = rows_of(findings.predictions, key)
    outcome = Outcome(predictions)
    tallies = tally(outcome.gold, outcome.chosen, outcome.valid)
    counts = Counts.of(predictions["count"].to_numpy(float) @ tallies, outcome.multilabel)
    per_row = {"rows": int(counts.items[0]), "accuracy": accuracy(counts), "f1": macro_f1(counts)}
    prompt = None
    if isinstance(program, PromptProgram) and program.has_one_prompt:
        prompt = program.fitted_prompt
    return template("card.md.jinja").render(
        row=row,
        task=program.task,
        model=program.model.record if program.model else None,
        facts=findings.facts,
        data=findings.facts["datasets"][key.dataset],
        notes=[*findings.notes, *program.notes()],
        figures={name: FIGURES[name] for name in FIGURES if np.isfinite(row.get(name, np.nan))},
        per_row=per_row,
        interface=program.interface,
        own_class=own_class(program),
        top_logprobs=getattr(program.model, "top_logprobs", None),
        holds=_holds(program, training, row["kind"] == "trained"),
        words=list(prompt.answers.words) if prompt else None,
        prefill=prompt and prompt.prefill,
        local=prompt and hasattr(program.model, "checkpoint") and _local(program.model, prompt),
        on_scale=program.rule.ordered,
        shifts=list(program.rule.shifts or [0.0] * len(program.task.labels)),
    )


def _local(model: Any, prompt: Prompt) -> dict[str, Any]:
    """What the card's code needs to know of a local Model."""
    tokenizer, form = model.tokenizer, ""
    if tokenizer.chat:
        sent = tokenizer.as_sent(Prefilled("\0", "\0") if prompt.prefill else "\0")
        form = repr(sent.replace("{", "{{").replace("}", "}}").replace("\0", "{}"))
    tree = tokenizer.tree(prompt.answers.words, prompt.prefill)
    spellings = [list(map(list, own)) for own in tree.spellings]
    return {"form": form, "spellings": spellings, "auto_class": model.checkpoint.kind.__name__}


def _holds(program: Program, training: Sequence[str], trained: bool) -> str:
    """What the folder gives away of the training texts."""
    sentences, prompts = [], [own for _, own in program.named_sub_modules(PromptProgram)]
    if count := sum(len(predictor.demos) for own in prompts for predictor in own.predictors()):
        sentences.append(f"The {count:,} examples that it shows or draws from, word for word.")
    if any(rule not in program.task.rules for own in prompts for rule in own.style.rules):
        sentences.append("Its rules were learnt from them, and may quote their words.")
    if isinstance(program, Panel):
        sentences.append(
            "`parts.npz` has weights fitted on all of them, and `program.json` their alphabet."
        )
    if quoted := count_quoted(program, training):
        sentences.append(
            f"The wording of the prompt or the task quotes {quoted:,} of the training texts, "
            "whole or in part."
        )
    if trained:
        sentences.append("If there is a `best-prompt` folder in this one, see its own card too.")
    return " ".join(sentences) or "None."
