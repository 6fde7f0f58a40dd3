"""The command line."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from .app import app
from .terminal import note


def _unwind(number: int, _: object) -> NoReturn:
    """End by an exception, which removes temporary files on its way."""
    if hasattr(signal, "SIGHUP"):
        # A closing terminal and its shell each send one, and the second would cut the clean-up short.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.exit(128 + number)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit. Bad input ends in one message, not a traceback."""
    if arguments is None:
        # A short run is mostly imports, whose many objects the collector would visit again and again.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        signal.signal(signal.SIGTERM, _unwind)
        # Under nohup it stays ignored.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, _unwind)
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
            try:
                app(arguments, prog_name="ridgewise")
            finally:
                sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except (ValueError, TypeError, MemoryError, ModuleNotFoundError) as error:
        note(f"Error: {str(error) or 'Out of memory.'}")
    sys.exit(1)
