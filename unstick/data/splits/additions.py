"""Rows that were coded later, such as a review sheet's. They train, and never test."""

from dataclasses import replace

import pandas as pd

from unstick.data.cells import as_text, normalised
from unstick.data.columns import beside
from unstick.data.headings import find_column
from unstick.data.splits.near_copies import NearCopies
from unstick.data.splits.plan import Plan, with_joined_groups
from unstick.data.splits.sampling import is_random, linked
from unstick.data.wording import counted
from unstick.task import Task


def with_training(plan: Plan, sheet: pd.DataFrame, task: Task) -> Plan:
    """The Plan with a coded sheet's rows added to its training rows.

    They were not drawn at random, so they do not validate. A row whose text is known, or whose
    group or near copy validates or tests, is left out.
    """
    sheet = sheet[sheet["gold"].notna() & (sheet["text"].str.strip() != "")]
    texts, column = normalised(sheet["text"]), task.columns.group
    groups = as_text(sheet[find_column(sheet, column)]).str.strip() if column else texts.str[:0]
    rows = sheet[["text", "gold"]].assign(
        id="added:" + texts, beside=beside(sheet, task.columns.show), count=1, validation=False
    )
    rows = rows.assign(own_group=groups.where(groups != "", rows["id"]), split="train", added=True)
    planned = pd.concat([plan.final, *(split.test for split in plan.splits)]).drop_duplicates("id")
    joined = dict(zip(planned["own_group"], planned["group"], strict=True))
    rows = rows.assign(group=[joined.get(own, own) for own in rows["own_group"]])
    rows = rows[~texts.duplicated()]
    both = pd.concat([planned, rows]).drop_duplicates("id")
    copies = pd.Series(NearCopies.among(both, task).sets, both["id"])

    def extended(train: pd.DataFrame, *others: pd.DataFrame) -> pd.DataFrame:
        known = normalised(pd.concat([train, *others])["text"])
        apart = pd.concat([train[train["validation"]], *others])
        new = rows[
            ~normalised(rows["text"]).isin(known)
            & ~rows["group"].isin(apart["group"])
            & ~rows["id"].map(copies).isin(apart["id"].map(copies))
        ]
        train = pd.concat([train.assign(added=~is_random(train)), new], ignore_index=True)
        return with_joined_groups(train, linked(train["group"], train["id"].map(copies)))

    splits = [replace(split, train=extended(split.train, split.test)) for split in plan.splits]
    final = splits[0].train if len(splits) == 1 else extended(plan.final)
    added = len(final) - len(plan.final)
    note = (
        f"Added {counted(added)} to training, of {len(sheet):,} coded; the test rows are unchanged."
    )
    return Plan(splits, final, (*plan.notes, note))
