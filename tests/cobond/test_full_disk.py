"""Which errors count as a full disk."""

import tempfile

import pytest

from cobond.errors import SimulationError
from cobond.full_disk import reporting_full_disk


def test_having_no_usable_temporary_folder_counts_as_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", lambda: [str(tmp_path / "missing")])
    with pytest.raises(SimulationError, match="TMPDIR"), reporting_full_disk():
        tempfile.mkdtemp()


def test_a_missing_folder_does_not(tmp_path):
    with pytest.raises(FileNotFoundError), reporting_full_disk():
        tempfile.mkdtemp(dir=tmp_path / "missing")
