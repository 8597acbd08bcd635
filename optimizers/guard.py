"""Running DSPy's own optimizers quietly, in batches, and without losing an error."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from unstick.programs.errors import UnstickError
from unstick.programs.examples import as_rows
from unstick.programs.models.base import Model
from unstick.programs.models.bridge import as_lm
from unstick.programs.models.usage import Meter
from unstick.programs.window import TooLongError


class _Escape(BaseException):
    """DSPy turns any Exception into a score of 0. A bad key or a spent budget must get past it."""


class _Watcher(BaseCallback):  # type: ignore[misc]
    def on_evaluate_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        # DSPy asks one item at a time. After this batch, it finds each answer in the cache.
        try:
            inputs["program"].score(as_rows(inputs.get("devset") or instance.devset))
        except TooLongError:
            pass  # It fails on each item too, which costs that candidate alone.
        except Exception as error:
            raise _Escape from error

    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None) -> None:
        while exception is not None:
            if isinstance(exception, UnstickError) and not isinstance(exception, TooLongError):
                raise _Escape from exception
            exception = exception.__cause__


@contextmanager
def guarded(model: Model) -> Iterator[None]:
    logger = logging.getLogger("dspy")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with (
            model.metered(Meter()),
            dspy.context(
                lm=as_lm(model), callbacks=[_Watcher()], num_threads=1, max_errors=sys.maxsize
            ),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    except _Escape as escape:
        assert escape.__cause__ is not None
        raise escape.__cause__ from None
    finally:
        logger.setLevel(level)
