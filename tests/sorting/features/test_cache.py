"""The feature cache saves time, and never changes an answer."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import handful
from handful.model.instant import frozen_model
from handful.model.model import FeatureCache
from handful.sorting.features.cache import DiskCache
from handful.sorting.features.embedding import embed
from handful.sorting.images.items import items_of
from handful.sorting.predictor.loading import _instant
from support import class_images, handful_here, python_command, run, write_class_folders

pytestmark = pytest.mark.slow


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HANDFUL_CACHE_GB", "")
    return tmp_path / "cache" / "features-1.sqlite"


@pytest.fixture
def pile(tmp_path):
    return write_class_folders(tmp_path / "pile", classes=3, images=50)


@pytest.fixture
def answer(encoder_folder, tmp_path, monkeypatch):
    """The probabilities as a new process would give them, and how many images that embedded."""
    few, compute = write_class_folders(tmp_path / "few", classes=3, images=2), FeatureCache._compute

    def answer(images, limit=None, encoder=encoder_folder, precision="fp32", **options):
        embedded = []

        def counting(self, pixels, shared):
            if limit and sum(embedded) > limit:
                raise KeyboardInterrupt
            embedded.append(len(pixels))
            return compute(self, pixels, shared)

        _instant.cache_clear()
        monkeypatch.setattr(FeatureCache, "_compute", counting)
        predictor = handful.load(encoder=encoder, precision=precision).fit(few, **options)
        return predictor.predict_proba(images), sum(embedded)

    return answer


def test_a_second_run_embeds_nothing_also_after_a_move(cache, pile, answer):
    handful.set_cache(False)
    expected, count = answer(pile)
    assert (count, cache.exists()) == (150, False)
    handful.set_cache(cache.parent)
    first, second = answer(pile), answer(pile.rename(pile.with_name("moved")))
    assert (first[1], second[1]) == (150, 0)
    np.testing.assert_array_equal(first[0], expected)
    np.testing.assert_array_equal(second[0], expected)


def test_only_the_members_that_the_cache_lacks_are_run(cache, encoder_folder, monkeypatch):
    settings = {"encoder": str(encoder_folder), "resolution": 64, "trainable_stages": 0}
    plans, ran = {"one": settings, "other": settings | {"pooling": "std"}}, []
    items, compute = list(items_of(class_images(0, 4))), FeatureCache._compute
    monkeypatch.setattr(
        FeatureCache, "_compute", lambda s, *x: ran.append(s._name) or compute(s, *x)
    )
    (first,) = embed(frozen_model(plans), ["other"], items, 16)
    partly, cached = (next(embed(frozen_model(plans), plans, items, 16)) for _ in range(2))
    assert ran == ["other", "one"]
    np.testing.assert_equal(partly.features, cached.features)
    np.testing.assert_array_equal(cached.features["other"], first.features["other"])


def test_arrays_are_cached_too(cache, answer):
    images = class_images(7, 5)
    assert [answer(images)[1] for _ in range(2)] == [11, 0]


def test_new_content_is_seen_though_the_size_and_time_are_the_same(cache, answer, tmp_path):
    path = tmp_path / "frame.bmp"
    Image.fromarray(class_images(0)[9]).save(path)
    before, times = answer(path)[0], path.stat()
    Image.fromarray(class_images(1)[9]).save(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    after, count = answer(path)
    assert (count, np.allclose(before, after, atol=0.01)) == (1, False)


def test_other_weights_precision_or_contrast_miss(cache, answer, encoder_folder, tmp_path):
    from safetensors.numpy import load_file, save_file

    Image.fromarray(class_images(0)[0, :, :, 0].astype(np.uint16) * 9).save(
        deep := tmp_path / "d.png"
    )
    own = shutil.copytree(encoder_folder, tmp_path / "encoder")
    assert [answer(deep, encoder=own, pixel_range=(0, 3000))[1] for _ in range(2)] == [7, 0]
    assert answer(deep, encoder=own, pixel_range=(0, 9000))[1] == 7
    assert answer(deep, encoder=own, pixel_range=(0, 3000), precision="bf16")[1] == 7
    weights = load_file(own / "model.safetensors")
    save_file({name: 1.1 * tensor for name, tensor in weights.items()}, own / "model.safetensors")
    assert answer(deep, encoder=own, pixel_range=(0, 3000))[1] == 7


def test_a_larger_example_does_not_cost_the_pile_its_features(cache, encoder_folder, monkeypatch):
    images = [
        Image.fromarray(image).resize((20 + n, 20)) for n, image in enumerate(class_images(0))
    ]
    handful.load(encoder=encoder_folder).fit(images[:2], "ab").predict(images)
    _instant.cache_clear()
    monkeypatch.setattr(FeatureCache, "_compute", None)
    assert len(handful.load(encoder=encoder_folder).fit(images[-2:], "ab").predict(images)) == 20


def test_an_interrupted_run_keeps_what_it_embedded(cache, pile, answer):
    with pytest.raises(KeyboardInterrupt):
        answer(pile, limit=60)
    assert answer(pile)[1] == 150 - 6 - 16 - 64  # The examples, and two chunks.


def test_blank_and_unreadable_images_are_reported_each_time(cache, answer, tmp_path, caplog):
    Image.new("RGB", (16, 16)).save(tmp_path / "black.png")
    (tmp_path / "text.png").write_text("no picture")
    for _ in range(2):
        caplog.clear()
        answer([tmp_path / "black.png", tmp_path / "text.png"])
        assert "1 of 1 images come out blank" in caplog.text
        assert "text.png: it is not an image" in caplog.text


def overwrite(path):
    path.write_bytes(b"not a database" * 500)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_values(path):
    with closing(sqlite3.connect(path)) as table, table:
        table.execute("UPDATE entries SET value = randomblob(length(value)) WHERE rowid % 7 = 0")


@pytest.mark.parametrize("damage", [overwrite, truncate, flip_values])
def test_damage_costs_time_once(cache, pile, answer, damage):
    expected = answer(pile)[0]
    damage(cache)
    found, count = answer(pile)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert (count > 0, answer(pile)[1]) == (True, 0)


def test_a_folder_that_cannot_be_made_costs_only_time(cache, pile, answer, caplog):
    cache.parent.write_text("a file in the way")
    assert answer(pile)[1] == 150
    assert "Going on without the feature cache" in caplog.text


@pytest.mark.parametrize("limit", ["query_only = ON", "max_page_count = 1"])
def test_a_read_only_or_full_cache_is_still_read(cache, pile, answer, monkeypatch, caplog, limit):
    answer(pile / "class0")
    connect = sqlite3.connect

    def limited(*arguments, **options):
        (table := connect(*arguments, **options)).execute(f"PRAGMA {limit}")
        return table

    monkeypatch.setattr(sqlite3, "connect", limited)
    assert answer(pile)[1] == 96
    assert "Cannot add to the feature cache" in caplog.text


def test_the_limit_drops_what_was_used_longest_ago(cache):
    handful.set_cache(cache.parent, size_limit=0.001)
    with DiskCache() as store:
        for number in range(300):
            store.put({b"%d" % number: bytes(10_000)})
            assert all(store.get([b"0"]))
        assert (store.get([b"1"]), store.get([b"299"])) == ([None], [bytes(10_000)])
    assert 500_000 < cache.stat().st_size <= 1_000_000


def test_others_can_write_while_a_lowered_limit_is_met(cache, monkeypatch):
    def write_meanwhile(_):
        with closing(sqlite3.connect(cache, timeout=0)) as other, other:
            other.execute("UPDATE entries SET used = used WHERE key = x'00'")
        sizes.append(cache.stat().st_size)

    sizes = []
    with DiskCache() as store:
        store.put({b"%d" % number: bytes(10_000) for number in range(300)})
    handful.set_cache(cache.parent, size_limit=0.0005)
    monkeypatch.setattr("handful.sorting.features.cache._BYTES_A_TRANSACTION", 500_000)
    monkeypatch.setattr("time.sleep", write_meanwhile)
    with DiskCache() as store:
        store.put({b"new": b"value"})
    assert (len(sizes) >= 3, sizes) == (True, sorted(set(sizes), reverse=True))
    assert cache.stat().st_size <= 500_000


def test_processes_share_it(cache):
    code = """from handful.sorting.features.cache import DiskCache
