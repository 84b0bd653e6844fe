"""The deadlines within a time limit."""

from hypothesis import given
from hypothesis import strategies as st

from handful.core.deadline import Deadline
from handful.training.runs.budget import Budget


@given(st.floats(20, 7200), st.integers(0, 250_000_000))
def test_any_budget_leaves_time_to_train_to_select_and_to_save(total, weights):
    budget = Budget(total, Deadline.after(total, lambda: 0.0))
    ends = [end(weights).at for end in (budget.soft_end, budget.training_end, budget.selection_end)]
    assert 0.35 * total < ends[0] < ends[1] < ends[2] < total - weights / budget.saving_speed
