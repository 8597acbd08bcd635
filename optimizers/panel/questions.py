"""A panel's further questions: from the definition's clauses, and from the Model's errors."""

import re
from collections import Counter

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LinearRegression

from unstick.models.base import Model, Sampling
from unstick.objectives import Flags, Floats
from unstick.programs.examples import interleaved
from unstick.programs.handwritten import hand_written
from unstick.programs.items import as_items
from unstick.programs.prompted import PromptProgram
from unstick.programs.trained.features import ask
from unstick.task import Task

YES_OR_NO = Task(labels={"yes": "", "no": ""})
CLAUSES, WORDS, KEPT = 5, 2, 2
ROWS_TO_SCREEN, ERRORS_TO_DESCRIBE = 64, 16
SCREENING_CALLS = (CLAUSES + WORDS) * ROWS_TO_SCREEN + ERRORS_TO_DESCRIBE
LEVEL = 0.02
CLAUSE_ENDS = re.compile(
    r"[.;:,!?\u3002\uff1b\u3001()]|\b(?:if|when|or|such as|including|whether)\b", re.IGNORECASE
)


def choose_questions(
    start: PromptProgram, rows: pd.DataFrame, known: Floats, wrong: Flags, writer: Model
) -> list[PromptProgram]:
    """The few candidates that tell something about the labels which `known` does not.

    `known` holds the log-odds of the answers that the panel has already, for these rows.
    """
    errors = rows["text"][wrong][:ERRORS_TO_DESCRIBE]
    wordings = [f'Is this true of the text: "{clause}"?' for clause in _clauses(start.task)]
    words = _words(errors, start.task, writer)
    wordings += [f'Does the word "{word}" describe the text?' for word in words]

    balanced = interleaved(rows.reset_index(drop=True), start.task, long_last=False)
    at = balanced.index[:ROWS_TO_SCREEN]
    items, known = as_items(rows.iloc[at]), known[at]
    gold = start.task.encode(rows["gold"].iloc[at]).astype(float)
    blank = hand_written(YES_OR_NO, start.model)
    candidates = [blank.varied(instruction=wording) for wording in wordings]
    answers = {q.instruction: ask("", q, items, False)[0]["answer "][:, :1] for q in candidates}

    kept: list[PromptProgram] = []
    while candidates and len(kept) < KEPT:
        chances = [_chance_of_noise(answers[q.instruction], known, gold) for q in candidates]
        if min(chances) > LEVEL:
            break
        kept.append(candidates.pop(int(np.argmin(chances))))
        known = np.hstack([known, answers[kept[-1].instruction]])
    return kept


def _clauses(task: Task) -> list[str]:
    text = ". ".join([task.definition, *task.labels.values()])
    pieces = (piece.strip(" \n\"'") for piece in CLAUSE_ENDS.split(text))
    # A piece that names a label only says what the list is about.
    naming = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in task.labels), re.IGNORECASE)
    clauses = [piece for piece in pieces if 4 <= len(piece) <= 120 and not naming.search(piece)]
    return list(dict.fromkeys(clauses))[:CLAUSES]


def _words(errors: pd.Series, task: Task, writer: Model) -> list[str]:
    """What the texts that the Model gets wrong have in common, in its own words."""
    question = "Which one adjective best describes this text?"
    prompts = [f'Text: "{" ".join(text[:300].split())}"\n{question}' for text in errors]
    replies = (r.text.strip(" .*\"'").lower() for r in writer.generate(prompts, Sampling(5)))
    labels = {name.lower() for name in task.labels}
    counts = Counter(word for word in replies if word.isalpha() and word not in labels)
    return [word for word, count in counts.most_common(WORDS) if count > 1]


def _chance_of_noise(answer: Floats, known: Floats, gold: Floats) -> float:
    """The p-value of its strongest partial correlation with a label, corrected for their number."""
    freedom = len(gold) - np.linalg.matrix_rank(known) - 2
    both = np.hstack([answer, gold])
    left = both - LinearRegression().fit(known, both).predict(known)
    sizes = np.linalg.norm(left, axis=0)
    if freedom < 5 or sizes[0] < 1e-6:
        return 1.0
    r = min(float(np.abs(left[:, 0] @ left[:, 1:] / (sizes[0] * sizes[1:] + 1e-12)).max()), 0.999)
    tests = max(1, gold.shape[1] - 1)
    return float(2 * tests * stats.t.sf(r * np.sqrt(freedom / (1 - r * r)), freedom))
