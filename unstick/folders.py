"""Where Unstick keeps things, and how it writes without leaving half a file."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from unstick.errors import UnstickError


def data_folder() -> Path:
    return Path(os.environ.get("UNSTICK_DATA") or user_cache_path("unstick") / "data").expanduser()


def cache_folder() -> Path:
    return Path(os.environ.get("UNSTICK_CACHE") or user_cache_path("unstick")).expanduser()


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Say which file or folder a full or read-only disk was about."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise UnstickError(f"Cannot write to {target}: {cause}.") from None


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder to. It gets the target's name once it is whole.

    What a killed job left unfinished is cleared by the next one.
    """
    stage = target.with_name(f".unfinished-{target.name}")
    with writing(target):
        stage.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(stage / "lock", timeout=0).acquire()
        except Timeout:
            raise UnstickError(f"Another job is writing {target}.") from None
        try:
            with lock:
                shutil.rmtree(drafts := stage / "draft", ignore_errors=True)
                drafts.mkdir()
                yield drafts / target.name
                (drafts / target.name).replace(target)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
