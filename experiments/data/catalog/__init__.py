"""The data sets that run by name. Each is one TOML file in this folder."""

import tomllib
from functools import cache
from pathlib import Path

import pandas as pd

from unstick.experiments.data.catalog.listing import Entry
from unstick.programs.errors import unknown

FOLDER = Path(__file__).parent
NAMES = tuple(sorted(path.stem for path in FOLDER.glob("*.toml")))


@cache
def entry(name: str) -> Entry:
    if name not in NAMES:
        raise unknown("data set", name, NAMES)
    content = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return Entry.model_validate({"name": name, **content})


def overview() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "name": listing.name,
            "what": listing.what,
            "present": listing.present,
            "how to get it": listing.how_to_get,
            "citation": listing.citation,
            "terms": listing.terms,
        }
        for listing in map(entry, NAMES)
    )
