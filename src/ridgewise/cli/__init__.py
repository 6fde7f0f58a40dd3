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


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit. Bad input ends in one message, not a traceback."""
    if arguments is None:
        # A short run is mostly imports, whose many objects the collector would visit again and again.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        # Unwinding removes temporary files.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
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
