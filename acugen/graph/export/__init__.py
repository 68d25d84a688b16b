"""`acugen export`: from a PyTorch or Hugging Face model to an ONNX graph that gives the same answers."""
