"""Runs a function on many items at once, and answers its calls to Models in batches."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from itertools import batched
from typing import Any

from unstick.models.base import Answers, ChatPrompt, Model, Reply, Sampling

ITEMS_AT_ONCE = 128
# In seconds. Threads that wait for each other, as on a lock of the function's, are then served.
LONGEST_WAIT = 2.0

_BATCH: ContextVar[_Batch | None] = ContextVar("batch", default=None)


def ask(model: Model, prompt: ChatPrompt, how: Answers | Sampling) -> Reply:
    """One prompt's reply. Under `gathered`, it waits for the other items' prompts."""
    batch = _BATCH.get()
    return batch.ask(model, prompt, how) if batch else _ask_all(model, [prompt], [how])[0]


def gathered[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `map`. A batch goes out once every item waits, so it does not depend on timing."""
    results: list[Result] = []
    for some in batched(items, ITEMS_AT_ONCE, strict=False):
        batch = _Batch(len(some))
        with ThreadPoolExecutor(len(some)) as pool:
            try:
                futures = [pool.submit(copy_context().run, batch.run, work, item) for item in some]
                batch.serve()
            finally:
                batch.abandon()
        results += [future.result() for future in futures]
    return results


class _Abandoned(BaseException):
    """Ends an item's work after a cap or an outage, past any `except Exception` in it."""


class _Batch:
    def __init__(self, running: int) -> None:
        self._running, self._abandoned = running, False
        self._waiting: dict[Future[Reply], tuple[Model, Answers | Sampling, ChatPrompt]] = {}
        self._change = threading.Condition()

    def run(self, work: Callable[[Any], Any], item: Any) -> Any:
        _BATCH.set(self)
        try:
            return work(item)
        finally:
            with self._change:
                self._running -= 1
                self._change.notify()

    def ask(self, model: Model, prompt: ChatPrompt, how: Answers | Sampling) -> Reply:
        with self._change:
            if self._abandoned:
                raise _Abandoned
            self._waiting[reply := Future[Reply]()] = model, how, prompt
            self._change.notify()
        return reply.result()

    def serve(self) -> None:
        while self._running:
            groups = defaultdict(list)
            with self._change:
                self._change.wait_for(lambda: len(self._waiting) >= self._running, LONGEST_WAIT)
                for reply, (model, how, prompt) in self._waiting.items():
                    groups[model, type(how)].append((prompt, how, reply))
            for (model, _), asked in groups.items():
                prompts, hows, futures = zip(*sorted(asked, key=lambda a: repr(a[:2])), strict=True)
                replies = _ask_all(model, prompts, hows)
                with self._change:
                    for future, answer in zip(futures, replies, strict=True):
                        del self._waiting[future]
                        future.set_result(answer)

    def abandon(self) -> None:
        with self._change:
            self._abandoned = True
            for reply in self._waiting:
                reply.set_exception(_Abandoned())


def _ask_all(model: Model, prompts: Sequence[Any], hows: Sequence[Any]) -> list[Reply]:
    return (model.score if isinstance(hows[0], Answers) else model.generate)(prompts, hows)
