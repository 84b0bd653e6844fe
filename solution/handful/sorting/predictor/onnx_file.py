"""Exports a predictor as one ONNX graph, from pixels to probabilities."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.core.arrays import LOG_FLOOR
from handful.core.errors import HandfulError
from handful.core.version import __version__
from handful.methods.ensemble.combiner import Combiner
from handful.methods.learners.network import NetworkLearner
from handful.model.classifier import Classifier
from handful.model.member import Member
from handful.model.model import MetaModel, can_be_exported
from handful.sorting.outputs import replacing
from .answers import Answerer
from .onnx_resize import add_squeezing
from .support import Support

_PRODUCER = "handful"
_MARK = bytes([0x12, len(_PRODUCER)]) + _PRODUCER.encode()  # As protobuf writes that field.
_OWN = "a learner of your own, or a head or stacker"
_OPSET = 18
_MOST_BYTES = 2_000_000_000
_MOST_IMAGES = 1 << 20  # Only for tracing: older versions of torch need a bound.

log = logging.getLogger(__name__)


def export_onnx(answerer: Answerer, path: Path, fallback: bool) -> None:
    if answerer.names:
        raise HandfulError("A predictor that reads class names cannot be exported.")
    classifier, model, support = answerer.classifier, answerer.model, answerer.support
    combiner = classifier.combiner
    if not can_be_exported(combiner, model.members):
        model = replace(model, winners={"independent": _next_best(model, combiner, fallback)})
        classifier = replace(support, pile=None).classifier(model)
    members = [model.members[name] for name in classifier.combiner.members]
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise HandfulError("Exporting needs the `onnx` extra, which installs onnx and onnxscript.")
    if sum(len(member.weights) for member in members) > _MOST_BYTES:
        raise HandfulError("This model's weights are over the 2 GB that one ONNX file can hold.")
    with replacing(path, _MARK, "one of our exports") as partial:
        network = _Classifier(classifier, support.side)
        graph = _trace(network, network.sides)
        _finish(graph, support, network.sides, classifier.classes.tolist())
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
    """A member's projected features of [n, 3, side, side] pixels in 0..1."""

    def __init__(self, member: Member, side: int) -> None:
        super().__init__()
        learner = replace(member, settings=member.settings | {"precision": "fp32"}).rebuild("cpu")
        assert isinstance(learner, NetworkLearner)
        self.encoder = learner.encoder
        # As a matrix, the resize is the same to the last digit in any runtime.
        size, identity = (learner.resolution, side), torch.eye(side)[None, None]
        self.resize = functional.interpolate(identity, size, mode="bicubic", antialias=True)[0, 0]
        metric = member.readout.metric
        self.metric = metric and [_tensor(array) for array in vars(metric).values()]

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.encoder((self.resize @ pixels @ self.resize.T).clamp(0, 1))
        if not self.metric:
            return features
        centre, directions, factors = self.metric
        centred = features - centre
        return functional.normalize(centred + (centred @ directions.T * (factors - 1)) @ directions)


class _Classifier(nn.Module):
    """A `Classifier` in torch, with its fitted heads folded into linear layers on the features."""

    def __init__(self, classifier: Classifier, side: int) -> None:
        super().__init__()
        fitted, model, combiner = classifier.fitted(), classifier.model, classifier.combiner
        members = [model.members[name] for name in combiner.members]
        sides = [member.view.side or side for member in members]
        self.members = nn.ModuleList(map(_Features, members, sides))
        self.sides = sorted(set(sides))
        self.views = list(map(self.sides.index, sides))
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

    def forward(self, squares: list[Tensor]) -> Tensor:
        parts = zip(self.members, self.views, self.layers, strict=True)
        terms: Any = torch.stack([own(squares[at] / 255) @ w + b for own, at, (w, b) in parts])
        if self.combiner.head:
            logits = terms.sum(0)
        else:
            logits = self.combiner.blend(terms.log_softmax(2).clamp(min=LOG_FLOOR), torch)
        return torch.softmax(self.scale * logits, 1)


def _tensor(array: Any) -> Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)


def _trace(classifier: nn.Module, sides: Sequence[int]) -> Any:
    images = {0: torch.export.Dim("images", max=_MOST_IMAGES)}
    try:
        with (
            _quiet(),
            torch.no_grad(),
            _NoBatchNorm() if torch.__version__ < "2.7" else nullcontext(),
        ):
            program = torch.onnx.export(
                classifier.eval(),
                ([torch.zeros(2, 3, side, side) for side in sides],),
                input_names=[f"squeezed_{side}" for side in sides],
                output_names=["probabilities"],
                dynamic_shapes=([images] * len(sides),),
                dynamo=True,
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise HandfulError(f"torch cannot export this encoder: {cause}") from error
    assert program is not None
    return program.model_proto


class _NoBatchNorm(torch.overrides.TorchFunctionMode):
    """Spells it out, as torch 2.6 cannot take the node that onnxscript makes of it from 0.5.4."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not functional.batch_norm or kwargs["training"]:
            return func(*args, **kwargs or {})
        (inputs, mean, variance), weight, bias = args, kwargs["weight"], kwargs["bias"]
        scale = (1 if weight is None else weight) * (variance + kwargs["eps"]).rsqrt()
        shift, shape = (0 if bias is None else bias) - mean * scale, (-1, *[1] * (inputs.ndim - 2))
        return inputs * scale.view(shape) + shift.view(shape)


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


def _finish(model: Any, support: Support, sides: Sequence[int], classes: Sequence[Any]) -> None:
    """Take bytes of any height and width, and give class names as well as probabilities."""
    from onnx import TensorProto, helper

    graph, node = model.graph, helper.make_node
    names = [str(name).encode(errors="backslashreplace") for name in classes]
    graph.initializer.append(helper.make_tensor("classes", TensorProto.STRING, [len(names)], names))
    nodes = [
        *add_squeezing(graph, sides),
        *graph.node,
        node("ArgMax", ["probabilities"], ["column"], axis=1, keepdims=0),
        node("Gather", ["classes", "column"], ["label"]),
    ]
    for traced in nodes:
        del traced.metadata_props[:]  # Stack traces, with this machine's paths.
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    # Older versions of torch record the traced batch's size in these.
    del graph.value_info[:]
    graph.output[0].type.tensor_type.shape.dim[0].dim_param = "images"
    shape = ["images", "height", "width", 3]
    graph.input.append(helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape))
    graph.output.append(helper.make_tensor_value_info("label", TensorProto.STRING, ["images"]))
    model.producer_name, model.producer_version = _PRODUCER, __version__
    facts = {"classes": json.dumps(classes), "side": str(support.side), "format_version": "1"}
    facts["pixel_ranges"] = json.dumps(support.decoding.ranges)
    helper.set_model_props(model, facts)
