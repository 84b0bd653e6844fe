"""Piles on real Ray clusters, whose nodes have no shared disk, have one, or die."""

import csv
import io
import os
import pickle
import shutil
import zipfile
from dataclasses import replace

import pytest
from PIL import Image

import handful
from frames import scene
from handful.model.model import FeatureCache
from handful.sorting.cluster import workers as coordinator
from handful.sorting.cluster.means import Means
from handful.sorting.cluster.parcels import Parcel
from handful.sorting.cluster.workers import Work, Workers
from handful.sorting.finding.searching import search
from handful.sorting.images.crops import Crop
from handful.sorting.images.items import items_of
from handful.sorting.images.reading import read_item
from handful.sorting.predictor.answers import Question
from handful.sorting.students.route import route_for
from ray_cluster import Cluster, Disk
from support import class_images, handful_here, write_class_folders
from tiny_learners import process_ids

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`few/`, and two piles. The nodes see `shared/`, and not `own/`."""
    here = tmp_path_factory.mktemp("piles")
    write_class_folders(here / "few", classes=3, images=4)
    for name, first in (("own", 4), ("shared", 44)):
        (here / name).mkdir()
        for label in range(3):
            for number, pixels in enumerate(class_images(label, 84, noise=25)[first:][:40]):
                Image.fromarray(pixels).save(here / name / f"{label}-{number}.png")
    (here / "own" / "1-7.png").write_bytes(b"cut short")
    return here


def test_a_parcel_carries_files_zips_crops_and_pixels_but_no_file_that_has_changed(
    folder, tmp_path
):
    shutil.copytree(folder / "few" / "class0", tmp_path / "loose")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(folder / "few" / "class1" / "0.png", "ü.png")
    sources = [tmp_path / "loose", tmp_path / "all.zip", class_images(5)[0]]
    items = [item.identified() for item in items_of(sources)]
    items.append(items[0].cropped(Crop(1, 2, 9, 9)))
    wanted = [read_item(item, 16)[0] for item in items]
    bare = Parcel.of(items)
    packed = pickle.dumps(bare.with_contents({root for root, _ in bare.each_alone()}))
    shutil.copy(tmp_path / "loose" / "0.png", tmp_path / "loose" / "1.png")
    assert [item is None for item in bare.unpacked()] == [False, True, *[False] * 5]
    shutil.rmtree(tmp_path)
    assert [read_item(item, 16)[0] for item in pickle.loads(packed).unpacked()] == wanted


def test_a_wrong_address_or_back_end_is_refused_at_once(folder):
    command = "predict", folder / "own", "--support", folder / "few"
    assert "needs the back end ray" in handful_here(*command, "--address=127.0.0.1:1").stderr
    assert "HOST:PORT" in handful_here(*command, "--backend=ray", "--address=head").stderr


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return [row[:2] for row in csv.reader(io.StringIO(result.stdout))]


def test_ray_starts_here_answers_as_this_process_does_and_fills_its_cache(
    folder, encoder_folder, tmp_path, monkeypatch
):
    command = "predict", "own", "--support=few", "--encoder", encoder_folder
    local = handful_here(*command, cwd=folder)
    computed = count_computed(monkeypatch)
    spread = handful_here(*command, "--backend=ray", "--cache", tmp_path, cwd=folder)
    assert (rows_of(spread), len(rows_of(local))) == (rows_of(local), 121)
    assert spread.stderr.count("Cannot read") == 1
    assert rows_of(handful_here(*command, "--cache", tmp_path, cwd=folder)) == rows_of(local)
    assert sum(computed) <= 12  # The examples, at most.


def count_computed(monkeypatch):
    counts, features = [], FeatureCache.features

    def counting(self, images, *rest):
        counts.append(len(images))
        return features(self, images, *rest)

    monkeypatch.setattr(FeatureCache, "features", counting)
    return counts


def test_a_cluster_needs_no_shared_disk_uses_one_and_loses_no_row_with_a_node(
    folder, encoder_folder, tmp_path, monkeypatch, caplog
):
    model, log = handful.load(encoder=encoder_folder), tmp_path / "opened"
    predictor, shared = model.fit(folder / "few"), Disk(folder / "shared", True, log)
    finder = model.fit_finder(dict(saved_scene(tmp_path, seed) for seed in range(3)))
    frames = [saved_scene(folder / "own", seed, "frames")[0] for seed in range(3, 8)]
    piles = {name: sorted((folder / name).glob("*.png")) for name in ("own", "shared")}
    wanted = {name: predictor.predict(own).tolist() for name, own in piles.items()}
    finds = [own.boxes for own in finder.find(frames)]
    computed = count_computed(monkeypatch)
    monkeypatch.setattr(coordinator, "_FEWEST_BATCHES", 2)
    monkeypatch.setattr(coordinator, "_BATCHES_A_WORKER", 1)

    def labels(name):
        pile = list(items_of(piles[name]))
        route = route_for(predictor._answerer, pile, Question(), Means(workers))
        return [answer.label for answer in route.explain(pile, Question())]

    with Cluster() as cluster:
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        blind, seeing = cluster.add_node(disk=Disk(folder / "own")), cluster.add_node(disk=shared)
        with Workers(cluster.address) as workers:
            assert labels("own") == wanted["own"]
            assert labels("shared") == wanted["shared"]
            assert (len(shared.readers()) > 10, computed) == (True, [])
            found = [
                own.boxes for own, _ in search(finder._detector, items_of(frames), Means(workers))
            ]
            assert list(map(len, found)) == list(map(len, finds))

            pile = [item.identified() for item in items_of(piles["shared"])]
            slowly = Work("slow", process_ids, 10, ["tiny_learners:Tiny"])
            results = workers.map(slowly, pile, lambda item: item)
            first = next(results)
            blind.kill()
            items, processes = zip(first, *results, strict=True)
            assert (list(items), None in processes) == (pile, False)
            assert len(set(processes)) <= 2  # Each has kept its work, and its place.

            failing = replace(slowly, key="failing", run=os.stat)
            assert {own for _, own in workers.map(failing, pile, lambda item: item)} == {None}
            assert "A node failed with TypeError" in caplog.text
            seeing.kill()
            cluster.head.kill()
            assert labels("own") == wanted["own"]
            assert sum(computed) >= 119


def saved_scene(folder, seed, below=""):
    image, boxes = scene(seed)
    (folder / below).mkdir(exist_ok=True)
    image.save(path := folder / below / f"scene{seed}.png")
    return path, boxes
