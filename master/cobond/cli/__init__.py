"""The command line: argument parsing and printing, nothing else."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from cobond.errors import Error, InputError
from cobond.full_disk import reporting_full_disk
from cobond.messages import printable
from cobond.process.streams import outlast_readers


def _set_up_process() -> None:
    """Trim Python's start-up and shutdown, which take longer than most runs."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Imports make many objects and next to no garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    outlast_readers()


def _exit_at_once(status: list[int]) -> None:
    """Exit with the command's status, if it has one, without first freeing every module."""
    if status:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(status[0])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. 0: done, 1: a check failed, 2: bad input, 3: the simulation failed.

    Without `arguments` it is the whole process, which must exit with the status returned.
    """
    if arguments is not None:
        return _command(list(arguments))
    _set_up_process()
    status: list[int] = []
    # Other commands may load FMUs into this process, whose libraries expect a proper exit.
    if sys.argv[1:2] == ["run"]:
        atexit.register(_exit_at_once, status)  # Registered first, it is called last.
    status.append(_command(sys.argv[1:]))
    return status[0]


def _command(words: list[str]) -> int:
    try:
        with reporting_full_disk(), ExitStack() as stack:
            if words[:1] == ["run"] and "--help" not in words and "-h" not in words:
                from cobond.process.run import prestarted_worker

                # The worker imports the master and FMPy while this imports Typer and Pydantic.
                stack.enter_context(prestarted_worker())
            from cobond.cli.app import application

            application(words[:1])(words or ["--help"], prog_name="cobond")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Error as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    except KeyboardInterrupt:
        return 130
    return 0
