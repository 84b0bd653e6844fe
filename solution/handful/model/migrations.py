"""Brings the manifests of earlier format versions up to date as they are read."""

from typing import Any

from ..heads import dump_head
from ..heads.kernel_ridge import KernelRidge
from ..heads.self_training import SCALE, SelfTraining
from ..learners.registry import with_defaults

# Version 1's default for `joint`. With many classes or queries, its large classes swallow the rest.
_OLD_JOINT_HEAD = {
    "kind": "soft_kmeans",
    "rounds": 10,
    "sharpness": 20.0,
    "support_weight": 3.0,
    "prior_count": 5.0,
    "centre": False,
    "transport": True,
}


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    """A model's, predictor's or unfinished fit's manifest in today's form. It may be changed."""
    if record["version"] == 1:
        if record["format"] == "handful-checkpoints":
            _upgrade_fit(record)
        else:
            _upgrade_model(record.get("model", record))
        if support := record.get("support"):
            support |= {"groups": [None] * len(support["labels"]), "folds": {}}
            support |= {"pile": None, "pile_keys": [], "thumbnails": None}
            support["decoding"] = {"ranges": [], "page": None, "by_brightest": True}
    if record["format"] == "handful-checkpoints":
        _add_new_settings(record["identity"]["settings"])
    else:
        _keep_sharpness(record.get("model", record))
    return record


def _upgrade_model(model: dict[str, Any]) -> None:
    for member in model["members"].values():
        _upgrade_member(member)
    for combiner in filter(None, [*model["winners"].values(), model["portable"]]):
        combiner["priors"] = []
        _keep_answers(combiner["head"])
    if (joint := model["winners"].get("joint")) and joint["head"] == _OLD_JOINT_HEAD:
        joint["head"], joint["scale"] = dump_head(SelfTraining()), SCALE


def _upgrade_member(member: dict[str, Any]) -> None:
    for head in member["heads"].values():
        _keep_answers(head)
    if member["heads"].get("joint") == _OLD_JOINT_HEAD:
        member["heads"]["joint"] = dump_head(SelfTraining())
        member["scales"]["joint"] = SCALE


def _keep_answers(head: dict[str, Any] | None) -> None:
    if head and head["kind"] == "ridge":
        head["size_bias"] = 0.0


def _upgrade_fit(state: dict[str, Any]) -> None:
    """Its settings become what its hyperparameter file means today, or it could not resume."""
    settings = state["identity"]["settings"]
    for mode, head in settings["heads"].items():
        if head["kind"] == "ridge":
            head["size_bias"] = 0.12
        elif (mode, head) == ("joint", _OLD_JOINT_HEAD):
            settings["heads"][mode] = dump_head(SelfTraining())
    for learner in state["learners"].values():
        if learner["best"]:
            _upgrade_member(learner["best"]["member"])


def _add_new_settings(settings: dict[str, Any]) -> None:
    """A setting that is newer than the run gets its default, as it does in the run's own file."""
    for head in settings["heads"].values():
        if head["kind"] == KernelRidge.kind:
            head.setdefault("growth", KernelRidge().growth)
    for learner in settings["learners"]:
        learner.setdefault("spare", None)
        learner.setdefault("new_domains", {})
        if learner["metric"]:
            learner["metric"].setdefault("emphasis", 0.0)
        learner["settings"] = with_defaults(learner["kind"], learner["settings"])


def _keep_sharpness(model: dict[str, Any]) -> None:
    """A model from before `growth` keeps its answers."""
    heads = [head for member in model["members"].values() for head in member["heads"].values()]
    heads += [combiner["head"] for combiner in model["winners"].values() if combiner["head"]]
    for head in heads:
        if head["kind"] == KernelRidge.kind:
            head.setdefault("growth", 0.0)
