from pathlib import Path

import pandas as pd


def read_table(path: Path) -> pd.DataFrame:
    if path.suffix == ".json":
        return pd.read_json(path, lines=True, dtype=False)
    return pd.read_csv(path, dtype="str", na_filter=False)
