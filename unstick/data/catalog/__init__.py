"""The catalogue of benchmarks: the data sets that run by name, each one TOML file here."""

import html
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pooch
from pydantic import BaseModel

from unstick.codebook import Codebook
from unstick.data.files import read_table
from unstick.data.wording import counted
from unstick.errors import UnstickError, unknown
from unstick.folders import data_folder

OFFLINE = "`unstick optimize` with no --dataset runs on the bundled sample, with no download."
TIMEOUT_SECONDS = 30
FOLDER = Path(__file__).parent
NAMES = tuple(sorted(path.stem for path in FOLDER.glob("*.toml")))


class BenchmarkFile(BaseModel, extra="forbid", frozen=True):
    """One file of a benchmark: where to get it, and how to read it."""

    name: str
    #: For a file that the user supplies, the page that offers it.
    url: str
    #: A file that the user supplies has none.
    sha256: str | None = None
    #: Other names under which a supplied file, or a part of it, is accepted.
    aliases: list[str] = []
    #: Arguments of pandas.read_csv. A published file's form is known, so nothing is guessed.
    #: Without them, the file is read as a user's would be.
    csv: dict[str, Any] | None = None
    #: Columns with one value for the whole file, such as its split.
    adds: dict[str, str] = {}
    #: The rows to keep, as for DataFrame.query.
    keeps: str | None = None
    #: The column by which this file adds columns to the one before it, in place of rows.
    joins_on: str | None = None

    def find(self, folder: Path) -> Path | None:
        paths = (folder / name for name in (self.name, *self.aliases))
        return next((path for path in paths if path.is_file()), None)

    def read(self, folder: Path) -> pd.DataFrame:
        """The file as a table. A published one is downloaded first, if it is missing."""
        path = self._download(folder / self.name) if self.sha256 else self.find(folder)
        if path is None:
            raise UnstickError(
                f"{self.name} cannot be downloaded for you. Get it from {self.url} with your own "
                f"account, and put it in {folder}. {OFFLINE}"
            )
        if self.csv is None:
            return read_table(path).assign(**self.adds)
        try:
            table = pd.read_csv(path, dtype="str", na_filter=False, **self.csv).assign(**self.adds)
        except (OSError, ValueError) as error:
            raise UnstickError(f"Cannot read {path}: {error}") from None
        return table.query(self.keeps) if self.keeps else table

    def _download(self, path: Path) -> Path:
        """A published file is downloaded once, and checked whenever it is used."""
        if path.is_file():
            # pooch would replace such a file, which may be the user's own work.
            if pooch.file_hash(str(path)) != self.sha256:
                raise UnstickError(
                    f"{path} is not the published file: its SHA-256 checksum should be "
                    f"{self.sha256}. Move it away to have the right one downloaded, or pass its "
                    "path to --dataset to use it as your own."
                )
            return path
        try:
            downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
            pooch.retrieve(self.url, self.sha256, path.name, path.parent, downloader=downloader)
        except (OSError, ValueError) as error:
            cause = type(error).__name__ if isinstance(error, OSError) else "wrong checksum"
            raise UnstickError(
                f"Cannot download {path.name} ({cause}). Get it from {self.url} and put it in "
                f"{path.parent}. {OFFLINE}"
            ) from None
        return path


class Benchmark(BaseModel, extra="forbid", frozen=True):
    """A published data set: its Task, its files and how they make one table."""

    name: str
    what: str
    citation: str
    terms: str
    in_flan_training: bool = False
    #: The size of a set that the user supplies. With no checksum, this tells it from an excerpt.
    rows: int | None = None
    #: Whether texts hold HTML entities, and other escapes to undo.
    html_entities: bool = False
    escapes: dict[str, str] = {}
    #: The keys of a task file.
    task: dict[str, Any]
    files: list[BenchmarkFile]

    @property
    def codebook(self) -> Codebook:
        return Codebook.of(self.task, self.name)

    @property
    def folder(self) -> Path:
        return data_folder() / self.name

    @property
    def present(self) -> bool:
        return all(file.find(self.folder) for file in self.files)

    @property
    def how_to_get(self) -> str:
        steps = [
            f"put {file.name} from {file.url} in {self.folder}"
            for file in self.files
            if not file.sha256
        ]
        return "; ".join(steps) or "downloaded on first use"

    def read(self) -> tuple[str, pd.DataFrame, list[str]]:
        """The name that these rows may run under, the raw table, and notes."""
        tables: list[pd.DataFrame] = []
        for file in self.files:
            table = file.read(self.folder)
            if file.joins_on:
                table = tables.pop().merge(table, on=file.joins_on, how="left", validate="1:1")
            tables.append(table)
        table = pd.concat(tables, ignore_index=True)
        if (text := self.codebook.columns.text) in table:
            table[text] = self._clean(table[text])
        if self.rows in (None, len(table)):
            return self.name, table, []
        note = (
            f"This is an excerpt, not the {self.name} benchmark: it has {counted(len(table))} "
            f"and the benchmark has {self.rows:,}."
        )
        return f"{self.name}-excerpt", table, [note]

    def _clean(self, texts: pd.Series) -> pd.Series:
        for escape, meaning in self.escapes.items():
            texts = texts.str.replace(escape, meaning)
        return (texts.map(html.unescape) if self.html_entities else texts).str.strip()


@cache
def find_benchmark(name: str) -> Benchmark:
    """The catalogue's benchmark of that name."""
    if name not in NAMES:
        raise unknown("data set", name, NAMES)
    content = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return Benchmark.model_validate({"name": name, **content})


def overview() -> pd.DataFrame:
    """The table that `unstick datasets` shows: a row for each benchmark."""
    return pd.DataFrame(
        {
            "name": benchmark.name,
            "what": benchmark.what,
            "present": benchmark.present,
            "how to get it": benchmark.how_to_get,
            "citation": benchmark.citation,
            "terms": benchmark.terms,
        }
        for benchmark in map(find_benchmark, NAMES)
    )
