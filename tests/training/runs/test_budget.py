"""The deadlines within a time limit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.core.deadline import Deadline
from handful.core.devices import Device
from handful.model.config.hyperparameters import preset_path
from handful.sorting.learning.options import Options, Run
from handful.training.runs import default_time
from handful.training.runs.budget import Budget


@given(st.floats(20, 7200), st.integers(0, 250_000_000))
def test_any_budget_leaves_time_to_train_to_select_and_to_save(total, weights):
    budget = Budget(total, Deadline.after(total, lambda: 0.0))
    ends = [end(weights).at for end in (budget.soft_end, budget.training_end, budget.selection_end)]
    assert 0.35 * total < ends[0] < ends[1] < ends[2] < total - weights / budget.saving_speed


@pytest.mark.parametrize("is_saved", [True, False])
def test_tune_sets_nothing_aside_for_stacking_nor_for_a_save_that_will_not_come(is_saved):
    budget, weights = Budget(120, Deadline.after(120, lambda: 0.0), 400e6), 390_000_000
    budget.plan_for_tuning(600, is_saved)
    assert budget.soft_end(weights).at == pytest.approx(112.0 if is_saved else 114.0, abs=0.1)


@pytest.mark.parametrize(
    ("device", "has_bf16", "seconds"),
    [
        (Device("CPU", 2), True, 120),
        (Device("CPU", 1), True, 240),
        (Device("CPU", 2), False, 360),
        (Device("CPU", 16), False, 180),
        (Device("GPU 0", 1, "0"), False, 120),
    ],
)
def test_only_the_default_limit_of_tune_follows_the_machine(monkeypatch, device, has_bf16, seconds):
    def limit(**options):
        return Run(Options(**options), None, False, 0).trainer("tune").config.time_limit

    monkeypatch.setattr(default_time, "detect_devices", lambda _: [device])
    monkeypatch.setattr("handful.methods.encoders.kernels.instructions.has_bf16", lambda: has_bf16)
    assert limit() == seconds
    assert (limit(config=preset_path("tune")), limit(preset="fast")) == (120, 60)
