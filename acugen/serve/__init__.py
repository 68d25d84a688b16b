"""The server: a package for each protocol, and the supervision of its workers."""
