"""Holds back Ctrl-C and SIGTERM while there are steps to lose."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from zoo.core.distributed import largest


class Stop:
    """A request to stop. A second Ctrl-C is not held back."""

    def __init__(self) -> None:
        self._signal, self._urgent = 0, False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._catch) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
        self.obey()

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that follows a checkpoint."""
        self._urgent = True
        try:
            self.obey()
            yield
        finally:
            self._urgent = False

    def is_requested(self) -> bool:
        """Whether any of the run's processes has been asked."""
        agreed = largest(self._signal)
        self._signal = self._signal or agreed
        return bool(agreed)

    def obey(self) -> None:
        if self._signal:
            raise KeyboardInterrupt if self._signal == signal.SIGINT else SystemExit(128 + self._signal)

    def _catch(self, number: int, _frame: object) -> None:
        insistent = bool(self._signal) and number == signal.SIGINT
        self._signal = number
        if self._urgent or insistent:
            self.obey()
