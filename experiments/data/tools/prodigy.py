"""Prodigy's `db-out`. A label counts only with the coder's `answer`: accept, reject or ignore."""

import pandas as pd

from unstick.experiments.data.cells import as_text
from unstick.experiments.data.nested import unnested
from unstick.experiments.data.tools.export import ToolExport

SUPPORT = {"accept": 1, "reject": -1, "ignore": 0, "": 0}


def read(table: pd.DataFrame) -> ToolExport | None:
    if not {"text", "answer"} <= set(table) or not {"label", "accept"} & set(table):
        return None
    answers = as_text(table["answer"])
    if not answers.isin(SUPPORT).all() or (answers == "").all():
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
    return ToolExport("Prodigy", plain, ["text"], [name], coder, multilabel, notes=[note])


def _accepted(table: pd.DataFrame, answers: pd.Series, coder: str | None) -> pd.Series:
    """A suggestion counts if more accepted than rejected it. One coder may accept several."""
    texts, labels = as_text(table["text"]), as_text(table["label"])
    support = answers.map(SUPPORT).groupby([texts, labels]).transform("sum")
    labels = labels[(answers == "accept") & (support > 0)]
    if coder is None:
        return labels
    owners = list(zip(texts[labels.index], as_text(table[coder])[labels.index], strict=True))
    chosen: dict[tuple[str, str], set[str]] = {}
    for owner, label in zip(owners, labels, strict=True):
        chosen.setdefault(owner, set()).add(label)
    return pd.Series([sorted(chosen[owner]) for owner in owners], labels.index, dtype=object)
