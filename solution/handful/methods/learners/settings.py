"""The built-in learners' settings, in a module of their own so that checking needs no torch."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from handful.core.choices import Pooling, Precision
from handful.core.settings import Settings

_Sides = Annotated[
    list[Annotated[int, Field(ge=16, le=1024)]],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    Field(min_length=1),
]
Resolutions = _Sides | Literal["native"]
_StageCount = Annotated[int, Field(ge=0)] | Literal["all"]
_Stages = Annotated[list[Annotated[int, Field(le=-1)]], Field(min_length=1)]


class NetworkSettings(Settings):
    """The settings that all built-in learners have. docs/hyperparameters.md explains each."""

    encoder: str = Field(min_length=1)
    fallback_encoders: list[Annotated[str, Field(min_length=1)]] = []
    resolution: Resolutions = [128]
    training_resolution: int | None = Field(default=None, ge=16)
    layers: _Stages | Literal["quarters"] = [-1]
    pooling: Pooling = "mean"
    merge_blanks: bool = False
    trainable_stages: _StageCount = 2
    learning_rate: float = Field(default=1e-4, gt=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: float = Field(default=0.01, ge=0)
    clip_norm: float = Field(default=1.0, gt=0)
    batch_size: int = Field(default=32, ge=4)
    batches_an_episode: int = Field(default=2, ge=1)
    warmup_episodes: int = Field(default=30, ge=0)
    metric_images: int = Field(default=2000, ge=1)
    augment: float = Field(default=1.0, ge=0, le=3)
    crop_padding: float = Field(default=0.0, ge=0, le=0.5)
    flip: bool = False
    turn: bool | Literal["auto"] = False
    precision: Precision = "auto"


class ClassifierSettings(NetworkSettings):
    """The settings of a `pretrained` learner."""

    classifier: Literal["cosine", "linear", "mlp"] = "cosine"
    classifier_learning_rate: float = Field(default=2e-3, gt=0)
    rotation_loss: float = Field(default=0.0, ge=0)
    all_rotations: bool = False


class StudentSettings(ClassifierSettings):
    """The settings of a `student` learner."""

    asking: float = Field(default=0.4, gt=0, lt=1)
    imitation: float = Field(default=2.0, ge=0)
    warmup_episodes: int = Field(default=0, ge=0)


class ConvNetSettings(ClassifierSettings):
    """The settings of a `convnet` learner."""

    encoder: Literal["convnet"] = "convnet"
    resolution: Resolutions = [32]
    trainable_stages: _StageCount = 4
    learning_rate: float = Field(default=3e-3, gt=0)
    batches_an_episode: int = Field(default=4, ge=1)


class PrototypicalSettings(NetworkSettings):
    """The settings of a `prototypical` learner."""

    encoder: str = Field(default="convnet", min_length=1)
    resolution: Resolutions = [32]
    trainable_stages: Annotated[int, Field(ge=1)] | Literal["all"] = 4
    learning_rate: float = Field(default=3e-3, gt=0)
    batch_size: int = Field(default=64, ge=8)
    images_a_class: int = Field(default=4, ge=2)
