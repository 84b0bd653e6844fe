"""Hides Keras, which takes a third of TensorFlow's start-up and which Handful never uses."""

raise ImportError("The tests hide Keras.")