with DiskCache() as store:
    for n in range(150):
        store.put({f"{sys.argv[1]}{n}".encode(): bytes([n]) * 9000})"""
    writers = [subprocess.Popen(python_command(code, name)) for name in "abc"]
    assert [writer.wait(60) for writer in writers] == [0, 0, 0]
    with DiskCache() as store:
        for name in "abc":
            keys = [f"{name}{n}".encode() for n in range(150)]
            assert store.get(keys) == [bytes([n]) * 9000 for n in range(150)]


def test_the_command_line_moves_shows_empties_and_avoids_it(cache, pile, encoder_folder, tmp_path):
    predict = "predict", pile / "class0", "--support", pile, "--encoder", encoder_folder
    assert (handful_here(*predict, "--no-cache").returncode, cache.exists()) == (0, False)
    handful_here(*predict, "--cache", tmp_path)
    assert str(moved := tmp_path / cache.name) in handful_here("cache", "--cache", tmp_path).stdout
    assert (moved.exists(), cache.exists()) == (True, False)
    handful_here("cache", "--clear", "--cache", tmp_path)
    assert (moved.exists(), pile.exists()) == (False, True)
    wrong = handful_here(*predict, env={"HANDFUL_CACHE_GB": "lots"})
    assert (wrong.returncode, "number of gigabytes, not 'lots'" in wrong.stderr) == (2, True)


def test_it_is_on_by_default_in_the_platforms_folder(tmp_path):
    code = "from handful.sorting.features.cache import cache_file; print(cache_file())"
    given = {k: v for k, v in os.environ.items() if k not in ("HANDFUL_CACHE", "XDG_CACHE_HOME")}
    found = run(python_command(code), env=given | {"HOME": str(tmp_path)}).stdout
    assert (found.startswith(str(tmp_path)), "/handful/" in found) == (True, True)
