"""The same labelling, spread over a Ray cluster."""

import logging
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unstick.experiments.loading import load_program
from unstick.experiments.settings import Annotation
from unstick.programs.errors import UnstickError
from unstick.programs.predictions import Scores

ROWS_AT_ONCE = 500


class Worker:
    """Gets the export's files themselves, so that the machines need share no folder."""

    def __init__(self, files: dict[str, bytes], settings: Annotation) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            self.program = load_program(Path(folder), settings.model, settings)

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
            "--ray needs the extra: pip install '.[ray]' in Unstick's folder."
        ) from None

    # The user has confirmed the Model's address by now, and workers cannot ask.
    settings = replace(settings, yes=True)
    program = load_program(export, settings.model, settings)
    files = {path.name: path.read_bytes() for path in export.iterdir() if path.is_file()}
    try:
        ray.init(settings.ray, ignore_reinit_error=True, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise UnstickError(f"Cannot reach a Ray cluster at {settings.ray}: {error}") from None
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False

    sizes, blocks = [], []
    for chunk in chunks:
        sizes.append(len(chunk))
        blocks += [
            ray.put(chunk[at : at + ROWS_AT_ONCE]) for at in range(0, len(chunk), ROWS_AT_ONCE)
        ]
    if not blocks:
        yield program.annotate([])
        return
    scored = ray.data.from_pandas_refs(blocks).map_batches(
        Worker,
        fn_constructor_args=(files, settings),
        batch_format="pandas",
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=len(blocks)),
        num_cpus=1,
        num_gpus=int("GPU" in ray.cluster_resources()),
    )
    try:
        for batch in scored.iter_batches(batch_size=sizes[0]):
            probabilities, nudges = (np.stack(batch[name]) for name in ("probabilities", "nudges"))
            status = batch["status"].astype(object)
            yield program.decide(Scores(probabilities, status, batch["shortened"], nudges))
    except ray.exceptions.RayError as error:
        raise UnstickError(f"The Ray job failed: {str(error).strip().splitlines()[-1]}") from None
