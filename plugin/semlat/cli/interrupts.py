"""Turning a signal to stop into an exception, so that no partial file stays behind."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_UNWIND_SECONDS = 2.0
_RETRY_SECONDS = 0.02
_LLVM_PACKAGE = "llvmlite"


class _StopRequest(KeyboardInterrupt):
    """If Python's own passes through an `exec`, it overrides the exit status."""


class _SignalHandler:
    def __init__(self) -> None:
        self.number = 0
        self._raised_at: float | None = None
        self.previous_unraisable_hook = sys.unraisablehook

    def handle_signal(self, number: int, frame: FrameType | None) -> None:
        self.number = self.number or number
        if self._raised_at and time.monotonic() - self._raised_at < _UNWIND_SECONDS:
            return  # `timeout` and some shells send a signal twice
        frames = traceback.walk_stack(frame)
        packages = (x.f_globals.get("__name__", "").partition(".")[0] for x, _ in frames)
        if _LLVM_PACKAGE in packages:  # LLVM would continue without the code that it requested
            self._retry_signal()
            return
        self._raised_at = time.monotonic()
        threading.excepthook = lambda failure: None  # threads fail as their workers go
        raise _StopRequest

    def handle_unraisable(self, details: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that comes in a finaliser or a callback from C."""
        if not self.number:
            self.previous_unraisable_hook(details)
        elif details.exc_type is _StopRequest:
            self._retry_signal()
            self._raised_at = None

    def _retry_signal(self) -> None:
        _call_later(_RETRY_SECONDS, signal.raise_signal, self.number)


def _call_later(seconds: float, action: Callable[[int], object], argument: int) -> None:
    timer = threading.Timer(seconds, action, [argument])
    timer.daemon = True
    timer.start()


@contextmanager
def unwind_on_signals() -> Iterator[None]:
    """After a signal, exit quietly with 128 plus its number, whatever a library turns it into."""
    handler = _SignalHandler()
    handled = [
        signal_number
        for signal_number in _SIGNALS
        if signal.getsignal(signal_number) != signal.SIG_IGN
    ]  # as by nohup
    sys.unraisablehook = handler.handle_unraisable
    try:
        for signal_number in handled:
            signal.signal(signal_number, handler.handle_signal)
        yield
    finally:
        for signal_number in handled:
            signal.signal(signal_number, signal.SIG_IGN if handler.number else signal.SIG_DFL)
        if handler.number:
            status = 128 + handler.number
            _call_later(_UNWIND_SECONDS, os._exit, status)  # if a thread waits for a dead worker
            sys.exit(status)
        sys.unraisablehook = handler.previous_unraisable_hook
