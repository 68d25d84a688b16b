"""The server's processes: a supervisor, and the workers that it keeps running."""
