"""Every answer on disk, so that none is paid for twice and a stopped run resumes."""

import logging
import sqlite3
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from unstick.programs.errors import UnstickError

KEYS_A_QUERY = 500
DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
STORE = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)"

Found = TypeVar("Found")


class Cache:
    """Bytes by key, in one SQLite file that threads and processes can share.

    Damage never becomes an answer: an entry that fails its checksum counts as missing, and a file
    that SQLite cannot read is rebuilt from the entries that it still gives up.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / "answers.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        def read(store: sqlite3.Connection) -> dict[bytes, bytes]:
            found: dict[bytes, bytes] = {}
            for start in range(0, len(keys), KEYS_A_QUERY):
                some = keys[start : start + KEYS_A_QUERY]
                query = f"SELECT * FROM entries WHERE key IN ({','.join('?' * len(some))})"
                found |= {row[0]: row[1] for row in store.execute(query, some) if _is_whole(*row)}
            return found

        return self._transact(read)

    def put(self, values: Mapping[bytes, bytes]) -> None:
        rows = [(key, value, zlib.crc32(key + value)) for key, value in values.items()]
        self._transact(lambda store: store.executemany(STORE, rows))

    def _transact(self, work: Callable[[sqlite3.Connection], Found]) -> Found:
        def attempt() -> Found:
            self._connection = self._connection or _connect(self.path)
            with self._connection:
                return work(self._connection)

        try:
            with self._lock:
                try:
                    return attempt()
                except sqlite3.DatabaseError as error:
                    if not getattr(error, "sqlite_errorname", "").startswith(DAMAGE):
                        raise
                self._connection = None
                _repair(self.path)
                return attempt()
        except (sqlite3.Error, OSError) as error:
            raise UnstickError(
                f"Cannot use the answer cache {self.path}: {error}. "
                "UNSTICK_CACHE names another folder."
            ) from None


def _is_whole(key: object, value: object, checksum: object) -> bool:
    return (
        isinstance(key, bytes) and isinstance(value, bytes) and zlib.crc32(key + value) == checksum
    )


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
    connection.text_factory = bytes
    # Two jobs that both switch a new file to its log would fail, without waiting.
    with FileLock(path.with_suffix(".opening")):
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB, checksum INT);"
        )
    return connection


def _repair(path: Path) -> None:
    """The damaged file is kept beside the new one, for SQLite's own recovery tools."""
    with FileLock(path.with_suffix(".repairing")):
        with suppress(sqlite3.DatabaseError), closing(_connect(path)) as store:
            if store.execute("PRAGMA integrity_check(1)").fetchone() == (b"ok",):
                return  # Another job has repaired it.
        damaged = path.with_suffix(".damaged.sqlite")
        for ending in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{ending}").replace(f"{damaged}{ending}")
        with closing(sqlite3.connect(damaged)) as old, closing(_connect(path)) as new, new:
            kept = _copy_readable(old, new, damaged.stat().st_size)
    logging.getLogger("unstick").warning(
        f"The answer cache {path} was damaged. {kept:,} entries were saved from it; any others "
        "are asked again."
    )


def _copy_readable(old: sqlite3.Connection, new: sqlite3.Connection, size: int) -> int:
    """After a bad page, it steps on in growing strides until rows can be read again."""
    kept, last, stride = 0, 0, 1
    with suppress(sqlite3.DatabaseError):
        # Lets a file that has lost its end be opened.
        old.execute("PRAGMA writable_schema=ON")
    while last < size:
        try:
            for at, *row in old.execute("SELECT rowid, * FROM entries WHERE rowid > ?", [last]):
                last, stride = at, 1
                if _is_whole(*row):
                    kept += new.execute(STORE, row).rowcount
            break
        except sqlite3.DatabaseError:
            last, stride = last + stride, stride * 2
    return kept
