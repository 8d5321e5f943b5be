"""A model as one ONNX graph. Importing any module here needs the `onnx` extra."""
