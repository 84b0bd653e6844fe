"""Ingestion and scoring under each protocol, with other people's submissions."""

import json
import shlex
import shutil
import sys
import sysconfig
from string import Template

import numpy as np
import pytest

from convert import write_album
from handful_data.layouts import read_datasets
from handful_data.splits import ClassSet
from handful_ingestion.driver.meta_test import MetaTestTasks, split_datasets
from handful_ingestion.editions.json_settings import read_generator_settings
from handful_ingestion.editions.protocols import PROTOCOLS
from handful_ingestion.errors import SubmissionError
from support import ROOT, environment_with, handful_here, run

RANDOM_TF = """
import os, gin
import numpy as np
from metadl.api.api import Learner, MetaLearner, Predictor
from meta_dataset.data.learning_spec import Split

@gin.configurable
class MyMetaLearner(MetaLearner):
    def __init__(self, colour=None, **counts):
        super().__init__()
        assert colour == "red"
        self.counts = counts

    def meta_fit(self, generator):
        assert len(generator.dataset_spec.get_classes(Split.TRAIN)) == 18
        assert self.counts == ({"nbr_classes": 18} if generator.mode == "batch" else {})
        assert next(iter(generator.meta_train_pipeline))[0][0].shape == SHAPES[0]
        assert next(iter(generator.meta_valid_pipeline))[0][0].shape == SHAPES[1]
        return MyLearner()

@gin.configurable
class MyLearner(Learner, Predictor):
    def __init__(self, seed=None):
        assert seed == 3
        self.random = np.random.default_rng(seed)

    def save(self, folder):
        assert os.listdir(folder) == (["code_dir"] if SHAPES[2][1] == 28 else [])

    def load(self, folder):
        pass

    def fit(self, support):
        ((images, labels),) = list(support)
        assert images.shape == SHAPES[2] and sorted(labels) == list(labels)
        return self

    def predict(self, queries):
        ((images,),) = list(queries)
        return self.random.random((len(images), 5)).tolist()
"""
RANDOM_TORCH = """
import os, sys, time
import numpy as np
from cdmetadl.api.api import Learner, MetaLearner

random = np.random.default_rng(0)

class MyMetaLearner(MetaLearner):
    def __init__(self, train_classes, total_classes, logger):
        super().__init__(train_classes, total_classes, logger)
        assert "tensorflow" not in sys.modules and sys.path[1] == os.path.dirname(__file__)
        assert (train_classes, total_classes) == (6, 6)
        self.log = logger.log

    def meta_fit(self, train, valid):
        batches = list(train(30))
        assert len(batches) == 30 and batches[0][0].shape == (7, 3, 128, 128)
        assert 0 <= batches[0][0].min() < batches[0][0].max() <= 1
        assert {int(label) for _, labels in batches for label in labels} == set(range(6))
        (task,), (again,) = valid(1), valid(1)
        assert (task.support_set[0] == again.support_set[0]).all()
        assert (task.num_ways, task.num_shots) == (6, 4), "they shrink to fit"
        assert (task.original_class_idx[task.query_set[1]] == task.query_set[2].numpy()).all()
        self.log(task, task.query_set[1].numpy(), 0.5, meta_train=False)
        return MyLearner()

class MyLearner(Learner):
    def save(self, folder):
        assert not os.listdir(folder)

    def load(self, folder):
        assert not vars(self), "each task has a new learner"

    def fit(self, support):
        images, labels, originals, self.ways, shots = support
        assert images.shape == (self.ways * shots, 3, 128, 128)
        return self

    def predict(self, images):
        time.sleep(float(os.environ.get("DAWDLE", 0)))
        scores = random.random((len(images), self.ways))
        return scores if self.ways % 2 else scores.argmax(axis=1)
"""


def write_submission(folder, protocol):
    folder.mkdir()
    (folder / "model.gin").write_text("MyMetaLearner.colour = 'red'\nMyLearner.seed = 3")
    if protocol == "2022":
        (folder / "model.py").write_text(RANDOM_TORCH)
        config = {"train_data_format": "batch", "batch_size": 7, "validation_datasets": 1}
        (folder / "config.json").write_text(json.dumps(config | {"valid_config": {"N": 9, "k": 9}}))
    elif protocol == "2021":
        shapes = (8, 16, 16, 3), (5, 128, 128, 3), (25, 128, 128, 3)
        (folder / "model.py").write_text(f"SHAPES = {shapes}{RANDOM_TF}")
        (folder / "config.gin").write_text(
            "DataGenerator.mode = 'batch'\nDataGenerator.batch_config = [16, 8]"
        )
    else:
        shapes = (6, 16, 16, 3), (5, 28, 28, 3), (5, 28, 28, 3)
        (folder / "model.py").write_text(f"SHAPES = {shapes}{RANDOM_TF}")
        (folder / "config.gin").write_text("DataGenerator.episode_config = [16, 3, 2, 4]")
    return folder


