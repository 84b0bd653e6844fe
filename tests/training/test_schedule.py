"""How time is shared among learners."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.model.config.hyperparameters import LearnerSpec
from handful.training.learner_state import LearnerState, Phase
from handful.training.schedule import give_turns, share_time


@given(
    st.lists(st.tuples(st.floats(0.1, 10), st.floats(0, 100)), min_size=1, max_size=6),
    st.integers(1, 4),
    st.floats(0, 100),
)
def test_time_shares_fill_the_slots_and_no_more(learners, slots, left):
    weights, used = (dict(enumerate(column)) for column in zip(*learners, strict=True))
    further = share_time(weights, used, slots, left)
    assert all(0 <= seconds <= left for seconds in further.values())
    assert sum(further.values()) == pytest.approx(min(slots, len(learners)) * left, abs=1e-3)


def test_time_is_shared_by_weight_counting_what_was_used():
    further = share_time({"a": 1, "b": 2}, {"a": 10, "b": 0}, 1, 80)
    assert further == pytest.approx({"a": 20, "b": 60})


@pytest.mark.parametrize(("goes_first", "expected"), [(False, "owed"), (True, "brief")])
def test_the_turn_goes_to_whoever_is_owed_most_unless_another_goes_first(goes_first, expected):
    owed, brief = (
        LearnerState(LearnerSpec(name, "convnet", {}), 0, Phase.TRAINING)
        for name in ("owed", "brief")
    )
    brief.goes_first, group = goes_first, [owed, brief]
    give_turns(group, group, {"owed": 50, "brief": 5}, 1, 60, 2, lambda name: False)
    assert [one.name for one in group if one.has_turn] == [expected]
