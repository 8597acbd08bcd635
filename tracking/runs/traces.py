"""A few of a Condition's test items as MLflow traces, with the messages in and the answer out."""

import json
import secrets
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.programs.predictions import Outcome
from unstick.programs.program import Program
from unstick.programs.prompts.adapter import chat_messages
from unstick.programs.prompts.prompt import Item
from unstick.tracking.runs.store import tracking_uri

TRACES_A_RUN = 3
FATES = {"rescued": "rescued", "corrupted": "corrupted", "stuck": "still wrong", "kept": "right"}


def log_traces(
    run: Any, own: pd.DataFrame, zero: pd.DataFrame, programs: Sequence[Program], beside: pd.Series
) -> None:
    """An item of each fate that occurs. `programs` has one for each fold, and `beside` is by id.

    MLflow's own tracer is not used, since it writes to whichever store the process set first.
    """
    from mlflow.tracing.client import TracingClient

    outcome, client, chosen = Outcome(own), TracingClient(tracking_uri()), dict[int, str]()
    for fate, flags in outcome.changes_from(Outcome(zero))._asdict().items():
        found = [at for at in np.flatnonzero(flags.any(axis=1) & outcome.valid) if at not in chosen]
        if found and len(chosen) < TRACES_A_RUN:
            chosen[int(found[0])] = FATES[fate]
    for at, fate in chosen.items():
        row = own.iloc[at]
        chat = programs[row["fold"]].chat(Item(row["text"], beside[row["id"]]))
        tags = {"condition": row["condition"], "fate": fate, "gold": str(flattened(row["gold"]))}
        tags["zero_shot"] = str(flattened(zero["prediction"].iloc[at]))
        span, info = _trace(run.info, row, chat_messages(chat), tags)
        client.log_spans(run.info.experiment_id, [span])
        client.start_trace(info)


def _trace(run: Any, row: pd.Series, messages: Any, tags: dict[str, str]) -> tuple[Any, Any]:
    from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState

    id_, now, label = f"tr-{secrets.token_hex(16)}", time.time_ns(), flattened(row["prediction"])
    name = f"{row['condition']}: {tags['fate']}"
    answer = {"role": "assistant", "content": label}
    attributes = {
        "mlflow.traceRequestId": id_,
        "mlflow.spanType": "CHAT_MODEL",
        "mlflow.spanInputs": {"messages": messages},
        "mlflow.spanOutputs": {"choices": [{"message": answer}], "confidence": row["confidence"]},
    }
    span = Span.from_dict(
        {"trace_id": id_, "span_id": secrets.token_hex(8), "parent_span_id": None, "name": name}
        | {"start_time_unix_nano": now, "end_time_unix_nano": now, "status": {"code": "OK"}}
        | {"attributes": {key: json.dumps(value) for key, value in attributes.items()}}
    )
    return span, TraceInfo(
        id_,
        TraceLocation.from_experiment_id(run.experiment_id),
        now // 10**6,
        TraceState.OK,
        request_preview=row["text"][:900],
        response_preview=f"{label} ({name})"[:900],
        execution_duration=0,
        trace_metadata={"mlflow.sourceRun": run.run_id, "mlflow.trace_schema.version": "3"},
        tags={key: value[:250] for key, value in (tags | {"mlflow.traceName": name}).items()},
    )