@pytest.fixture(scope="module")
def album(original, tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("album"), list(original.classes)
    parts = {
        f"set{n}": ClassSet(original, names[6 * p : 6 * p + 6]) for p, n in enumerate([1, 2, 10, 9])
    }
    write_album(dict(list(parts.items())[:2]), dict(list(parts.items())[2:]), folder)
    return folder


def read_scores(folder):
    lines = (folder / "scores.txt").read_text().splitlines()
    return dict(line.split(": ") for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "platform", "keys"),
    [
        pytest.param(
            "2020", "codalab", ["set1_score", "conf_int", "Duration"], marks=pytest.mark.exhaustive
        ),
        ("2021", "codabench", ["score", "conf_int", "Duration"]),
        ("2022", "codabench", ["overall_score", "overall_accuracy", "overall_macro_f1_score"]),
    ],
)
def test_bundled_programs_score_a_random_submission_at_chance(
    protocol, platform, keys, records, album, tmp_path
):
    reference = album if protocol == "2022" else records / "meta_test"
    (tmp_path / "input" / "res").mkdir(parents=True)
    (tmp_path / "input" / "ref").symlink_to(reference)
    places = {
        "ingestion": {
            "input": album if protocol == "2022" else records / "meta_train",
            "output": tmp_path / "input" / "res",
            "submission_program": write_submission(tmp_path / "entry", protocol),
        },
        "scoring": {"input": tmp_path / "input", "output": tmp_path / "output"},
    }
    environment = environment_with(sysconfig.get_path("purelib"))
    for part, variables in places.items():
        options = "--protocol", protocol, "--platform", platform
        assert handful_here("bundle", part, *options, cwd=tmp_path).returncode == 0
        shutil.unpack_archive(tmp_path / f"{part}.zip", tmp_path / part)
        home = ROOT / part if protocol == "2020" else tmp_path / part
        if protocol == "2020":  # The folders of a clone carry the same commands.
            assert (home / "metadata").read_text() == (tmp_path / part / "metadata").read_text()
        metadata = home / ("metadata.yaml" if platform == "codabench" else "metadata")
        line = metadata.read_text().splitlines()[0].removeprefix("command: python3 ")
        variables |= {"program": home, "ingestion_program": home}
        words = [Template(word).substitute(variables) for word in shlex.split(line)]
        words += ["--episodes=40"] if protocol != "2022" else []  # 600 would take minutes.
        result = run([sys.executable, "-S", *words], cwd=tmp_path, env=environment)
        assert result.returncode == 0, result.stderr

    scores = read_scores(tmp_path / "output")
    assert list(scores)[:3] == keys
    assert float(scores[keys[0]]) == pytest.approx(0 if protocol == "2022" else 0.2, abs=0.02)
    assert float(scores.get("Duration") or scores["duration"]) > 0
    assert not list((tmp_path / "input" / "res").rglob("labels.json"))
    assert (tmp_path / "output" / "learning-curve-None.png").exists() == (protocol == "2021")
    assert "set10" not in (tmp_path / "output" / "detailed_results.html").read_text()


