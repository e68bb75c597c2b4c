"""Logging, error reporting and the exit status of a command."""

import gc
import logging
import os
import sys

from semlat.cli.app import app
from semlat.defaults import GC_THRESHOLD
from semlat.errors import SemlatError
from semlat.files import track_inputs

logger = logging.getLogger("semlat")


def run_command() -> None:
    _reopen_closed_streams()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("semlat: %(message)s"))
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    gc.set_threshold(GC_THRESHOLD)
    try:
        with track_inputs():
            app(prog_name="semlat")
    except (SemlatError, OSError) as error:  # Only standard output raises a bare OSError.
        logger.error("error: %s", error)
        sys.exit(1)
    except MemoryError:
        logger.error("error: out of memory; try a narrower --beam, or fewer --jobs")
        sys.exit(1)
    finally:
        _flush_standard_streams()
        # Skipping the last collection saves time, but torch's triton would report it as leaks.
        if "triton" not in sys.modules:
            gc.freeze()


def _reopen_closed_streams() -> None:
    """Replace closed streams (None) by read-only /dev/null: reads are empty and writes fail."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDONLY), mode))


def _flush_standard_streams() -> None:
    """Redirect a stream that cannot be flushed to /dev/null, so that exiting prints no error."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
