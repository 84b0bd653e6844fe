"""Hyperparameter files."""

import json

import numpy as np
import pytest

from handful.core.errors import HandfulError
from handful.model.config.hyperparameters import read_config
from support import tiny, write_config

NET = {"name": "net", "kind": "convnet"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"time_limt": 5}, "unknown key time_limt. Did you mean 'time_limit'?"),
        ({"time_limit": "5"}, "time_limit: should be a valid number"),
        ({"time_limit": -1}, "time_limit: should be greater than 0"),
        ({"version": 2}, "version: should be 1"),
        ({"learners": []}, "learners: List should have at least 1"),
        ({"learners": ["convnet"]}, "learners[0] must be an object"),
        ({"learners": [{"name": "x"}]}, "learners[0].kind is missing"),
        ({"learners": [NET, NET]}, "learners[1].name: 'net' is taken"),
        ({"learners": [NET | {"kind": "convnt"}]}, "Did you mean 'convnet'?"),
        ({"learners": [NET | {"kind": "absent:Class"}]}, "cannot import absent:Class"),
        ({"learners": [NET | {"kind": "json:JSONDecoder"}]}, "not a subclass of handful.Learner"),
        ({"learners": [NET | {"kind": "pretrained"}]}, "learners[0].settings.encoder is missing"),
        ({"learners": [NET | {"settings": {"learningrate": 1}}]}, "Did you mean 'learning_rate'?"),
        ({"learners": [NET | {"settings": {"batch_size": True}}]}, "settings.batch_size: should"),
        ({"learners": [NET | {"standby": True}]}, "at least one must not be on standby"),
        ({"learners": [tiny("own", chanels=[0])]}, "Did you mean 'channels'?"),
        ({"learners": [NET | {"metric": {"shrinkage": {"min": 2, "max": 1}}}]}, "min is above"),
        ({"learners": [NET | {"metric": {"shrinkage": {"min": 0, "max": 1}}}]}, "greater than 0"),
        ({"pin": "nett"}, "Did you mean 'net'?"),
        ({"stackers": ["gbn"]}, "Did you mean 'gbm'?"),
        ({"stackers": ["json:JSONDecoder"]}, "stackers: json:JSONDecoder is not a subclass"),
        ({"stackers": ["handful:Stacker"]}, "does not implement fit, log_odds"),
        ({"heads": {"joint": {"kind": "absent:Head"}}}, "heads.joint.kind: cannot import"),
        ({"learners": [NET | {"spare": 60}]}, "must not be on standby, or spare"),
        ({"heads": {"balance": {"kind": "ridge"}}}, "Did you mean 'balanced'?"),
        ({"heads": {"independent": {"kind": "soft_kmeans"}}}, "only serves joint and balanced"),
        ({"validation": {"patients": 1}}, "validation.patients. Did you mean 'patience'?"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(tmp_path, keys, words):
    path = write_config(tmp_path, **{"learners": [NET]} | keys)
    with pytest.raises(HandfulError) as caught:
        read_config(path)
    assert str(caught.value).startswith(str(path))
    assert words in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_comments_trailing_commas_and_encodings_are_tolerated(tmp_path, encoding):
    text = (
        '// mine\r\n{"learners": [{"name": "café", "kind": "convnet",},], /* s */ "time_limit": 9}'
    )
    (tmp_path / "plan").write_bytes(text.encode(encoding))
    config = read_config(tmp_path / "plan")
    assert (config.learners[0].name, config.time_limit) == ("café", 9)


@pytest.mark.parametrize(
    ("text", "words"),
    [("{\n'a': }", "line 2"), ("", "is empty"), ('{"pin": 1, "pin": 2}', "Duplicate key")],
)
def test_broken_json_is_named(tmp_path, text, words):
    (tmp_path / "plan").write_text(text)
    with pytest.raises(HandfulError, match=words):
        read_config(tmp_path / "plan")


def test_a_range_spans_its_ends_and_keeps_whole_numbers_whole(tmp_path):
    head = {
        "kind": "kernel_ridge",
        "rounds": {"min": 1, "max": 9},
        "sharpness": {"min": 1, "max": 4},
    }
    space = read_config(write_config(tmp_path, [NET], heads={"balanced": head})).heads["balanced"]
    found = [space.at(np.full(2, share)) for share in (0, 0.5, 1)]
    assert json.dumps([(h.rounds, h.sharpness) for h in found]) == "[[1, 1.0], [3, 2.0], [9, 4.0]]"


def test_an_escaped_emoji_is_one_character(tmp_path):
    (tmp_path / "plan").write_text(r'{"learners": [{"name": "\ud83d\ude00", "kind": "convnet"}]}')
    assert read_config(tmp_path / "plan").learners[0].name == "\U0001f600"


def test_a_whole_number_may_be_written_as_a_float(tmp_path):
    def read(number):
        settings = {"batch_size": number, "resolution": [number]}
        keys = {"max_steps": number, "validation": {"episodes": number}}
        return read_config(write_config(tmp_path, [NET | {"settings": settings}], **keys))

    assert repr((read(32.0).max_steps, read(32.0).validation.episodes)) == "(32, 32)"
    with pytest.raises(HandfulError, match="valid integer"):
        read(32.5)