@pytest.mark.slow
def test_the_2022_command_line_carries_over_and_writes_that_editions_files(album, tmp_path):
    flags = [
        f"--input_data_dir={album}",
        f"--submission_dir={write_submission(tmp_path / 'entry', '2022')}",
        "--output_dir_ingestion=ingested",
        "--output_dir_scoring=scored",
        "--test_tasks_per_dataset=4",
        "--verbose=False",
        "--private_information",
    ]
    result = handful_here("run", *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    scores, ingested = read_scores(tmp_path / "scored"), tmp_path / "ingested"
    assert {"dataset_1", "dataset_2_macro_recall"} < scores.keys()
    assert any(key.endswith("_ways_normalized_accuracy") for key in scores)
    assert any(key.endswith("_shot_macro_precision") for key in scores)
    page = (tmp_path / "scored" / "detailed_results.html").read_text()
    assert page.index("set9") < page.index("set10")
    assert len(list(ingested.glob("task_*.predict"))) == 8
    assert (
        "Number of test datasets: 2\nTasks per dataset: 4"
        in (ingested / "metadata_ingestion").read_text()
    )
    assert (ingested / "logs" / "meta_validation.csv").read_text().split()[1] == "6,4,1.0,0.5"
    assert (ingested / "logs" / "experimental_settings.txt").exists()

    scoring = [sys.executable, ROOT / "scoring" / "scoring.py", flags[0], "--results_dir=ingested"]
    assert "must draw the same tasks" in run(scoring, cwd=tmp_path).stderr
    assert run([*scoring, flags[4], "--debug_mode=0"], cwd=tmp_path).returncode == 0
    brief = read_scores(tmp_path / "scoring_output")
    assert brief == {key: scores[key] for key in brief}
    assert "overall_accuracy" not in brief

    # The organisers' ingestion writes no run.json, and its total time includes reading the data.
    (ingested / "run.json").unlink()
    times = "Total execution time: 9.5\nMeta-train time: 4.1e-05\nMeta-test time: 7.25\n"
    metadata = f"{times}Number of test datasets: 2\nTasks per dataset: 4"
    (ingested / "metadata_ingestion").write_text(metadata)
    assert run([*scoring, flags[4]], cwd=tmp_path).returncode == 0
    assert read_scores(tmp_path / "scoring_output") == scores | {"duration": "9.5"}
    assert "used --test_tasks_per_dataset=4" in run(scoring, cwd=tmp_path).stderr
    assert "another seed than 5" in run([*scoring, flags[4], "--seed=5"], cwd=tmp_path).stderr
    (ingested / "metadata_ingestion").write_text(times)
    assert "no number for 'Number of test datasets'" in run(scoring, cwd=tmp_path).stderr

    shutil.rmtree(ingested)  # Without run.json it is not ours to replace.
    result = handful_here("run", *flags, "--max_time=1", cwd=tmp_path, env={"DAWDLE": "3600"})
    assert result.returncode == 1
    assert "overran its time limit on test task 1" in result.stderr
    assert not (tmp_path / "scored" / "scores.txt").exists()


@pytest.mark.exhaustive
@pytest.mark.slow
def test_2021_scores_each_meta_dataset_with_its_own_model(records, original, tmp_path):
    entry = write_submission(tmp_path / "entry", "2021")
    data = "--data", records, original.files.path
    options = "--protocol", 2021, *data, "--code_dir", entry, "--episodes", 3
    result = handful_here("run", *options, cwd=tmp_path, env=environment_with())
    assert result.returncode == 0, result.stderr
    out = tmp_path / "runs" / "latest"
    expected = {"score": ""} | {
        f"set{n}_score": read_scores(out / f"set{n}")["score"] for n in (1, 2)
    }
    assert read_scores(out) == expected
    assert np.loadtxt(out / "set1" / "predictions" / "task_3.predict").shape == (75, 5)


def test_2022_tasks_follow_the_documented_draw_order(album):
    protocol, random = PROTOCOLS["2022"], np.random.RandomState(93)
    datasets = read_datasets([album])
    tasks = MetaTestTasks.from_splits(
        split_datasets(datasets, protocol, 93), protocol, 3, 93
    ).tasks()
    for dataset in (datasets[2], datasets[3]):
        files = [np.array(names) for names in dataset.classes.values()]
        for _ in range(3):
            ways, shots = random.randint(2, 6 + 1), random.randint(1, 24 - 20 + 1)
            classes = random.permutation(np.arange(6))[:ways]
            rows = [random.choice(files[c], shots + 20, replace=False) for c in classes]
            task = next(tasks)
            assert (task.dataset, list(task.original_labels)) == (dataset.name, list(classes))
            for images, labels, places in (
                (task.support_images, task.support_labels, range(shots)),
                (task.query_images, task.query_labels, range(shots, shots + 20)),
            ):
                cycle = [(label, rows[label][place]) for place in places for label in range(ways)]
                expected = [cycle[n] for n in random.permutation(len(cycle))]
                assert list(labels) == [label for label, _ in expected]
                assert (
                    images == [protocol.resize(dataset.image(f), 128) for _, f in expected]
                ).all()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"validation_datasets": 10}, "validation_datasets must be a whole number from 0 to 9"),
        ({"train_config": {"query_images_per_class": 21}}, "from 1 to 20"),
        ({"valid_config": {"min_N": 5, "max_N": 4}}, "max_N must be"),
        ({"train_data_format": "batch", "batch_size": 0}, "batch_size must be"),
    ],
)
def test_a_bad_config_json_is_named(tmp_path, config, words):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SubmissionError, match=words):
        read_generator_settings(tmp_path)
