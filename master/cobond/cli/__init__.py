"""The command line: argument parsing and printing, nothing else."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from cobond.cli.printing import printable
from cobond.errors import Error, InputError
from cobond.room import needing_room


def _set_up_process() -> None:
    """Starting and ending take longer than most runs, so cut what they do in vain."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Imports make many objects and next to no garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. 0: done, 1: a check failed, 2: bad input, 3: the simulation failed."""
    if arguments is None:
        _set_up_process()
    try:
        from cobond.cli.app import application

        words = list(sys.argv[1:] if arguments is None else arguments)
        with needing_room():
            application(words[:1])(words or ["--help"], prog_name="cobond")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Error as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    except KeyboardInterrupt:
        return 130
    return 0
