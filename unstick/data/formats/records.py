"""JSON and JSON Lines. The content decides which it is, since both are saved as `.json`."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from unstick.data.formats.streams import TextFile
from unstick.data.formats.table import Row, Table, in_chunks
from unstick.settings import FileOptions


def read(file: TextFile, options: FileOptions, size: int) -> Table:
    """Read JSON or JSON Lines, with a column for each key of any record."""
    if file.suffix == ".json" and not _has_lines(file):
        records = _unwrap(json.loads("".join(file.lines())))
        names, rows = _table(records, records)
    else:
        # A key may first appear on the last line, so one pass collects the keys.
        names, rows = _table(_lines(file), _lines(file))
    return Table(in_chunks(names, rows, size), file.path.name, notes=file.notes)


def _table(for_keys: Iterable[Any], records: Iterable[Any]) -> tuple[list[str], Iterator[Row]]:
    keys: dict[str, Any] = {}
    for number, record in enumerate(for_keys, 1):
        if not isinstance(record, dict):
            raise ValueError(f'record {number:,} is not an object such as {{"text": "..."}}.')
        keys.update(record)
    if not keys:
        raise ValueError("it is empty.")
    names = list(keys)
    return names, ([record.get(name) for name in names] for record in records)


def _lines(file: TextFile) -> Iterator[Any]:
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            try:
                yield json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number:,} is not JSON: {error.msg}.") from None


def _has_lines(file: TextFile) -> bool:
    first = list(islice(filter(str.strip, file.lines()), 2))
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
