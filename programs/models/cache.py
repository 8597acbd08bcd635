"""Every answer on disk, so that none is paid for twice and a stopped run resumes."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from unstick.programs.errors import UnstickError

KEYS_A_QUERY = 500


class Cache:
    """Bytes by key, in one SQLite file that threads and processes can share."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "answers.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        with self._transaction() as store:
            for start in range(0, len(keys), KEYS_A_QUERY):
                some = keys[start : start + KEYS_A_QUERY]
                query = f"SELECT key, value FROM answers WHERE key IN ({','.join('?' * len(some))})"
                found.update(store.execute(query, some))
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        with self._transaction() as store:
            store.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", values.items())

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                with self._connection:
                    yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise UnstickError(
                f"Cannot use the answer cache {self.path}: {error}. "
                "If the file is damaged, delete it. UNSTICK_CACHE names another folder."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, value BLOB NOT NULL);"
        )
        return connection
