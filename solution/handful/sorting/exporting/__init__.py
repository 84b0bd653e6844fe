"""A predictor as one ONNX file."""
