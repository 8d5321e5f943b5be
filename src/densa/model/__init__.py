"""The fitted model, its heads and metrics, its file and its ONNX graph."""
