"""Deadlines on a clock of their own."""

from handful.core.deadline import Deadline


def test_a_deadline_follows_its_own_clock():
    now = [100.0]
    deadline = Deadline.after(10, lambda: now[0])
    now[0] += 4
    assert (deadline.left, deadline.earlier(2).left, deadline.earlier(7).passed) == (6, 4, True)
