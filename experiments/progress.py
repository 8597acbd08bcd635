"""What a command shows while it works, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from unstick.programs.models.base import Model


class Progress:
    """One bar, measured in prompt tokens, since time follows them more closely than calls."""

    def __init__(self, quiet: bool) -> None:
        # The stream is fixed now, so that the bar survives the silencing of DSPy's own output.
        self._console = Console(file=sys.stderr, quiet=quiet, markup=False, highlight=False)
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            speed_estimate_period=120,
            disable=quiet or not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=None)

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True, emoji=False)

    @contextmanager
    def showing(self, total: float | None) -> Iterator[None]:
        self._bar.reset(self._task, total=total)
        self._bar.live.start() if not self._bar.disable else None
        try:
            yield
        finally:
            self._bar.live.stop()

    def advance(self, amount: float) -> None:
        self._bar.advance(self._task, amount)

    @contextmanager
    def step(self, name: str, model: Model, calls: int, size: float) -> Iterator[None]:
        """A part of the work that takes about so many calls, and has that size on the bar."""
        task = self._bar.tasks[0]
        end = task.completed + size
        self._bar.update(self._task, description=name)
        if not self._console.is_terminal:
            left = f", about {task.time_remaining / 60:.1f} min left" if task.time_remaining else ""
            self.say(f"[{task.percentage:3.0f}%{left}] {name}")
        model.on_answers = lambda count: self.advance(
            min(count * size / max(calls, 1), end - task.completed)
        )
        try:
            yield
        finally:
            model.on_answers = lambda count: None
        self.advance(end - task.completed)
