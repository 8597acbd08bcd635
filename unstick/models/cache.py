"""The on-disk answer cache, so that nothing is paid for twice and a stopped run resumes."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from unstick.errors import UnstickError
from unstick.folders import cache_folder

# An unchanged entry is not written again, so that a cached run works on a full disk.
UPSERT = """
    INSERT INTO entries VALUES (?, ?, ?)
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, checksum = excluded.checksum
    WHERE value IS NOT excluded.value OR checksum IS NOT excluded.checksum
"""


class Cache:
    """A key-value store in one SQLite file, which threads and processes can share.

    SQLite does not notice a changed byte, so an entry that fails its checksum counts as missing.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.path, self._lock = (folder or cache_folder()) / "answers.sqlite", threading.Lock()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that have a sound entry."""
        query = "SELECT key, CAST(value AS BLOB), checksum FROM entries WHERE key = ?"
        with self._transaction() as store:
            rows = [row for key in keys for row in store.execute(query, [key])]
        return {key: value for key, value, crc in rows if zlib.crc32(key + (value or b"")) == crc}

    def put(self, values: Mapping[bytes, bytes]) -> None:
        rows = [(key, value, zlib.crc32(key + value)) for key, value in values.items()]
        with self._transaction() as store:
            store.executemany(UPSERT, rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._connection:
                self._connection.execute("BEGIN")
                yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise UnstickError(
                f"Cannot use the answer cache {self.path}: {error}. Move it away to start a new "
                "one, or name another folder in UNSTICK_CACHE."
            ) from None

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
        # Two jobs that both switch a new file to its log would fail, without waiting.
        with FileLock(self.path.with_suffix(".opening")):
            connection.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; CREATE TABLE IF NOT EXISTS "
                "entries (key BLOB PRIMARY KEY, value BLOB, checksum INT);"
            )
        return connection
