"""Files from annotation tools with flat records: Prodigy, spaCy and doccano."""

import re

import pandas as pd

from unstick.data.cells import as_text, per_value
from unstick.data.formats.nested import unnested
from unstick.data.tools.base import ToolTable, starting

PRODIGY_ANSWERS = {"accept": 1, "reject": -1, "ignore": 0, "": 0}
DOCCANO_JOINT = re.compile(r"(?<=\S)#(?=[^\s#])")


def read_prodigy(table: pd.DataFrame) -> ToolTable | None:
    """Prodigy's `db-out`. A label counts only with the `answer`: accept, reject or ignore."""
    if not {"text", "answer"} <= set(table) or not {"label", "accept"} & set(table):
        return None
    answers = as_text(table["answer"])
    if not answers.isin(PRODIGY_ANSWERS).all() or (answers == "").all():
        return None
    plain = unnested(table).assign(answer=answers.where(answers != "ignore"))
    coder = next((name for name in ("_annotator_id", "_session_id") if name in plain), None)
    note, multilabel = "Only the labels that were accepted count.", False
    if "accept" in plain:
        name, labels = "accept", plain["accept"].where(answers == "accept")
        multilabel = "multiple" in set(plain.get("config.choice_style", ()))
    elif len(suggested := set(as_text(plain["label"])) - {""}) == 1:
        name, labels = suggested.pop(), answers.map({"accept": "yes", "reject": "no"})
        note = f"Every row asks about {name!r}, so accept is read as yes and reject as no."
    else:
        name, labels = "label", _accepted(plain, answers, coder)
    plain = plain.assign(**{name: labels})
    return ToolTable("Prodigy", plain, ["text"], [name], coder, multilabel, notes=[note])


def _accepted(table: pd.DataFrame, answers: pd.Series, coder: str | None) -> pd.Series:
    """A suggestion counts if more accepted than rejected it. One coder may accept several."""
    texts, labels = as_text(table["text"]), as_text(table["label"])
    support = answers.map(PRODIGY_ANSWERS).groupby([texts, labels]).transform("sum")
    labels = labels[(answers == "accept") & (support > 0)]
    if coder is None:
        return labels
    owners = list(zip(texts[labels.index], as_text(table[coder])[labels.index], strict=True))
    chosen: dict[tuple[str, str], set[str]] = {}
    for owner, label in zip(owners, labels, strict=True):
        chosen.setdefault(owner, set()).add(label)
    return pd.Series([sorted(chosen[owner]) for owner in owners], labels.index, dtype=object)


def read_spacy(table: pd.DataFrame) -> ToolTable | None:
    """spaCy's text categories: `{"text": ..., "cats": {"PRAISE": 1.0, "COMPLAINT": 0.0}}`."""
    if not {"text", "cats"} <= set(table):
        return None
    cats = [cell if isinstance(cell, dict) else {} for cell in table["cats"].tolist()]
    names = {name for row in cats for name in row}
    if not names:
        return None
    plain = unnested(table)
    # A lone category is a question of yes or no, and a score is no label without a threshold.
    if len(names) == 1 or any(value not in (0, 1, None) for row in cats for value in row.values()):
        return ToolTable("spaCy", plain, ["text"], starting(plain, "cats."))
    chosen = [[name for name in row if row[name]] if _is_coded(row) else None for row in cats]
    multilabel = any(row is not None and len(row) != 1 for row in chosen)
    plain["cats"] = pd.Series(chosen, plain.index, dtype=object)
    return ToolTable("spaCy", plain, ["text"], ["cats"], multilabel=multilabel)


def _is_coded(row: dict[str, float | None]) -> bool:
    return any(value is not None for value in row.values())


def read_doccano(table: pd.DataFrame) -> ToolTable | None:
    """doccano's text classification. JSON has lists of labels, and CSV joins them with `#`."""
    if not {"id", "text", "label", "Comments"} <= set(table):
        return None
    plain, labels = unnested(table).copy(), table["label"]
    if isinstance(labels.dtype, pd.StringDtype) and any(
        map(DOCCANO_JOINT.search, set(as_text(labels)))
    ):
        plain["label"] = per_value(
            as_text(labels), lambda cell: DOCCANO_JOINT.split(cell) if cell else None
        )
    return ToolTable("doccano", plain, ["text"], ["label"])
