"""What a command shows while it works, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console

from unstick.models.base import Model
from unstick.models.usage import Meter


class Progress:
    """A progress bar and notes. It counts prompt tokens, which time follows better than calls."""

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
        self._reported = time.monotonic()

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True, emoji=False)

    @contextmanager
    def showing(self, total: float | None) -> Iterator[None]:
        """Show the bar for as long as the block runs."""
        self._bar.reset(self._task, total=total)
        self._bar.start()
        try:
            yield
        finally:
            self._bar.stop()

    def advance(self, amount: float) -> None:
        self._bar.advance(self._task, amount)

    def reach(self, amount: float) -> None:
        """Correct the estimate that calls gave."""
        self._bar.update(self._task, completed=amount)
        self._report("")

    def _report(self, name: str) -> None:
        """A log has no bar, so it gets a line for each step, and one a minute within a step."""
        task = self._bar.tasks[0]
        if not self._console.is_terminal and (name or time.monotonic() > self._reported + 60):
            self._reported = time.monotonic()
            # The start is slow, since it loads the weights.
            minutes = round((task.time_remaining or 0) / 60) if task.percentage >= 20 else 0
            left = f", about {minutes} min left" if minutes else ""
            self.say(f"[{task.percentage:3.0f}%{left}] {task.description}")

    @contextmanager
    def step(self, name: str, model: Model | None, calls: int, size: float) -> Iterator[None]:
        """A part of the work that takes about so many calls, and has that size on the bar."""
        task = self._bar.tasks[0]
        end = task.completed + size
        self._bar.update(self._task, description=name)
        self._report(name)

        def on_answers(count: int) -> None:
            self.advance(min(count * size / max(calls, 1), end - task.completed))

        with model.metered(Meter(on_answers=on_answers)) if model else nullcontext():
            yield
        self.advance(end - task.completed)
