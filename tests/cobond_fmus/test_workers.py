"""Both kinds of worker, with real processes."""

import os
import signal
import sys
import tempfile
from contextlib import closing
from functools import partial

import pytest

from cobond_fmus.workers import FreshWorker, Worker, WorkerDied, WorkerError
from support.workers import execute


def running(code):
    """A main function that a fresh interpreter can unpickle. `code` sees `connection`."""
    return partial(execute, code)


either_kind = pytest.mark.parametrize("kind", [Worker, FreshWorker])


@either_kind
def test_messages_go_both_ways_and_outlast_the_worker(kind):
    with closing(kind(running("connection.send(connection.recv() + 1); os._exit(7)"))) as worker:
        worker.send(1)
        assert worker.receive() == 2
        with pytest.raises(WorkerDied, match=r"exited \(status 7\)"):
            worker.receive()


@either_kind
@pytest.mark.parametrize(
    ("expected", "raised", "words"),
    [((KeyError,), KeyError, "mine"), ((), WorkerError, "(?s)Traceback.*KeyError: 'mine'")],
)
def test_only_an_expected_error_keeps_its_type(kind, expected, raised, words):
    worker = kind(running("raise KeyError('mine')"), expected)
    with closing(worker), pytest.raises(raised, match=words):
        worker.receive()


@either_kind
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_hung_worker_times_out_and_can_be_killed(kind):
    with closing(kind(running("time.sleep(600)"))) as worker:
        assert not worker.poll(0.2)
        worker.kill()
        with pytest.raises(WorkerDied, match="SIGKILL") as death:
            worker.receive()
    assert death.value.code == -signal.SIGKILL


def test_a_fresh_worker_shares_no_modules_and_prints_to_its_log():
    code = "print('chatter', flush=True); connection.send('pytest' in sys.modules)"
    with tempfile.TemporaryFile() as log, closing(FreshWorker(running(code), log=log)) as worker:
        assert worker.receive() is False
        log.seek(0)
        assert log.read() == b"chatter" + os.linesep.encode()


def test_a_detached_worker_takes_its_temporary_folder_with_it(tmp_path):
    folder = tmp_path / "own"
    folder.mkdir()
    main = running("connection.send(tempfile.mkdtemp())")
    with closing(FreshWorker(main, folder=folder)) as worker:
        assert worker.receive().startswith(str(folder))
        with pytest.raises(WorkerDied):
            worker.receive()
        assert not folder.exists()
