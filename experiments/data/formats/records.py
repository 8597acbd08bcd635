"""JSON and JSON Lines. The content decides which it is, since both are saved as `.json`."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from unstick.experiments.data.formats.encoding import encoding_of
from unstick.experiments.data.formats.grid import Table


def read(path: Path) -> Table:
    encoding = encoding_of(path)
    if path.suffix.lower() == ".json" and not _has_lines(path, encoding):
        records = _unwrap(json.loads(path.read_text(encoding=encoding)))
        return _table(records, records)
    # A key may first appear on the last line, so one pass collects the keys.
    return _table(_lines(path, encoding), _lines(path, encoding))


def _table(for_keys: Iterable[Any], records: Iterable[Any]) -> Table:
    keys: dict[str, Any] = {}
    for number, record in enumerate(for_keys, 1):
        if not isinstance(record, dict):
            raise ValueError(f'record {number:,} is not an object such as {{"text": "..."}}.')
        keys.update(record)
    if not keys:
        raise ValueError("it is empty.")
    names = list(keys)
    return names, ([record.get(name) for name in names] for record in records)


def _lines(path: Path, encoding: str) -> Iterator[Any]:
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    yield json.loads(line)
                except json.JSONDecodeError as error:
                    raise ValueError(f"line {number:,} is not JSON: {error.msg}.") from None


def _has_lines(path: Path, encoding: str) -> bool:
    with path.open(encoding=encoding) as file:
        first = list(islice(filter(str.strip, file), 2))
    try:
        return len(first) == 2 and isinstance(json.loads(first[0]), dict)
    except json.JSONDecodeError:
        return False


def _unwrap(document: Any) -> list[Any]:
    """The records of a list, of an object around one list, or of the forms that pandas writes."""
    match document:
        case list():
            return document
        case {"columns": list(names), "data": [list(), *_] as rows}:
            return [dict(zip(names, row, strict=True)) for row in rows]
        case dict():
            values = list(document.values())
            lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
            if len(lists) > 1:
                raise ValueError("it holds several lists of records. Save them as one.")
            if lists:
                return lists[0]
            if all(isinstance(column, list) for column in values):
                if len(set(map(len, values))) > 1:
                    raise ValueError("its columns differ in length.")
                return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
            if all(isinstance(column, dict) for column in values):
                index = dict.fromkeys(row for column in values for row in column)
                if all(row.isdigit() for row in index):
                    return [{name: document[name].get(row) for name in document} for row in index]
                raise ValueError("it should be a list of objects, one for each row.")
    return [document]
