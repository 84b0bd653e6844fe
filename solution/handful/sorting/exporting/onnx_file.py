"""Exports a predictor as one ONNX graph, from pixels to probabilities."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.core.arrays import LOG_FLOOR
from handful.core.errors import HandfulError
from handful.core.version import __version__
from handful.methods.ensemble.combiner import Combiner
from handful.methods.learners.base import Learner
from handful.methods.learners.network import NetworkLearner
from handful.model.classifier import Classifier
from handful.model.member import Member
from handful.model.model import MetaModel, can_be_exported
from handful.model.novelty import Novelty
from handful.sorting.outputs import replacing
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.support import Support
from handful_data.tables.label_table import UNKNOWN
from .frames import BesideNormal, CloseFeatures, OutlineFeatures, with_frame_nodes
from .old_torch import for_old_torch
from .resize import add_squeezing

_PRODUCER = "handful"
_MARK = bytes([0x12, len(_PRODUCER)]) + _PRODUCER.encode()  # As protobuf writes that field.
_OWN = "a learner of your own, or a head or stacker"
_OPSET = 18
_MOST_BYTES = 2_000_000_000
_FEWEST_HALVED = 1 << 16  # Smaller arrays would save little, and cost precision.
_MOST_IMAGES = 1 << 20  # Only for tracing: older versions of torch need a bound.

log = logging.getLogger(__name__)


def export_onnx(answerer: Answerer, path: Path, fallback: bool) -> None:
    if answerer.names:
        raise HandfulError("A predictor that reads class names cannot be exported.")
    model, support = answerer.model, answerer.support
    classifier = answerer.classifier if len(answerer.classes) > 1 else None
    if classifier and not can_be_exported(classifier.combiner, model.members):
        next_best = _next_best(model, classifier.combiner, fallback)
        model = replace(model, winners={"independent": next_best})
        classifier = replace(support, pile=None).classifier(model)
    members = {n: model.members[n] for n in (classifier.combiner if classifier else model).members}
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise HandfulError("Exporting needs the `onnx` extra, which installs onnx and onnxscript.")
    if sum(len(member.weights) for member in members.values()) > _MOST_BYTES:
        raise HandfulError("This model's weights are over the 2 GB that one ONNX file can hold.")
    with replacing(path, _MARK, "one of our exports") as partial:
        network = _Predictor(members, support, classifier, answerer.novelty)
        graph = _trace(network)
        _finish(graph, network, support, answerer.classes.tolist())
        if support.pile and support.pile.lesson:
            _halve_weights(graph.graph)
        partial.write_bytes(graph.SerializeToString())


def _next_best(model: MetaModel, winner: Combiner, fallback: bool) -> Combiner:
    if (portable := model.portable) is None:
        raise HandfulError(f"No candidate can be exported: each needs {_OWN}.")
    if winner is model.taught:
        raise HandfulError(
            f"What the pile has taught cannot be exported: it needs {_OWN}. Fit without the pile."
        )
    rows = model.history["decisions"]["independent"]["leaderboard"]
    scores = {row["name"]: row["accuracy"] for row in rows}
    offer = (
        f"The winner, {winner.name}, cannot be exported: it needs {_OWN}. The best "
        f"candidate that can is {portable.name}, with a selection score of "
        f"{scores[portable.name]:.2%} against {scores[winner.name]:.2%}."
    )
    if not fallback:
        raise HandfulError(f"{offer} Pass --fallback (in Python, fallback=True) to export it.")
    log.warning(offer)
    return portable


class _Features(nn.Module):
    """A member's projected features of [n, 3, side, side] pixels in 0..255."""

    def __init__(self, member: Member, side: int) -> None:
        super().__init__()
        learner = _in_fp32(member)
        assert isinstance(learner, NetworkLearner)
        self.encoder = learner.encoder
        # As a matrix, the resize is the same to the last digit in any runtime.
        size, identity = (learner.resolution, side), torch.eye(side)[None, None]
        self.resize = functional.interpolate(identity, size, mode="bicubic", antialias=True)[0, 0]
        metric = member.readout.metric
        self.metric = metric and [_tensor(array) for array in vars(metric).values()]

    def forward(self, pixels: Tensor) -> Tensor:
        resized = self.resize @ (pixels / 255) @ self.resize.T
        features: Tensor = self.encoder(resized.clamp(0, 1))
        if not self.metric:
            return features
        centre, directions, factors = self.metric
        centred = features - centre
        return functional.normalize(centred + (centred @ directions.T * (factors - 1)) @ directions)


