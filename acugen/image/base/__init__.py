"""The base of an image: finding or making it, and reading what it holds."""
