"""The lock that keeps a second run out of a folder."""

import errno

import pytest

from handful.core.errors import HandfulError
from handful.training.runs.folder import RunFolder


def test_a_folder_takes_one_run_at_a_time_and_holds_no_lock_file(tmp_path):
    for _ in range(2):
        with RunFolder(tmp_path, {}, resume=False):
            with pytest.raises(HandfulError, match="Another run is writing to"):
                RunFolder(tmp_path, {}, resume=False).__enter__()
            assert sorted(path.name for path in tmp_path.rglob("*")) == ["events.jsonl", "run"]
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_no_obstacle(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    with RunFolder(tmp_path, {}, resume=False) as folder:
        assert folder.path.is_dir()
