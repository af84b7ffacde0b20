"""How a command ends: at once on Ctrl-C, and with a message in place of a traceback."""

import inspect
import logging
import os
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from queuesim import terminal
from queuesim.errors import InputError

GRACE = 0.6  # seconds for Python to unwind by itself after Ctrl-C


@contextmanager
def guarded() -> Iterator[None]:
    interrupted = _watch()
    terminal.escape_unencodable()
    warnings.showwarning = _show_warning
    logging.lastResort = logging.NullHandler()  # where matplotlib's remarks on its fonts would go
    try:
        try:
            yield
        finally:
            # Whatever a library has made of the interruption on its way here.
            if interrupted.is_set():
                _interrupt()
    except InputError as error:
        _fail(str(error), 2)
    except MemoryError:
        _fail("out of memory; set buffers, or lower the horizon or the replications", 1)
    except (BrokenExecutor, CancelledError):
        _fail("a worker was lost, perhaps for want of memory. A stored sweep or study resumes", 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except SystemExit as error:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        if _package(frame) in ("queuesim", "typer", "click", "rich"):
            raise
        # Or a plug-in could end a command with a status of 0 and no result.
        _fail(f"{frame.f_code.co_filename}, line {line}: it called sys.exit({error})", 2)


def _package(frame: FrameType | None) -> str:
    return str(frame and frame.f_globals.get("__name__")).partition(".")[0]


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    """Show our own warnings and a plug-in's. A library's mean nothing to a user, unless asked for.

    The file that comes with a warning is that of the library's caller, so the stack must tell.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "warnings", "_py_warnings"):
        frame = frame.f_back
    package = _package(frame)
    ours = package == "queuesim" and issubclass(category, UserWarning)
    if ours or package == "queuesim_plugin" or sys.warnoptions:
        terminal.say(f"warning: {message}", "yellow", error=True)


def _watch() -> threading.Event:
    """Python handles Ctrl-C only between its own steps, and a factorisation can take a minute.

    The signal also wakes a thread, which needs no such step.
    """
    interrupted = threading.Event()
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def handle(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def wait() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(GRACE)
        _interrupt()

    signal.signal(signal.SIGINT, handle)
    threading.Thread(target=wait, daemon=True).start()
    return interrupted


def _interrupt() -> NoReturn:
    # Stored results are replaced by renaming and points are flushed, so nothing is left to close.
    show_cursor = b"\x1b[?25h" if os.isatty(2) else b""
    os.write(2, show_cursor + b"\ninterrupted\n")
    os._exit(130)


def _fail(message: str, status: int) -> NoReturn:
    terminal.say(f"error: {message}", "red", error=True)
    sys.exit(status)
