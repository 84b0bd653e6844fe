"""Brings the manifests of earlier format versions up to date as they are read."""

from typing import Any

from handful.methods.heads import dump_head
from handful.methods.heads.kernel_ridge import KernelRidge
from handful.methods.heads.self_training import SCALE, SelfTraining
from handful.methods.learners.registry import with_defaults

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
    is_run, model = record["format"] == "handful-checkpoints", record.get("model", record)
    if record["version"] < 2:
        _upgrade_fit(record) if is_run else _upgrade_model(model)
        if support := record.get("support"):
            support |= {"groups": [None] * len(support["labels"]), "folds": {}}
            support |= {"pile": None, "pile_keys": [], "thumbnails": None}
            support["decoding"] = {"ranges": [], "page": None, "by_brightest": True}
    if record["version"] < 3:
        _run_to_3(record) if is_run else _model_to_3(model)
        if support := record.get("support"):
            _support_to_3(support, model)
    if is_run:
        _add_new_settings(record["identity"]["settings"])
    return record


def _model_to_3(model: dict[str, Any]) -> None:
    heads = [head for member in model["members"].values() for head in member["heads"].values()]
    for head in [*heads, *(combiner["head"] for combiner in model["winners"].values())]:
        if head and head["kind"] == KernelRidge.kind:  # One from before `growth` keeps its answers.
            head.setdefault("growth", 0.0)
    model.setdefault("code", {})
    for member in model["members"].values():
        member["view"] = {"side": None}
    if history := model["history"]:
        history.setdefault("fallbacks", [])
        for learner in history["learners"]:
            learner.setdefault("spent", None)
        for decision in history["decisions"].values():
            blank = dict.fromkeys(("ci95", "gain", "margin"))
            decision["leaderboard"] = [blank | row for row in decision["leaderboard"]]


def _support_to_3(support: dict[str, Any], model: dict[str, Any]) -> None:
    """Its keys are hashes of the examples' pixels, by which an item can still be known."""
    support.setdefault("class_names", None)
    support["drawn"] = {}
    keys = support.pop("pile_keys")
    if support["pile"]:  # It goes on teaching as it did, with the mix of `independent` mode.
        support["pile"] = {"features": support["pile"], "keys": keys, "by_soft_labels": True}
        model["winners"]["joint"]["priors"] = model["winners"]["independent"]["priors"]


def _run_to_3(state: dict[str, Any]) -> None:
    if panel := state["panel"]:
        panel.setdefault("datasets", 1)
        panel.get("task", {})["digests"] = []
    for learner in state["learners"].values():
        if learner["best"]:
            learner["best"]["member"]["view"] = {"side": None}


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
            head.setdefault("locality", 0.0)
        elif head["kind"] == "ridge":
            head.setdefault("prototypes", 0.0)
    for learner in settings["learners"]:
        learner.setdefault("spare", None)
        learner.setdefault("new_domains", {})
        if learner["metric"]:
            learner["metric"].setdefault("emphasis", 0.0)
        learner["settings"] = with_defaults(learner["kind"], learner["settings"])
