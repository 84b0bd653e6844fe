"""A TensorFlow host's effect on the allocator."""

import platform

import pytest

from support import environment_with, python_command, run

pytestmark = pytest.mark.slow

CODE = """
import resource
import numpy as np, tensorflow as tf
from handful.hosts.metadl import MyLearner
from handful.model.storage import load_model
from pathlib import Path
from support import unseen_task

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(30):
        blocks = [b"x" * (1 << 20) for _ in range(20)]
        del blocks
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

signature = tf.TensorSpec([], tf.int32)
list(tf.data.Dataset.from_generator(lambda: iter([1]), output_signature=signature))
spoilt, (images, labels, *_) = faults(), unseen_task()
learner = MyLearner(load_model(Path(sys.argv[1]), ["tiny_learners:Tiny"]))
learner.fit(tf.data.Dataset.from_tensors((images / 127.5 - 1, labels)))
print(spoilt, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It is glibc's allocator.")
def test_freed_memory_is_reused_although_from_generator_has_run(model_folder):
    result = run(python_command(CODE, model_folder), env=environment_with())
    spoilt, mended = map(int, result.stdout.split())
    assert mended < spoilt / 5
