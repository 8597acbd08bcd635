"""Runs DSPy's own optimizers quietly, and without losing an error."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from unstick.errors import UnstickError
from unstick.models.base import Model
from unstick.models.lm import as_lm
from unstick.models.usage import Meter
from unstick.programs.prompts.window import TooLongError


class _Escape(BaseException):
    """DSPy turns any Exception into a score of 0. A bad key or a spent budget must get past it."""


class _ErrorWatcher(BaseCallback):  # type: ignore[misc]
    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None) -> None:
        while exception is not None:
            if isinstance(exception, UnstickError) and not isinstance(exception, TooLongError):
                raise _Escape from exception
            exception = exception.__cause__


@contextmanager
def escaping() -> Iterator[None]:
    """For a callback's own errors. A prompt that is too long costs only that candidate."""
    try:
        yield
    except TooLongError:
        pass
    except Exception as error:
        raise _Escape from error


@contextmanager
def guarded(model: Model, adapter: Any, *callbacks: Any) -> Iterator[None]:
    """The context for DSPy's optimizers. `adapter` is for the prompts that they write."""
    logger = logging.getLogger("dspy")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    settings = {"lm": as_lm(model), "adapter": adapter, "num_threads": 1, "max_errors": sys.maxsize}
    try:
        with (
            model.metered(Meter()),
            dspy.context(
                callbacks=[_ErrorWatcher(), *callbacks, *dspy.settings.callbacks], **settings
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
