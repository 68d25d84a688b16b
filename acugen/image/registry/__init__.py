"""Pulling images from registries, and pushing them there."""
