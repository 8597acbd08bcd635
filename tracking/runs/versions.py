"""Counting the versions of a codebook that have been scored on the same test items."""

import hashlib
import json
from typing import Any

import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.task import Task, normalise

WORDING, ITEMS = "unstick.codebook", "unstick.test_items"
# The items with the smallest hashes stand for all, and so many in common make the same test.
SKETCHED, IN_COMMON = 32, 0.25
PROMPTED_WITH = {"concept", "definition", "context", "labels", "rules", "prompts", "definitions"}


def count_versions(client: Any, experiment: str, run: str, task: Task, items: pd.DataFrame) -> int:
    """Tag the run with its version, and count those of the finished runs with it.

    Items are matched with their labels, which tells one variable from another on the same texts.
    """
    pairs = zip(items["text"], items["gold"], strict=True)
    sketch = sorted({_hash([normalise(text), flattened(gold)]) for text, gold in pairs})[:SKETCHED]
    versions = {wording := _hash(task.model_dump(include=PROMPTED_WITH))}
    query, token = f"attributes.status = 'FINISHED' AND tags.`{WORDING}` != '{wording}'", None
    while True:
        page = client.search_runs([experiment], query, page_token=token)
        for tags in (earlier.data.tags for earlier in page):
            if len({*tags[ITEMS].split()} & {*sketch}) >= IN_COMMON * len(sketch):
                versions.add(tags[WORDING])
        if not (token := page.token):
            break
    client.set_tag(run, ITEMS, " ".join(sketch))
    client.set_tag(run, WORDING, wording)
    return len(versions)


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
