"""The built-in learners, on small networks made here."""

import itertools
import shutil

import numpy as np
import pytest
import timm
import torch
import transformers

from handful.core.arrays import pack_tensors
from handful.core.episodes import image_key
from handful.core.errors import HandfulError
from handful.encoders import native
from handful.encoders.kernels import instructions
from handful.encoders.kernels.attention import attend
from handful.encoders.execution import choose_precision
from handful.learners.bank import ImageBank
from handful.learners.base import Setup
from handful.model.member import build_learner
from networks import QUICK, TIMM, TRANSFORMERS, save_encoder, saved, train
from support import class_images, episode_stream, python_command, run, unseen_task


@pytest.mark.parametrize("name", [*TRANSFORMERS, *TIMM])
def test_a_local_encoder_tunes_its_last_stage_and_is_rebuilt_without_its_folder(tmp_path, name):
    encoder = save_encoder(name, tmp_path / "encoder")
    settings = QUICK | {"encoder": encoder, "trainable_stages": 1, "layers": [-2, -1]}
    learner = build_learner("pretrained", settings | {"rotation_loss": 0.5}, Setup())
    before = learner.state()
    train(learner, 3)
    changed = [not np.array_equal(before[key], array) for key, array in learner.state().items()]
    assert any(changed)
    assert not any(changed[: len(changed) // 3])

    shutil.rmtree(encoder)
    images = class_images(0)
    revived = saved("pretrained", settings, learner).rebuild("cpu")
    np.testing.assert_allclose(revived.embed(images), learner.embed(images), atol=1e-5)
    np.testing.assert_allclose(revived.embed(images[:1]), learner.embed(images)[:1], atol=0.02)


@pytest.fixture(params=["this CPU", "no oneDNN", "no bf16", "bf16", "AMX"])
def any_cpu(request, monkeypatch):
    """Takes the routes of other CPUs. Torch emulates what this one lacks."""
    if request.param == "no oneDNN":
        monkeypatch.setattr("handful.encoders.kernels.fused._can_fuse", lambda weight: False)
        monkeypatch.setattr(instructions, "has_int8", lambda: False)
    elif request.param != "this CPU":
        monkeypatch.setattr(instructions, "has_bf16", lambda: request.param != "no bf16")
        monkeypatch.setattr(instructions, "has_amx", lambda: request.param == "AMX")


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [
        (["avx2"], "fp32"),
        (["avx512_vnni"], "int8"),
        (["avx512_vnni", "avx512_bf16"], "int8"),
        (["avx512_vnni", "avx512_bf16", "amx_bf16"], "bf16"),
    ],
)
def test_the_precision_suits_the_cpu(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(capabilities, True))
    assert choose_precision("auto", torch.device("cpu")) == precision


@pytest.mark.usefixtures("any_cpu")
def test_attention_in_bf16_has_the_values_and_gradients_of_fp32():
    triple = torch.randn(2, 9, 3, 4, 16, generator=torch.Generator().manual_seed(0))
    found = []
    for narrow in (False, True):
        with torch.autocast("cpu", torch.bfloat16, narrow):
            attended = attend(triple.requires_grad_())
        found.append((attended, *torch.autograd.grad(attended.square().sum(), triple)))
    torch.testing.assert_close(*found, atol=0.06, rtol=0.03)


@pytest.mark.usefixtures("any_cpu")
@pytest.mark.parametrize("name", ["dinov2", "resnet18", "resnet50"])
def test_our_own_architectures_compute_what_their_libraries_do(tmp_path, name):
    if name == "dinov2":
        config = transformers.AutoConfig.for_model(name, **TRANSFORMERS[name])
        theirs = transformers.AutoModel.from_config(config)
    else:
        theirs = timm.create_model(name)
    random = torch.Generator().manual_seed(0)
    for tensor in theirs.state_dict().values():
        if tensor.ndim == 1:  # Gains, biases and running statistics all start out alike.
            tensor.uniform_(0.3, 0.8, generator=random)
    pixels = torch.randn(2, 3, 48, 48, generator=random)
    if name == "dinov2":
        theirs.save_pretrained(tmp_path)
        expected = theirs.eval()(pixels).last_hidden_state
    else:
        timm.models._hub.save_for_hf(theirs, tmp_path, safe_serialization=True)
        expected = theirs.eval().forward_features(pixels)
    ours = native.fetch(str(tmp_path)).network.eval()
    for gradients in (True, False):  # Without them, normalisation is folded.
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(ours(pixels), expected, atol=1e-3, rtol=1e-3)


def test_a_resnet_in_bf16_is_close_and_trains(tmp_path):
    timm.models._hub.save_for_hf(timm.create_model("resnet18"), tmp_path, safe_serialization=True)
    settings = QUICK | {"encoder": str(tmp_path), "trainable_stages": 1}
    learner = build_learner("pretrained", settings | {"precision": "bf16"}, Setup())
    assert all(np.isfinite(step.loss) for step in train(learner, 2))
    exact = saved("pretrained", settings | {"precision": "fp32"}, learner).rebuild("cpu")
    assert 0 < np.abs(learner.embed(class_images(0)) - exact.embed(class_images(0))).max() < 0.03


@pytest.mark.usefixtures("any_cpu")
@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_low_precision_is_close_the_same_alone_and_follows_training(tmp_path, precision):
    settings = QUICK | {"encoder": save_encoder("dinov2", tmp_path), "learning_rate": 0.01}
    learner = build_learner("pretrained", settings | {"precision": precision}, Setup())
    images = class_images(0, 150)
    before = learner.embed(images)
    train(learner, 4)
    low = learner.embed(images)
    exact = saved("pretrained", settings | {"precision": "fp32"}, learner).rebuild("cpu")
    assert 0 < np.abs(low - exact.embed(images)).max() < 0.02 < np.abs(low - before).max()
    np.testing.assert_allclose(
        learner.embed(images[:1]), low[:1], atol=1e-6 if precision == "int8" else 2e-3
    )


def test_a_snapshot_carries_the_weights_the_heads_and_the_optimiser():
    first = build_learner("convnet", QUICK | {"rotation_loss": 0.5}, Setup())
    second = saved("convnet", QUICK | {"rotation_loss": 0.5}, first).rebuild("cpu")
    train(first, 3)
    second.load_snapshot(first.snapshot())
    pixels = torch.rand(4, 3, 32, 32)
    for learner in (first, second):
        learner.encoder.train()
        loss = learner.loss(pixels, learner.encoder(pixels), np.array([1, 2, 3, 4]))
        learner.optimiser.descend(loss, 0.01, 0.5)
    assert pack_tensors(first.snapshot()) == pack_tensors(second.snapshot())


def test_a_batch_that_does_not_fit_in_memory_shrinks():
    code = """
import resource, psutil
from handful.model.member import Setup, build_learner
from support import episode_stream
settings = {"resolution": 64, "warmup_episodes": 0, "batches_an_episode": 1, "batch_size": 8}
learner, episode = build_learner("convnet", settings, Setup()), next(episode_stream(range(5))())
learner.train(episode, 0)
room = psutil.Process().memory_info().vms + (400 << 20)
resource.setrlimit(resource.RLIMIT_AS, (room, room))
learner.batch_size = 2048
print(learner.train(episode, 0).loss > 0, learner.batch_size < 2048)
"""
    result = run(python_command(code))
    assert result.stdout.split() == ["True", "True"], result.stderr


def test_stages_beyond_the_deepest_layer_are_neither_run_nor_counted():
    learner = build_learner("convnet", QUICK | {"layers": [-2], "trainable_stages": 1}, Setup())
    before = learner.state()
    train(learner, 2)
    changed = {key for key, array in learner.state().items() if (before[key] != array).any()}
    assert {key.split(".")[1] for key in changed} == {"2"}


@pytest.mark.parametrize("kind", ["convnet", "prototypical"])
def test_training_from_scratch_helps_on_unseen_classes(kind):
    """Only red tells classes apart, which an untrained network cannot know."""

    def disguise(images, random):
        return np.concatenate([images[..., :1], random.permutation(images)[..., 1:]], axis=-1)

    def accuracy():
        images = np.concatenate([class_images(c, noise=12) for c in range(100, 120)])
        features = learner.embed(disguise(images, np.random.default_rng(0)))
        nearest = (features @ features.T - 2 * np.eye(len(images))).argmax(axis=1)
        return np.mean(nearest // 20 == np.arange(len(images)) // 20)

    settings = {"resolution": 16, "warmup_episodes": 5, "augment": 0, "precision": "fp32"}
    learner = build_learner(kind, settings, Setup())
    before, random = accuracy(), np.random.default_rng(1)
    for n, episode in enumerate(itertools.islice(episode_stream(range(60), noise=12)(), 80)):
        episode.query_images[:] = disguise(episode.query_images, random)
        learner.train(episode, n / 80)
    assert accuracy() > before + 0.3


def test_a_frozen_learner_embeds_each_base_image_once_and_changes_nothing():
    learner = build_learner("convnet", QUICK | {"trainable_stages": 0, "batch_size": 64}, Setup())
    before = pack_tensors(learner.state())
    episode = next(iter(episode_stream(range(5))()))
    first, second = learner.train(episode, 0), learner.train(episode, 0)
    assert (len(first.features), len(second.features)) == (40, 10)
    assert learner.train(episode, 0).done
    assert learner.frozen
    assert pack_tensors(learner.state()) == before


def test_training_is_seeded_and_leaves_global_random_state_alone():
    def weights(seed):
        learner = build_learner("convnet", QUICK, Setup(seed))
        train(learner, 3)
        return pack_tensors(learner.state())

    state = torch.get_rng_state()
    assert weights(1) == weights(1) != weights(2)
    assert torch.equal(torch.get_rng_state(), state)


def test_bf16_trains_and_stays_close_to_fp32():
    images = unseen_task()[2]
    low, high = (
        build_learner("convnet", QUICK | {"precision": p}, Setup()) for p in ("bf16", "fp32")
    )
    assert 0 < np.abs(low.embed(images) - high.embed(images)).max() < 0.02
    assert np.isfinite([step.loss for step in train(low, 2)]).all()


def test_shrinking_steps_down_the_resolutions_and_is_saved():
    settings = {"resolution": [16, 48, 32]}
    learner = build_learner("convnet", settings, Setup())
    assert (learner.resolution, learner.shrink(), learner.resolution) == (48, True, 32)
    assert saved("convnet", settings, learner).rebuild("cpu").resolution == 32
    assert (learner.shrink(), learner.shrink()) == (True, False)


def test_a_saved_blueprint_cannot_name_a_hub_or_a_file():
    for name, arguments in [("hf-hub:someone/model", {}), ("resnet18", {"checkpoint_path": "x"})]:
        encoder = {"library": "timm", "architecture": name, "model_args": arguments}
        with pytest.raises(HandfulError, match=r"no architecture|outside"):
            build_learner("pretrained", {"encoder": "x"}, Setup(blueprint={"encoder": encoder}))


def test_the_bank_keeps_distinct_images_within_its_bytes():
    bank = ImageBank(np.random.default_rng(0), limit=100 * 16 * 16 * 3)
    episodes = list(itertools.islice(episode_stream(range(40))(), 30))
    bank.add(episodes[0])
    bank.add(episodes[0])
    assert bank.nbytes == episodes[0].nbytes
    for episode in episodes:
        bank.add(episode)
    assert bank.nbytes == 100 * 16 * 16 * 3
    for image, class_id in zip(*bank.sample(32, images_a_class=2), strict=True):
        assert image_key(image) in map(image_key, class_images(class_id))
