"""Locks, on disks that have none."""

import errno
import fcntl
from unittest import mock

import pytest

from handful.core.files import locked


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_without_locks_counts_as_free_and_keeps_no_trace(tmp_path, monkeypatch, code):
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=OSError(code, "unsupported")))
    (tmp_path / ".labels.csv.lock").touch()  # As a killed command leaves it.
    for path in (tmp_path / "labels.csv", tmp_path):
        with locked(path, refusal="It is in use."):
            assert list(tmp_path.iterdir()) == []
