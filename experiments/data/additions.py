"""Rows that were coded later, such as a review sheet's. They train, and never test."""

from dataclasses import replace

import pandas as pd

from unstick.experiments.data.cells import folded
from unstick.experiments.data.columns import beside
from unstick.experiments.data.splits import Plan
from unstick.experiments.data.wording import counted
from unstick.programs.task import Task


def with_training(plan: Plan, sheet: pd.DataFrame, task: Task) -> Plan:
    """They were not drawn at random, so they do not validate either."""
    sheet = sheet[sheet["gold"].notna() & (sheet["text"].str.strip() != "")]
    texts = folded(sheet["text"])
    rows = sheet[["text", "gold"]].assign(
        id="added:" + texts, beside=beside(sheet, task.columns.show), count=1, validation=False
    )
    rows = rows.assign(group=rows["id"], split="train")[~texts.duplicated()]

    def extended(train: pd.DataFrame, *others: pd.DataFrame) -> pd.DataFrame:
        known = folded(pd.concat([train, *others])["text"])
        return pd.concat([train, rows[~folded(rows["text"]).isin(known)]], ignore_index=True)

    splits = [replace(split, train=extended(split.train, split.test)) for split in plan.splits]
    final = splits[0].train if len(splits) == 1 else extended(plan.final)
    added = len(final) - len(plan.final)
    note = (
        f"Added {counted(added)} to training, of {len(sheet):,} coded; the test rows are unchanged."
    )
    return Plan(splits, final, (*plan.notes, note))
