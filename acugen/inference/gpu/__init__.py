"""NVIDIA's GPUs: the driver, TensorRT, and the runner that replays CUDA graphs."""
