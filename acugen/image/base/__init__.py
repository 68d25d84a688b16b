"""The base of an image: found in an engine, an archive or a registry, or made with apt."""
