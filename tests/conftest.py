import os

import pytest
from hypothesis import settings

from support import write_class_folders

# Nothing here may reach a model hub, in this process or in a worker.
os.environ["HF_HUB_OFFLINE"] = "1"
for name in ("HANDFUL_CONFIG", "HANDFUL_TIME_LIMIT", "HANDFUL_SEED"):
    os.environ.pop(name, None)

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """30 classes of 20 images, a folder each."""
    return write_class_folders(tmp_path_factory.mktemp("data") / "blocks", classes=30, images=20)
