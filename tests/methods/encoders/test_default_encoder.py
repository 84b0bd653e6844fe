"""The real default encoder. It is the one test that downloads: 88 MB, once."""

import csv
import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from in_ci import skip_unless_in_ci
from support import handful, run

pytestmark = pytest.mark.slow

# Each corner's distance from the centre, at equal angles.
SHAPES = {"disc": [1] * 60, "triangle": [1] * 3, "square": [1] * 4, "star": [1, 0.4] * 5}
FETCH = """
from huggingface_hub import hf_hub_download
for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
    path = hf_hub_download("facebook/dinov2-small", name)
print(path)
"""


def drawing(shape, random):
    """Colours, place, size and angle are random, so that only the outline tells the class."""
    light, dark = tuple(random.integers(150, 256, 3)), tuple(random.integers(0, 106, 3))
    paper, ink = (light, dark) if random.random() < 0.5 else (dark, light)
    radii = random.uniform(50, 80) * np.array(SHAPES[shape])
    angles = 2 * np.pi * (random.random() + np.arange(len(radii)) / len(radii))
    corners = random.uniform(85, 139, (2, 1)) + radii * [np.cos(angles), np.sin(angles)]
    image = Image.new("RGB", (224, 224), paper)
    ImageDraw.Draw(image).polygon(corners.T.ravel().tolist(), ink)
    return image


def test_offline_with_only_dinov2_shapes_are_named_after_two_examples_each(tmp_path):
    random = np.random.default_rng(0)
    for part, count in (("support", 2), ("new", 6)):
        for shape in SHAPES:
            (tmp_path / part / shape).mkdir(parents=True)
            for number in range(count):
                drawing(shape, random).save(tmp_path / part / shape / f"{number}.png")
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    fetch = run([sys.executable, "-c", FETCH], env=online)
    if fetch.returncode:
        cause = fetch.stderr.splitlines()[-1]
        skip_unless_in_ci(f"facebook/dinov2-small cannot be fetched: {cause}")
    repository, cache = Path(fetch.stdout.strip()).parents[2], tmp_path / "cache"
    cache.mkdir()
    (cache / repository.name).symlink_to(repository)
    with socket.socket() as deaf:  # It never listens, so it refuses as a lost network does.
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        offline = online | hub | {"HF_HUB_CACHE": str(cache)}
        command = "predict", "--support", "support", "new"
        refused = handful(*command, env=offline, cwd=tmp_path)
        result = handful(*command, "--encoder", "facebook/dinov2-small", env=offline, cwd=tmp_path)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert "of timm/resnet50.a1_in1k (not cached, and the Hugging Face Hub does" in refused.stderr
    assert result.returncode == 0, result.stderr
    assert "Retrying" not in result.stderr
    _, *rows = csv.reader(result.stdout.splitlines())
    assert len(rows) == 24
    # With random weights it is about 6, which is chance.
    assert sum(Path(image).parent.name == label for image, label, *_ in rows) >= 21