class _Classifier(nn.Module):
    """A `Classifier` in torch, with its fitted heads folded into linear layers on the features."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        fitted, model, combiner = classifier.fitted(), classifier.model, classifier.combiner
        self.layers = []
        for place, name in enumerate(combiner.members):
            layer = fitted.layers[0 if combiner.head else place]
            scale = 1.0 if combiner.head else model.readouts[name].scales["independent"]
            # Under one head the members' layers are summed, so they divide its bias.
            bias = layer.bias / len(layer.weights)
            self.layers.append((_tensor(scale * layer.weights[name]), _tensor(scale * bias)))
        state: dict[str, Any] = {key: _tensor(array) for key, array in combiner.state.items()}
        self.combiner = replace(combiner, state=state)
        self.scale = float(classifier.calibrations[0].sharpness * combiner.scale)

    def forward(self, features: list[Tensor]) -> Tensor:
        each = [own @ w + b for own, (w, b) in zip(features, self.layers, strict=True)]
        terms: Any = torch.stack(torch.broadcast_tensors(*each))  # type: ignore[no-untyped-call]
        if self.combiner.head:
            logits = terms.sum(0)
        else:
            logits = self.combiner.blend(terms.log_softmax(2).clamp(min=LOG_FLOOR), torch)
        return torch.softmax(self.scale * logits, 1)


class _Predictor(nn.Module):
    """From the `inputs` that the members need to the `outputs`."""

    def __init__(
        self,
        members: Mapping[str, Member],
        support: Support,
        classifier: Classifier | None,
        novelty: Novelty | None,
    ) -> None:
        super().__init__()
        images = torch.export.Dim("images", max=_MOST_IMAGES)
        self.inputs: dict[str, tuple[Tensor, dict[int, Any]]] = {}
        """An example of each, and its dimensions that vary."""
        self.members, self.takes, self.sides = nn.ModuleList(), list[list[str]](), set[int]()
        self.views = [member.view for member in members.values()]
        for member in members.values():
            if member.view.patches and (background := support.background):
                close = CloseFeatures(_in_fp32(member), member.view.patch, background)
                self._add(close, close.traced(images))
            elif member.view.outline:
                self._add(OutlineFeatures(), {"outline": (torch.ones(2), {})})
            else:
                self.sides.add(side := member.view.side or support.side)
                square = torch.zeros(2, 3, side, side), {0: images}
                self._add(_Features(member, side), {f"squeezed_{side}": square})
        self.classifier = classifier and _Classifier(classifier)
        self.normal = (
            novelty and support.close and BesideNormal(novelty, support.close.false_alarms)
        )
        self.outputs = ["probabilities", "column", *["novelty"] * bool(self.normal)]
        self.outputs += ["points"] * ("centres" in self.inputs)

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        named = dict(zip(self.inputs, inputs, strict=True))
        pairs = zip(self.members, self.takes, strict=True)
        found = [member(*(named[name] for name in takes)) for member, takes in pairs]
        features = [own[0] if isinstance(own, tuple) else own for own in found]
        points = [own[1] for own in found if isinstance(own, tuple)]
        known = (
            self.classifier(features) if self.classifier else torch.ones_like(features[0][:, :1])
        )
        return *(
            self.normal(features[0], known) if self.normal else (known, known.argmax(1))
        ), *points

    def _add(self, member: nn.Module, inputs: dict[str, Any]) -> None:
        self.members.append(member)
        self.takes.append(list(inputs))
        self.inputs |= inputs


def _in_fp32(member: Member) -> Learner:
    return replace(member, settings=member.settings | {"precision": "fp32"}).rebuild("cpu")


def _tensor(array: Any) -> Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)


def _trace(network: _Predictor) -> Any:
    examples, shapes = zip(*network.inputs.values(), strict=True)
    try:
        with (
            _quiet(),
            torch.no_grad(),
            for_old_torch(),
        ):
            program = torch.onnx.export(
                network.eval(),
                (list(examples),),
                input_names=list(network.inputs),
                output_names=network.outputs,
                dynamic_shapes=(list(shapes),),
                dynamo=True,
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise HandfulError(f"torch cannot export this encoder: {cause}") from error
    assert program is not None
    return program.model_proto


@contextmanager
def _quiet() -> Iterator[None]:
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    exporter.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        exporter.setLevel(level)


def _halve_weights(graph: Any) -> None:
    """A student is meant to be small, so its file holds 16 bits a weight. It computes in 32."""
    from onnx import TensorProto, helper, numpy_helper

    for tensor in (own for own in graph.initializer if own.data_type == TensorProto.FLOAT):
        array, name = numpy_helper.to_array(tensor), tensor.name
        if array.size >= _FEWEST_HALVED and np.abs(array).max() < np.finfo(np.float16).max:
            tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float16), f"{name}_half"))
            graph.node.insert(
                0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT)
            )


def _finish(model: Any, network: _Predictor, support: Support, classes: Sequence[Any]) -> None:
    """Take bytes of any height and width, and give class names as well as probabilities."""
    from onnx import TensorProto, helper

    graph, node, views = model.graph, helper.make_node, network.views
    labels = [*classes, *[UNKNOWN] * bool(network.normal)]
    names = [str(name).encode(errors="backslashreplace") for name in labels]
    graph.initializer.append(helper.make_tensor("classes", TensorProto.STRING, [len(names)], names))
    close = next((view for view in views if view.patches), None)
    nodes = [
        *add_squeezing(graph, sorted(network.sides), close.detail if close else 0),
        *(graph.node if all(v.is_square for v in views) else with_frame_nodes(graph.node, close)),
        node("Gather", ["classes", "column"], ["label"]),
    ]
    for traced in nodes:
        del traced.metadata_props[:]  # Stack traces, with this machine's paths.
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    # Older versions of torch record the traced batch's size in these.
    del graph.value_info[:]
    if close:
        graph.output.pop()  # Its points.
    for output in graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "images"
    shape = ["images", "height", "width", 3]
    graph.input.append(helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape))
    graph.output[1].CopyFrom(helper.make_tensor_value_info("label", TensorProto.STRING, ["images"]))
    model.producer_name, model.producer_version = _PRODUCER, __version__
    facts = {"classes": json.dumps(classes), "side": str(support.side), "format_version": "1"}
    facts["pixel_ranges"] = json.dumps(support.decoding.ranges)
    if network.normal and support.close:
        facts["min_familiarity"] = str(support.close.false_alarms)
    helper.set_model_props(model, facts)
