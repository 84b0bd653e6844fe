"""Splits, the sampler and the tf.data pipelines."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from handful.hosts import tf_streams
from handful_data.datasets import read_dataset
from handful_data.errors import InputError
from handful_data.images.reading import resize_aligned, resize_smooth
from handful_data.sampler import TaskSampler, TaskShape, draw_task
from handful_data.splits import ClassSet, split_classes, unseen_classes
from handful_ingestion.editions.gin_settings import StreamSettings
from handful_ingestion.editions.tf_host import DataGenerator, query_dataset, support_dataset
from support import class_images, write_class_folders


@given(st.lists(st.integers(4, 30), min_size=2, max_size=25), st.integers(0, 1000))
def test_a_task_is_balanced_disjoint_and_seeded(sizes, seed):
    shape = TaskShape((2, 20), (1, 20), 3)
    draw, again = (draw_task(np.random.RandomState(seed), sizes, shape) for _ in range(2))
    assert all(
        np.array_equal(a, b) for a, b in zip(vars(draw).values(), vars(again).values(), strict=True)
    )
    assert len(set(draw.classes)) == len(draw.classes) >= 2
    assert len(set(np.bincount(draw.support_labels))) == 1
    for label, class_id in enumerate(draw.classes):
        queries = draw.query_rows[draw.query_labels == label]
        rows = [*draw.support_rows[draw.support_labels == label], *queries]
        assert len(queries) == 3
        assert len(set(rows)) == len(rows)
        assert max(rows) < sizes[class_id]


def test_classes_are_split_by_the_seed_without_overlap(dataset):
    data = read_dataset(dataset)
    splits = split_classes(data, 1, 5, 20)
    assert [len(splits[name]) for name in ("train", "valid", "test")] == [18, 6, 6]
    assert {name for names in splits.values() for name in names} == set(data.classes)
    assert splits == split_classes(data, 1, 5, 20) != split_classes(data, 2, 5, 20)
    with pytest.raises(InputError, match="30 classes, 0 of them with at least 21 images"):
        split_classes(data, 1, 5, 21)


@pytest.mark.parametrize(("resize", "kept"), [(resize_smooth, 400), (resize_aligned, 100)])
def test_the_cache_of_pixels_fills_its_bytes_whatever_their_type(
    dataset, monkeypatch, resize, kept
):
    monkeypatch.setattr("handful_data.sampler._CACHE_BYTES", 400 * 8 * 8 * 3)
    data = read_dataset(dataset)
    shape = TaskShape.fixed(5, 1, 1)
    sampler = TaskSampler("train", [ClassSet(data, list(data.classes))], shape, 8, resize)
    assert len(list(sampler.epoch([0]))) == 600
    assert sampler._pixels.cache_info().currsize == kept


def test_a_corrupt_image_is_named_once_and_never_served(tmp_path, caplog):
    folder = write_class_folders(tmp_path / "data", 2, 4)
    (folder / "class1" / "2.png").write_bytes(b"not an image")
    sets = [ClassSet(read_dataset(folder), ["class0", "class1"])]
    sampler = TaskSampler("test", sets, TaskShape.fixed(2, 1, 2), 16, resize_smooth)
    served = {image.tobytes() for task in sampler.take(20, 0) for image in task.query_images}
    assert len(served) == 7
    assert caplog.text.count("class1/2.png") == 1


@pytest.mark.parametrize("size", [(105, 105), (9, 40), (28, 28), (1, 1)])
def test_resizing_agrees_with_tensorflow(size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8)
    expected = tf.compat.v1.image.resize_bilinear(pixels[None], (28, 28), align_corners=True)[0]
    np.testing.assert_allclose(resize_aligned(Image.fromarray(pixels), 28), expected, atol=0.01)


def generator(dataset, seed=0, **settings):
    data = read_dataset(dataset)
    names = list(data.classes)
    train, valid = [ClassSet(data, names[:7])], [ClassSet(data, names[7:14])]
    return DataGenerator(train, valid, StreamSettings(**settings), seed)


def test_episodes_are_laid_out_as_the_protocol_says(dataset):
    made = generator(dataset, episode_config=[16, 3, 2, 4])
    assert isinstance(made.meta_train_pipeline, tf.data.Dataset)
    payload, source_id = next(iter(made.meta_train_pipeline))
    assert [part.dtype for part in (*payload, source_id)] == [
        tf.float32,
        tf.int32,
        tf.int32,
    ] * 2 + [tf.int32]
    assert payload[1].numpy().tolist() == [0, 0, 1, 1, 2, 2]
    assert payload[4].numpy().tolist() == [0] * 4 + [1] * 4 + [2] * 4
    for images, class_ids in (payload[0:3:2], payload[3:6:2]):
        for image, class_id in zip(images.numpy(), class_ids.numpy(), strict=True):
            originals = class_images(class_id, noise=25) / 127.5 - 1
            assert np.abs(originals - image).max(axis=(1, 2, 3)).min() < 1e-6
    valid, _ = next(iter(made.meta_valid_pipeline))
    assert valid[3].shape == (95, 28, 28, 3)
    assert set(valid[2].numpy()) <= set(range(7, 14))


def test_pipelines_are_seeded_and_a_new_iterator_gives_new_episodes(dataset):
    def first(pipeline):
        return next(iter(pipeline))[0][0].numpy().tobytes()

    one, same, other = (generator(dataset, seed).meta_train_pipeline for seed in (1, 1, 2))
    start = first(one)
    assert start == first(same) != first(other)
    assert first(one) != start


def test_batches_cover_each_image_once_an_epoch(dataset):
    pipeline = generator(dataset, mode="batch", batch_config=[16, 64]).meta_train_pipeline
    batches = list(tf_streams.episodes(pipeline.take(4)))
    assert [len(batch.images) for batch in batches] == [64, 64, 12, 64]
    assert len({image.tobytes() for batch in batches[:3] for image in batch.images}) == 140


def test_the_submission_recovers_exact_pixels_and_classes(dataset):
    pipeline = generator(dataset, episode_config=[16, 3, 2, 4]).meta_train_pipeline
    episode = next(tf_streams.episodes(pipeline))
    for image, class_id in zip(episode.images, episode.image_classes, strict=True):
        assert (class_images(class_id, noise=25) == image).all(axis=(1, 2, 3)).any()
    images = episode.query_images
    support = support_dataset(images, episode.query_labels).unbatch().batch(5)
    assert (tf_streams.support_set(support)[0] == images).all()
    assert (tf_streams.query_set(query_dataset(images).unbatch().batch(5)) == images).all()


def test_classes_seen_in_training_are_never_test_classes(dataset):
    data = read_dataset(dataset)

    def unseen(name, train):
        record = {"name": name, "splits": {"train": train, "valid": []}}
        return len(unseen_classes(data, [record]).names)

    assert unseen("renamed", ["class0", "class1", "since removed"]) == 28
    assert unseen("another", ["class0", "cat", "dog"]) == 30
