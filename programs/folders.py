"""Where Unstick keeps things, and how it writes without leaving half a file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def data_folder() -> Path:
    return Path(os.environ.get("UNSTICK_DATA") or user_cache_path("unstick") / "data").expanduser()


def cache_folder() -> Path:
    return Path(os.environ.get("UNSTICK_CACHE") or user_cache_path("unstick")).expanduser()


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder to. It takes the target's place once it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=target.parent))
    try:
        draft = stage / target.name
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(stage / f"{target.name}.replaced")
        draft.replace(target)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
