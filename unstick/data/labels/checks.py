"""Refuses a label column whose values would become classes by accident."""

import re
from collections import Counter
from collections.abc import Collection
from difflib import SequenceMatcher

from unstick.data.cells import key, number
from unstick.data.labels.mapping import as_list, as_vectors, joined_labels, parts
from unstick.data.wording import listed
from unstick.errors import UnstickError
from unstick.task import LONGEST_LABEL, MAX_LABELS

NESTED = re.compile(r"""\s*(\{\s*["'}]|[\[(]\s*(["'{\[]|[\d.]+[, ]+[\d.]))""")
# Rows of a label that may be a slip, and of one that it may be a slip for.
RARE, COMMON = 2, 10
ALIKE = 0.85


def check_cells(cells: Collection[str], where: str) -> None:
    """Vectors, objects and lists of lists hold no names of labels."""
    if as_vectors(cells):
        raise UnstickError(
            f"{where} holds vectors, such as {listed(sorted(cells)[:1])}. Give a task file whose "
            "`labels` name the positions in order, with multilabel = true if several can be on."
        )
    for cell in cells:
        items = as_list(cell)
        if any(map(NESTED.match, [cell] if items is None else items)):
            raise UnstickError(
                f"{where} holds objects or spans, such as {listed([cell])}, and not labels. Name "
                "the right column with --label-column, and a field as COLUMN.FIELD."
            )


def check_not_joined(classes: Collection[str], where: str) -> None:
    """A class that is made of other classes, or of their parts, may be several labels."""
    pieces = {name: [*map(key, parts(name))] for name in classes if number(name) is None}
    uses = Counter(piece for own in pieces.values() for piece in set(own))
    for name, own in sorted(pieces.items()):
        # Within one name, a comma has a space after it, and a bar or a semicolon is rare.
        is_list = len(own) > 1 and (
            re.search(r"[;|]|,[^\s\d]", name)
            or any(piece in classes for piece in own)
            or all(uses[piece] > 1 for piece in own)
        )
        if is_list or joined_labels(name, classes):
            raise UnstickError(
                f"{where} holds {name!r}, which may be one label or several. Give a task file "
                "that lists the `labels`, with multilabel = true if a text can have several."
            )


def check_classes(found: set[str], where: str) -> None:
    if not found:
        raise UnstickError(f"{where} holds no labels.")
    if len(longest := max(found, key=len)) > LONGEST_LABEL:
        raise UnstickError(
            f"{where} holds {longest[:40]!r}..., and a label has at most {LONGEST_LABEL} "
            "characters. Correct it, or name the right column with --label-column."
        )
    if len(found) == 1:
        raise UnstickError(f"{where} holds only one class, {listed(found)}. A task needs two.")
    shares = [number(value) for value in found]
    if len(found) > 2 and all(share is not None and 0 <= share <= 1 for share in shares):
        raise UnstickError(
            f"{where} holds shares, such as {listed(sorted(found)[1:2])}. "
            "Give a task file with two labels and a threshold."
        )
    if len(found) > MAX_LABELS:
        raise UnstickError(
            f"{where} holds {len(found):,} different values, and a task has at most "
            f"{MAX_LABELS} labels. Name the right column with --label-column."
        )


def check_strays(counts: dict[str, int]) -> None:
    """A typing slip would become a class, which the winner would then give to other texts."""
    common = [value for value, count in counts.items() if count >= COMMON]
    suspects = []
    for value in sorted(value for value, count in counts.items() if count <= RARE):
        if not common or any(map(str.isdigit, value)):
            continue
        like = [other for other in common if _is_slip(value, other)]
        if like:
            suspects.append(f"{value!r} (a slip for {like[0]!r}?)")
        elif any(map(str.isalnum, common[0])) and not any(map(str.isalnum, value)):
            suspects.append(f"{value!r} (no label?)")
    if suspects:
        raise UnstickError(
            f"These stand in only a row or two: {', '.join(suspects[:10])}. Correct them, or give "
            "a task file that lists the `labels`, and has a `merge` or `ignore` for the rest."
        )


def _is_slip(value: str, label: str) -> bool:
    """A word cut short, or a letter more, less or wrong. `informal` is no slip for `formal`."""
    cut_short = len(value) > 2 and label.startswith(value) and label[len(value)].isalpha()
    near = abs(len(value) - len(label)) <= 1 and value[0] == label[0]
    return cut_short or (near and SequenceMatcher(None, value, label).ratio() >= ALIKE)
