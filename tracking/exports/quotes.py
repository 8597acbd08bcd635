"""Finding the training texts that a Program's instructions or its Task quote."""

import re
from collections.abc import Iterable, Iterator
from itertools import starmap

from unstick.data.splits.similarity import words
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.signature import description

# So many words in a row are no coincidence. Nor is a whole text of `WHOLE_TEXT` words.
EXCERPT, WHOLE_TEXT = 5, 3
IN_QUOTATION_MARKS = re.compile(
    r"(?<![a-z])[\"'`\u2018\u201c\u201e\u00ab\u300c](.+?)[\"'`\u2019\u201c\u201d\u00bb\u300d](?![a-z])"
)


def count_quoted(program: Program, texts: Iterable[str]) -> int:
    """How many of the texts stand in its wording, whole or in part. Examples are not wording."""
    wordings = set(_wordings(program))
    marked = {tuple(words(q)) for wording in wordings for q in IN_QUOTATION_MARKS.findall(wording)}
    marked -= {(), *(tuple(words(label)) for label in program.task.labels)}
    written = {
        run
        for wording in map(words, wordings)
        for size in range(WHOLE_TEXT, EXCERPT + 1)
        for run in _runs(wording, size)
    }
    sizes = {EXCERPT, *(len(quote) for quote in marked if 1 < len(quote) < EXCERPT)}

    def is_quoted(text: list[str]) -> bool:
        if tuple(text) in written or tuple(text) in marked:
            return True
        return any(
            run in (written if size == EXCERPT else marked)
            for size in sizes
            for run in _runs(text, size)
        )

    return sum(is_quoted(words(text)) for text in set(texts))


def _wordings(program: Program) -> Iterator[str]:
    task = program.task
    yield from (task.concept, task.definition, task.context, *task.rules, *task.learnt.rules)
    for named in task.labels, task.prompts, task.definitions:
        yield from named.values()
    for _, prompt in program.named_sub_modules(PromptProgram):
        yield from (prompt.style.template, prompt.style.docstring, *prompt.style.rules)
        for signature in (predictor.signature for predictor in prompt.predictors()):
            yield signature.instructions
            yield from starmap(description, signature.fields.items())


def _runs(text: list[str], size: int) -> Iterator[tuple[str, ...]]:
    return zip(*(text[start:] for start in range(size)), strict=False)
