"""The hub's HTTP side: its API, its pages, and the proxy to each version."""
