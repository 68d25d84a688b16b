"""What runs each kind of model: an ONNX graph, a TorchScript module, or a model file's functions."""
