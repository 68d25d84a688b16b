"""In place of Triton: its model repositories, and the Open Inference Protocol apart from any server."""
