"""Serving a model repository, and Triton's command line."""
