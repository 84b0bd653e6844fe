"""As a program, runs every CUDA branch of the built-in learners on torch's fake tensors.

They have shapes and devices but no values, so this finds a tensor left on the wrong device or an
operator that CUDA lacks. It prints the calls to CUDA's own functions, as JSON.
"""

import json
import sys
from contextlib import ExitStack, nullcontext
from unittest import mock

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from handful.core.episodes import Episode
from handful.methods.learners.base import Setup
from handful.methods.learners.patches import PatchEncoder, summarise
from handful.model.member import build_learner

QUICK = {"resolution": 32, "warmup_episodes": 0, "batch_size": 16, "batches_an_episode": 1}
RESNET = {"library": "resnet", "sizes": {"depths": [1], "bottleneck": 1}}
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 2}
PATCHES = {"patch_size": 8, "image_size": 16, "layer_norm_eps": 1e-6}
DINOV2 = {"library": "dinov2", "sizes": SIZES | PATCHES}
calls = []


def noting(name, result=None):
    return lambda *_, **__: calls.append(name) or result


def move(network, convert):
    """Torch's own way swaps tensors in place, which fake ones refuse."""
    for module in network.modules():
        for name, own in list(module.named_parameters(recurse=False)):
            setattr(module, name, torch.nn.Parameter(convert(own.detach()), own.requires_grad))
        for name, own in list(module.named_buffers(recurse=False)):
            setattr(module, name, convert(own))
    return network


def give_gradients(optimiser):
    """Autograd's engine asks the driver, so the backward pass is the one part that is left out."""
    for group in optimiser.param_groups:
        for parameter in group["params"]:
            parameter.grad = torch.zeros_like(parameter)


def on_cuda(kind, settings, encoder):
    encoder = encoder and encoder | {"mean": [0.5] * 3, "std": [0.2] * 3}
    setup = Setup(0, "cuda", encoder and {"encoder": encoder, "resolution": 32})
    return build_learner(kind, QUICK | settings, setup)


def exercise_the_rest():
    """Blank patches that merge, a frame's patches, and a student."""
    images = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)
    frozen = on_cuda(
        "pretrained", {"encoder": "any", "trainable_stages": 0, "merge_blanks": True}, DINOV2
    )
    assert len(frozen.embed(images)) == len(images)
    patches, summaries = PatchEncoder(frozen, 8)._of_frame(images[0])
    assert all(own.is_cuda for own in summarise(patches[None], summaries[None]))
    student = on_cuda("student", {"encoder": "any", "trainable_stages": 1}, DINOV2)
    student.learn_from(lambda own: {"pixels": own.reshape(len(own), -1) / 255})
    episode = Episode.of_batch(images, np.arange(8) % 2)
    assert [student.train(episode, 0.5).loss for _ in range(2)] == [None, 1.0]


def exercise(kind, settings, encoder=None):
    learner = on_cuda(kind, settings, encoder)
    failures = ["CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"]

    def checked_pass(pixels, parts=learner.encoder.parts):
        assert pixels.is_cuda
        calls.append(f"{learner._precision} pass, TF32 {torch.backends.cudnn.allow_tf32}")
        if failures:
            raise RuntimeError(failures.pop())
        return parts(pixels)

    learner.encoder.parts = checked_pass
    images = np.random.default_rng(0).integers(0, 256, (8, 20, 20, 3), np.uint8)
    learner.train(Episode.of_batch(images, np.arange(8) % 2), 0.5)
    assert learner.batch_size == 8
    failures.append("MPS backend out of memory")
    assert len(learner.embed(images)) == len(images)
    learner.load_snapshot(learner.snapshot())
    learner.load_state(learner.state())


def main():
    stream = mock.Mock(wait_stream=noting("wait_stream"))
    cuda = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda **_: True,
        "current_device": lambda: 0,
        "_lazy_init": lambda: None,
        "Stream": mock.Mock,
        "stream": noting("side stream", nullcontext()),
        "current_stream": lambda *_: stream,
        "is_current_stream_capturing": lambda: False,
        **{name: noting(name) for name in ("empty_cache", "manual_seed", "set_rng_state")},
        "get_rng_state": noting("get_rng_state"),
    }
    tensors = {
        "numpy": lambda self: np.ones(self.shape, np.float32) if self.is_cpu else 1 / 0,
        "item": lambda self: 1.0,
        "backward": lambda self: None if self.is_cuda and self.requires_grad else 1 / 0,
        "pin_memory": lambda self: self,
        "record_stream": noting("record_stream"),
    }
    with ExitStack() as stack:
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        stack.enter_context(mock.patch.multiple(FakeTensor, create=True, **tensors))
        stack.enter_context(mock.patch.object(FakeTensorMode, "may_turn_const", return_value=False))
        stack.enter_context(mock.patch.object(torch, "get_rng_state"))
        stack.enter_context(mock.patch.object(torch, "set_rng_state"))
        stack.enter_context(mock.patch.object(torch.nn.Module, "_apply", move))
        stack.enter_context(mock.patch.object(torch.optim.AdamW, "zero_grad", give_gradients))
        tuned = {"encoder": "any", "trainable_stages": 1, "turn": True}
        exercise("pretrained", tuned | {"rotation_loss": 0.5}, DINOV2)
        exercise("pretrained", tuned | {"precision": "fp32"}, RESNET)
        exercise("convnet", {"flip": True})
        exercise("prototypical", {})
        counted = list(calls)
        exercise_the_rest()
    json.dump(counted, sys.stdout)


if __name__ == "__main__":
    main()
