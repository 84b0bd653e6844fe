"""Small networks with random weights, saved as their libraries save them."""

import itertools
import json

import timm
import transformers

from handful.core.arrays import pack_tensors
from handful.methods.heads.readout import Readout
from handful.model.member import Member
from support import episode_stream

SMALL = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
PATCHES = {"image_size": 32, "patch_size": 8}
TRANSFORMERS = {
    "dinov2": SMALL | PATCHES,
    "vit": SMALL | PATCHES | {"intermediate_size": 32},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16, 24], "depths": [1, 1, 1]},
    "clip": {"vision_config": SMALL | PATCHES, "text_config": SMALL},
}
TIMM = ["test_resnet.r160_in1k", "test_vit.r160_in1k", "test_efficientnet.r160_in1k"]
QUICK = {"resolution": 32, "warmup_episodes": 0, "batch_size": 8, "batches_an_episode": 1}


def save_encoder(name, folder):
    if name in TIMM:
        model = timm.create_model(name)
        timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    else:
        config = transformers.AutoConfig.for_model(name, **TRANSFORMERS[name])
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def train(learner, episodes, **looks):
    stream = itertools.islice(episode_stream(range(40), **looks)(), episodes)
    return [learner.train(episode, n / episodes) for n, episode in enumerate(stream)]


def saved(kind, settings, learner):
    blueprint = json.loads(json.dumps(learner.blueprint()))
    return Member(kind, settings, blueprint, pack_tensors(learner.state()), Readout(None, {}, {}))
