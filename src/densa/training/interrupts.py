"""Ctrl-C, put off until the weights and the state agree again."""

import signal
import threading
from typing import Any, Self


class Interrupts:
    """While this is entered, Ctrl-C sets `seen` instead of raising. Threads may share it.

    Only Python's own handler is replaced: a program that set another keeps it.
    """

    seen = False

    def __enter__(self) -> Self:
        self._installed = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._installed:
            signal.signal(signal.SIGINT, self._note)
        return self

    def __exit__(self, *_: Any) -> None:
        if self._installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _note(self, *_: Any) -> None:
        self.seen = True
