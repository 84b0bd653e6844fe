"""Classes known by name, through a small image-text encoder with random weights."""

import json

import numpy as np
import pytest
import torch

import handful
from handful.core.arrays import softmax
from handful.model.class_names import ClassNames, FittedNames
from support import class_images, handful_here, write_class_folders

NAMES = ["cat", "dog", "snowy owl"]
IMAGES = np.concatenate([class_images(c, 4, side=224) for c in range(3)])


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    import tokenizers
    import transformers

    words = ["<pad>", "a", "an", "photo", "image", "of", ".", *" ".join(NAMES).split()]
    reader = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "<pad>")
    )
    reader.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    text = sizes | {
        "vocab_size": len(words),
        "max_position_embeddings": 8,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    vision = sizes | {"image_size": 224, "patch_size": 56}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.SiglipModel(
            transformers.SiglipConfig(text_config=text, vision_config=vision)
        )
    network.logit_scale.data.fill_(4.0)
    network.save_pretrained(folder := tmp_path_factory.mktemp("siglip"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=reader, pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    inputs = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(inputs))
    return folder, network.eval(), tokenizer


@pytest.fixture
def model(siglip, encoder_folder, monkeypatch):
    monkeypatch.setenv("HANDFUL_NAMES_ENCODER", str(siglip[0]))
    return handful.load(encoder=encoder_folder)


def test_names_alone_answer_as_the_encoders_own_library_does(model, siglip, monkeypatch):
    monkeypatch.setattr("handful.methods.encoders.image_text._TEMPLATES", ["a photo of a {}."])
    _, network, tokenizer = siglip
    ids = tokenizer([f"a photo of a {n}." for n in NAMES], padding="max_length", max_length=8)
    pixels = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 127.5 - 1
    logits = network(torch.tensor(ids["input_ids"]), pixels).logits_per_image.detach().numpy()
    found = model.fit(classes=["cat", "dog", "Snowy_owl"]).predict_proba(IMAGES)[:, [1, 2, 0]]
    assert softmax(logits / 2).std() > 0.05
    np.testing.assert_allclose(found, softmax(logits / 2), atol=1e-3)


def test_names_are_saved_and_take_examples_and_edits(model, tmp_path, monkeypatch):
    model.fit(classes=NAMES).save(tmp_path)
    expected = model.fit(classes=NAMES).predict_proba(IMAGES)
    monkeypatch.setenv("HANDFUL_NAMES_ENCODER", "gone")
    predictor = handful.load_predictor(tmp_path)
    np.testing.assert_allclose(predictor.predict_proba(IMAGES), expected, atol=1e-5)
    assert np.isnan(predictor.estimate().accuracy)
    for call in (
        lambda: predictor.review(IMAGES, accept=0.9),
        lambda: predictor.review(IMAGES).counts,
    ):
        with pytest.raises(handful.HandfulError, match="Label some examples"):
            call()
    predictor.add(IMAGES[:1], ["cat"]).add(IMAGES[4:6], ["fox", "fox"]).rename("snowy owl", "owl")
    assert predictor.remove(classes=["dog"]).classes_.tolist() == ["cat", "fox", "owl"]
    np.testing.assert_allclose(predictor.predict_proba(IMAGES).sum(axis=1), 1)
    assert len(predictor.suggest(IMAGES, 3)) == 3
    with pytest.raises(handful.HandfulError, match="cannot be exported"):
        predictor.export(tmp_path / "named.onnx")


def test_commands_take_names_which_may_respell_the_classes(model, encoder_folder, tmp_path):
    pile, encoder = write_class_folders(tmp_path / "pile", 2, 4), ("--encoder", encoder_folder)
    flags = "--classes", "Class 0", "owl", "--support", pile, "--top", 9, "--json"
    first = json.loads(handful_here("predict", pile, *encoder, *flags).stdout)["images"][0]
    assert {one["label"] for one in first["top"]} == {"class0", "class1", "owl"}
    outputs = "--into", tmp_path / "sorted", "--report", tmp_path / "page.html"
    assert handful_here("predict", pile, *encoder, "--classes", *NAMES, *outputs).returncode == 0
    rows = handful_here("suggest", pile, *encoder, "--classes", *NAMES, "--count", 2).stdout
    assert [row.split(",")[2] in NAMES for row in rows.splitlines()[1:]] == [True, True]
    alone = handful_here("predict", pile, *encoder, "--classes", "cat")
    assert (alone.returncode, "two classes or more" in alone.stderr) == (2, True)


@pytest.mark.parametrize("meaning", [0, 1])
def test_names_count_only_if_they_get_the_examples_right(meaning):
    used = []
    for seed in range(40):
        random, labels = np.random.default_rng(seed), np.arange(10)
        features = meaning * 2 * np.eye(10) + random.normal(size=(10, 10))
        names = FittedNames(ClassNames(range(10), 3 * np.eye(10)), range(10), features, labels)
        before = softmax(random.normal(size=(10, 10)))
        used.append(not np.allclose(names.probabilities(features, before), before))
    assert np.mean(used) > 0.9 if meaning else np.mean(used) <= 0.1
