"""The same labelling, spread over a Ray cluster."""

import logging
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unstick.errors import UnstickError
from unstick.models.base import LOCAL
from unstick.models.remote.route import KEY_VARIABLE
from unstick.programs.predictions import Scores
from unstick.programs.program import Program
from unstick.settings import Annotation
from unstick.tracking.exports.loading import load_program

ROWS_AT_ONCE = 500
ON_KEYS = "Workers read an API key from their own environment, so set it before `ray start`."


class Worker:
    """A Ray actor that scores batches of rows.

    Gets the export's files themselves, so that the machines need share no folder.
    """

    def __init__(self, files: dict[str, bytes], settings: Annotation, needs_key: bool) -> None:
        self.files, self.settings, self.needs_key = files, settings, needs_key

    @cached_property
    def program(self) -> Program:
        """Not loaded in `__init__`, where Ray would report an error as the worker's death."""
        if self.needs_key and not os.environ.get(KEY_VARIABLE):
            raise UnstickError(f"{KEY_VARIABLE} is set here, but not on the worker.")
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.files.items():
                Path(folder, name).write_bytes(content)
            return load_program(
                Path(folder), self.settings.model, self.settings, self.settings.module
            )

    def __call__(self, items: pd.DataFrame) -> dict[str, Any]:
        return vars(self.program.score(items))


def annotate_on_cluster(
    chunks: Iterator[pd.DataFrame], export: Path, settings: Annotation
) -> Iterator[pd.DataFrame]:
    """Predictions for each chunk, in order. Ray gives a dead worker's rows to a new one."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise UnstickError(
            "--ray needs Python 3.14 and the extra: pip install '.[ray]' in Unstick's folder."
        ) from None

    # The user has confirmed the Model's address by now, and workers cannot ask.
    settings = replace(settings, yes=True)
    program = load_program(export, settings.model, settings, settings.module)
    files = {path.name: path.read_bytes() for path in export.iterdir() if path.is_file()}
    try:
        ray.init(settings.ray, ignore_reinit_error=True, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise UnstickError(f"Cannot reach a Ray cluster at {settings.ray}: {error}") from None
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    context.raise_original_map_exception = True

    sizes, blocks = [], []
    for chunk in chunks:
        sizes.append(len(chunk))
        blocks += [
            ray.put(chunk[at : at + ROWS_AT_ONCE]) for at in range(0, len(chunk), ROWS_AT_ONCE)
        ]
    if not blocks:
        yield program.annotate([])
        return
    resources, model = ray.cluster_resources(), program.model
    remote = model is not None and not model.name.startswith(LOCAL)
    workers = len(blocks)
    if remote:
        # The workers share the requests in flight, so that the server sees no more than is asked.
        workers = max(1, min(workers, settings.concurrency, int(resources.get("CPU", 1))))
        settings = replace(settings, concurrency=settings.concurrency // workers)
    needs_key = bool(remote and model and model.record.get("api_base") and os.getenv(KEY_VARIABLE))
    scored = ray.data.from_pandas_refs(blocks).map_batches(
        Worker,
        fn_constructor_args=(files, settings, needs_key),
        batch_format="pandas",
        batch_size=ROWS_AT_ONCE,
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=workers, initial_size=workers if remote else 1
        ),
        num_cpus=1,
        num_gpus=int(not remote and "GPU" in resources),
    )
    try:
        batches = scored.iter_batches(batch_size=ROWS_AT_ONCE)
        yield from _in_chunks((program.decide(_scores(batch)) for batch in batches), sizes, program)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or str(error).strip().splitlines()[-1]
        advice = f" {ON_KEYS}" if remote else ""
        raise UnstickError(f"A Ray worker failed: {cause}{advice}") from None


def _scores(batch: dict[str, Any]) -> Scores:
    probabilities, nudges = (np.stack(batch[name]) for name in ("probabilities", "nudges"))
    return Scores(probabilities, batch["status"].astype(object), batch["shortened"], nudges)


def _in_chunks(
    batches: Iterator[pd.DataFrame], sizes: list[int], program: Program
) -> Iterator[pd.DataFrame]:
    """The same rows, in tables of these sizes."""
    rows = program.annotate([])
    for size in sizes:
        while len(rows) < size:
            rows = pd.concat([rows, next(batches)])
        yield rows[:size]
        rows = rows[size:]
