import pytest

from projects import Project


@pytest.fixture
def project(tmp_path, model_folder, monkeypatch):
    """With a first card in `pile/`."""
    monkeypatch.chdir(tmp_path)
    for name in ("_WATCH_SECONDS", "_KEEP_SECONDS"):
        monkeypatch.setattr(f"handful.sorting.labelling.watcher.{name}", 0.03)
    monkeypatch.setattr("handful.sorting.labelling.guessing.assistant._IDLE_SECONDS", 0.02)
    monkeypatch.setattr("handful.sorting.labelling.guessing.assistant._QUIET_SECONDS", 0.02)
    project = Project(tmp_path, model_folder)
    project.insert_card("ab" * 6)
    return project
