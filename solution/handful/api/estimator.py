"""The public `FewShotClassifier`."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from handful.core.errors import HandfulError
from handful.sorting.images.labels import check_classes, plain_label
from handful.sorting.predictor.loading import AnyPath
from .model import Model, load


class FewShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier whose `X` is a sequence of images.

    Its methods take images, and raise errors, as `Model.fit` and `Predictor.predict` do.

    Args:
        model: A `Model`, the path of one, or None for pretrained weights as they come.
        mode: The query mode, as for `Model.fit`.
        look: As for `Model.fit`, but "whole" by default, with which every image gets a class.
        encoder, allow: As for `load`.
    """

    def __init__(
        self,
        model: Model | AnyPath | None = None,
        *,
        mode: str = "independent",
        look: str = "whole",
        encoder: AnyPath | None = None,
        allow: Collection[str] = (),
    ) -> None:
        self.model, self.mode, self.encoder, self.allow = model, mode, encoder, allow
        self.look = look

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes `y` of the images `X`, and return this classifier."""
        check_classes(labels := list(map(plain_label, y)), labels)
        model = self.model
        if not isinstance(model, Model):
            model = load(model, encoder=self.encoder, allow=self.allow)
        self.predictor_ = model.fit(_images(X), labels, mode=self.mode, look=self.look)
        self.classes_ = self.predictor_.classes_
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each image's class."""
        check_is_fitted(self)
        return self.predictor_.predict(_images(X))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return probabilities [images, classes], in the order of `classes_`."""
        check_is_fitted(self)
        return self.predictor_.predict_proba(_images(X))


def _images(X: Any) -> Any:
    """The first axis always counts images here, whatever the others look like."""
    if not hasattr(X, "shape") or (not hasattr(X, "detach") and np.asarray(X).dtype.kind in "OUS"):
        return X
    if len(X.shape) < 3:
        raise HandfulError(f"X has shape {tuple(X.shape)}. Pass images, not rows of features.")
    return list(X)
