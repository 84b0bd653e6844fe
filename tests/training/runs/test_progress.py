"""Progress on a terminal, in a log, and on a standard error that is broken."""

import errno
import io
import itertools
import sys

import pytest

from handful.training.runs.progress import PileProgress, TrainingProgress, progress_bar
from support import python_command, run


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Full(io.StringIO):
    def write(self, text):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def seconds(monkeypatch):
    """Makes iterables whose items each take a second on tqdm's clock."""
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])

    def passing(count):
        for second in range(count):
            now[0] += 1
            yield second

    return passing


def follow_training(seconds):
    progress = TrainingProgress()
    progress.show({"event": "worker", "learner": "a"})
    for second in seconds(25):
        progress.show({"event": "tick", "seconds_left": 25 - second})
        if second == 12:
            progress.show({"event": "promotion", "learner": "a", "step": 7, "accuracy": 0.5})
            progress.show({"event": "note", "text": "News."})
    progress.close()


def test_a_log_gets_a_plain_line_every_ten_seconds(seconds, capsys):
    follow_training(seconds)
    assert capsys.readouterr().err.split("\n") == [
        "  25 s left | a starting",
        "  15 s left | a starting",
        "News.",
        "   5 s left | a step 7: 50.0%",
        "",
    ]
    assert list(progress_bar(seconds(25), 25)) == list(range(25))
    first, second, end = capsys.readouterr().err.split("\n")
    assert ("10/25" in first, "20/25" in second, "\r" in first, end) == (True, True, False, "")


def test_a_terminal_gets_one_line_that_is_redrawn_and_then_erased(seconds, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    list(progress_bar(seconds(3), 3))
    *drawn, erased, end = sys.stderr.getvalue().split("\r")
    assert ("2/3" in drawn[-2], erased.strip(" "), end) == (True, "", "")
    follow_training(seconds)
    assert sys.stderr.getvalue().count("\n") == sys.stderr.getvalue().count(" \rNews.\n") == 1


def test_a_long_pile_is_foretold_once_and_its_sample_counts_once(monkeypatch, capsys):
    now, names = [0.0], list(map(str, range(6000)))
    for clock in ("tqdm.std.time", "handful.training.runs.progress.time.monotonic"):
        monkeypatch.setattr(clock, lambda: now[0])
    progress = PileProgress(shown=True, advice="Try harder.")
    progress.expect(len(names))
    now[0] += 100  # Starting up.
    for start in range(0, 2000, 10):
        now[0] += 1
        progress.count(names[3 * start : 3 * start + 30 : 3], early=True)
    early = capsys.readouterr().err.splitlines()
    assert early[0] == "This will take about 10 minutes. Try harder."
    assert (sum("will take" in line for line in early), "/6000" in early[1]) == (1, True)
    brief = PileProgress(shown=True)
    brief.expect(1000)
    for seconds in (0, 3, 3, 60, 3, 3):  # A node is lost.
        now[0] += seconds
        brief.count(names[:100])
    assert "will take" not in capsys.readouterr().err
    progress.expect(len(names))
    now[0] += 400
    progress.count(names)
    assert "6000/6000" in capsys.readouterr().err


def test_a_quick_or_hidden_job_prints_nothing(seconds, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    list(itertools.chain(progress_bar(range(99), 99), progress_bar(seconds(99), 99, shown=False)))
    assert sys.stderr.getvalue() == ""


@pytest.mark.parametrize("state", ["full", "closed", "missing"])
def test_a_broken_standard_error_ends_nothing(seconds, monkeypatch, state):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr(sys, "stderr", {"full": Full(), "closed": closed, "missing": None}[state])
    follow_training(seconds)
    assert len(list(progress_bar(seconds(25), 25))) == 25


def test_a_bar_starts_no_thread_and_leaves_multiprocessing_and_tqdm_alone():
    code = """
import multiprocessing, threading, tqdm
from handful.training.runs.progress import progress_bar
before = dict(vars(tqdm.tqdm))
for _ in progress_bar(range(1), 1):
    print(threading.active_count(), multiprocessing.get_start_method(allow_none=True))
print(vars(tqdm.tqdm) == before)
"""
    assert run(python_command(code)).stdout.split() == ["1", "None", "True"]
