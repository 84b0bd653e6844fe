"""The built-in learners, on small networks made here."""

import itertools

import numpy as np
import pytest
import torch

from handful.core.arrays import pack_tensors
from handful.core.episodes import image_key
from handful.methods.encoders import execution
from handful.methods.learners.augment import padded_crop
from handful.methods.learners.bank import ImageBank
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from networks import QUICK, save_encoder, saved, train
from support import class_images, episode_stream, python_command, run


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, torch's threads spend far longer waiting for each other than working."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("classifier", ["cosine", "linear", "mlp"])
def test_a_snapshot_carries_the_weights_the_heads_and_the_optimiser(classifier):
    settings = QUICK | {"rotation_loss": 0.5, "classifier": classifier}
    first = build_learner("convnet", settings, Setup())
    second = saved("convnet", settings, first).rebuild("cpu")
    train(first, 3)
    second.load_snapshot(first.snapshot())
    pixels = torch.rand(4, 3, 32, 32)
    for learner in (first, second):
        learner.encoder.train()
        loss, _ = learner.loss(pixels, np.array([1, 2, 3, 4]))
        learner.optimiser.step(loss, learner.settings, 0.5)
    assert pack_tensors(first.snapshot()) == pack_tensors(second.snapshot())


@pytest.mark.slow
def test_a_batch_that_does_not_fit_in_memory_shrinks():
    code = """
import resource, psutil, torch
from handful.model.member import Setup, build_learner
from support import episode_stream
# oneDNN compiles code for each shape, and does not recover if memory runs out just then.
torch.backends.mkldnn.enabled = False
settings = {"resolution": 64, "warmup_episodes": 0, "batches_an_episode": 1, "batch_size": 8}
learner = build_learner("convnet", settings | {"precision": "fp32"}, Setup())
episode = next(episode_stream(range(5))())
learner.train(episode, 0)
room = psutil.Process().memory_info().vms + (150 << 20)
resource.setrlimit(resource.RLIMIT_AS, (room, room))
learner.batch_size = 512
print(learner.train(episode, 0).loss > 0, learner.batch_size < 512)
"""
    result = run(python_command(code))
    assert result.stdout.split() == ["True", "True"], result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("convnet", {}),
        ("convnet", {"classifier": "linear", "pooling": "plain", "schedule": "constant"}),
        ("prototypical", {}),
    ],
)
def test_training_from_scratch_helps_on_unseen_classes(kind, changes):
    """Only red tells classes apart, which an untrained network cannot know."""

    def disguise(images, random):
        return np.concatenate([images[..., :1], random.permutation(images)[..., 1:]], axis=-1)

    def accuracy():
        images = np.concatenate([class_images(c, noise=12) for c in range(100, 120)])
        features = learner.embed(disguise(images, np.random.default_rng(0)))
        nearest = (features @ features.T - 2 * np.eye(len(images))).argmax(axis=1)
        return np.mean(nearest // 20 == np.arange(len(images)) // 20)

    settings = {"resolution": 16, "warmup_episodes": 5, "augment": 0, "precision": "fp32"}
    learner = build_learner(kind, settings | changes, Setup())
    before, random = accuracy(), np.random.default_rng(1)
    for n, episode in enumerate(itertools.islice(episode_stream(range(60), noise=12)(), 50)):
        episode.query_images[:] = disguise(episode.query_images, random)
        learner.train(episode, n / 50)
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


def test_shrinking_steps_down_the_resolutions_and_is_saved():
    settings = {"resolution": [16, 48, 32]}
    learner = build_learner("convnet", settings, Setup())
    assert (learner.resolution, learner.shrink(), learner.resolution) == (48, True, 32)
    assert saved("convnet", settings, learner).rebuild("cpu").resolution == 32
    assert (learner.shrink(), learner.shrink()) == (True, False)


def test_a_native_resolution_is_that_of_the_first_images_and_is_saved():
    settings = {"resolution": "native"}
    learner = build_learner("convnet", settings, Setup())
    learner.embed(class_images(0, side=28))
    learner.embed(class_images(0, side=64))
    assert (learner.resolution, learner.shrink()) == (28, False)
    assert saved("convnet", settings, learner).rebuild("cpu").resolution == 28


def test_all_rotations_shows_the_network_every_image_four_ways_and_nothing_else():
    settings = QUICK | {"all_rotations": True, "rotation_loss": 1, "augment": 0}
    learner, shown = build_learner("convnet", settings, Setup()), []
    learner.encoder.network.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    (step,) = train(learner, 1)
    (batch,) = shown
    assert (len(batch), len(step.features)) == (32, 8)
    for turns, copies in enumerate(batch.split(8)):
        assert torch.equal(copies, batch[:8].rot90(turns, (2, 3)))


def test_a_padded_crop_shifts_each_image_by_up_to_the_padding():
    pixels = torch.ones(200, 3, 16, 16)
    pixels[:, :, 8, 8] = 2
    with torch.random.fork_rng():
        torch.manual_seed(0)
        cropped = padded_crop(pixels, 0.125)
    _, rows, columns = torch.nonzero(cropped[:, 0] == 2, as_tuple=True)
    assert set(rows.tolist()) == set(columns.tolist()) == set(range(6, 11))
    kept = (16 - (rows - 8).abs()) * (16 - (columns - 8).abs())
    assert torch.equal((cropped[:, 0] > 0).sum((1, 2)), kept)


@pytest.mark.parametrize("room", [1 << 30, 3000])
def test_a_kept_trunk_gives_the_same_features_without_running_again(tmp_path, monkeypatch, room):
    monkeypatch.setattr("handful.methods.learners.network._TRUNK_BYTES", room)
    monkeypatch.setitem(execution._PIXELS_A_BATCH, "cpu", 4 * 32 * 32)
    changes = {"trainable_stages": 1, "layers": [-3, -2, -1], "learning_rate": 0.01}
    settings = QUICK | changes | {"encoder": save_encoder("dinov2", tmp_path), "precision": "fp32"}
    learner, images, seen = build_learner("pretrained", settings, Setup()), class_images(0), []
    before = learner.embed_validation(images)
    train(learner, 4)
    expected = learner.embed(images)
    learner.encoder.network.patches.register_forward_hook(lambda *call: seen.extend(call[2]))
    np.testing.assert_allclose(learner.embed_validation(images), expected, atol=1e-6)
    assert len(seen) == (16 if room == 3000 else 0)
    assert np.abs(expected - before).max() > 1e-3


def test_a_training_resolution_makes_only_the_steps_smaller():
    settings = QUICK | {"resolution": 48, "training_resolution": 24}
    learner, sides = build_learner("convnet", settings, Setup()), []
    learner.encoder.network.register_forward_pre_hook(lambda _, x: sides.append(x[0].shape[-1]))
    train(learner, 1)
    learner.embed(class_images(0, count=1))
    assert sides == [24, 48]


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


def test_copies_run_their_frozen_blocks_once_and_other_learners_run_their_own(tmp_path):
    folders = [save_encoder("dinov2", tmp_path / name) for name in "ab"]
    plans = [(folders[0], 1), (folders[0], 1), (folders[0], 2), (folders[1], 1)]
    images, shared, runs = class_images(0, 2), {}, []
    for seed, (folder, stages) in enumerate(plans):
        settings = QUICK | {"encoder": folder, "trainable_stages": stages, "precision": "fp32"}
        train(learner := build_learner("pretrained", settings, Setup(seed)), 2)
        expected = learner.embed(images)
        learner.blueprint()
        learner.encoder.network.patches.register_forward_hook(lambda *_, own=seed: runs.append(own))
        np.testing.assert_allclose(learner.embed_beside(images, shared), expected, atol=1e-6)
    assert set(runs) == {0, 2, 3}
