"""Concurrent requests that lose no paid answer to an error or to Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from queue import SimpleQueue

THREAD_NAME = "unstick-request"


class Fanout:
    """A thread pool that runs at most `width` requests at a time, for any number of callers."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._pool = ThreadPoolExecutor(width, thread_name_prefix=THREAD_NAME)

    def run[Item, Result](
        self, work: Callable[[Item, threading.Event], Result], requests: Sequence[Item]
    ) -> Iterator[dict[int, Result]]:
        """Yield results by position as they arrive.

        An error or Ctrl-C sets the event that `work` is given, and nothing more is started. It is
        raised once the requests in flight have been yielded.
        """
        stop = threading.Event()
        errors: list[BaseException] = []
        arrivals: SimpleQueue[dict[int, Result]] = SimpleQueue()

        def fail(error: BaseException) -> None:
            errors.append(error)
            stop.set()

        def attempt(position: int) -> None:
            try:
                arrivals.put({} if stop.is_set() else {position: work(requests[position], stop)})
            except BaseException as error:
                fail(error)
                arrivals.put({})

        def start(count: int) -> int:
            positions = islice(waiting, 0 if stop.is_set() else count)
            return len([self._pool.submit(attempt, position) for position in positions])

        waiting = iter(range(len(requests)))
        try:
            with _deferred_interrupt(fail):
                # Twice the width, so that no thread idles while the caller stores a result.
                running = start(2 * self.width)
                while running:
                    arrived = [arrivals.get() for _ in range(max(1, arrivals.qsize()))]
                    running += start(len(arrived)) - len(arrived)
                    if results := {key: value for one in arrived for key, value in one.items()}:
                        yield results
        finally:
            stop.set()
        if errors:
            raise errors[0]


@contextmanager
def _deferred_interrupt(note: Callable[[BaseException], None]) -> Iterator[None]:
    """Only note the first Ctrl-C, wherever it lands. A second one interrupts as usual."""
    usual = signal.default_int_handler
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def defer(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        note(KeyboardInterrupt())

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
