"""The queue of episodes: reading ahead, skipping and lockstep."""

import time

from handful.core.deadline import Deadline
from handful.training.feed import Feed
from support import episode_stream, wait_until

EPISODE = next(iter(episode_stream(range(5))()))


class Counted:
    def __init__(self):
        self.read = 0

    def __call__(self):
        while True:
            self.read += 1
            yield EPISODE


def take(feed, reader, count):
    taken = []
    deadline = Deadline.after(30)
    while len(taken) < count and not deadline.passed:
        if episode := feed.take(reader):
            taken.append(episode.id)
        time.sleep(0.001)
    return taken


def test_the_source_is_not_read_while_readers_pause():
    stream = Counted()
    with Feed("test", stream, lambda: None) as feed:
        feed.subscribe("reader")
        assert take(feed, "reader", 5) == [0, 1, 2, 3, 4]
        time.sleep(0.2)
        assert stream.read <= 7


def test_a_slow_reader_skips_what_no_longer_fits_in_the_queue():
    with Feed("test", Counted(), lambda: None, limit=4 * EPISODE.nbytes) as feed:
        feed.subscribe("fast")
        feed.subscribe("slow")
        take(feed, "fast", 50)
        assert take(feed, "slow", 1)[0] >= 46


def test_in_lockstep_a_slow_reader_holds_the_others_back_and_misses_nothing():
    with Feed("test", Counted(), lambda: None, lockstep=True, limit=4 * EPISODE.nbytes) as feed:
        feed.subscribe("fast")
        feed.subscribe("slow")
        assert take(feed, "fast", 4) == [0, 1, 2, 3]
        wait_until(lambda: feed.holds_back("fast"))
        assert take(feed, "slow", 4) == [0, 1, 2, 3]
        assert take(feed, "fast", 1) == [4]
        feed.stop_waiting_for("slow")
        assert take(feed, "fast", 20)[-1] == 24


def test_an_episode_larger_than_the_queue_still_passes():
    with Feed("test", Counted(), lambda: None, limit=1) as feed:
        feed.subscribe("reader")
        assert take(feed, "reader", 3) == [0, 1, 2]
