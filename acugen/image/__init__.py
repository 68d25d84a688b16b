"""Container images: one `plan`, built by the `assembler` or written out as a `dockerfile`.

The modules here are shared by `base`, `packages` and `registry`. Of those, only `base` uses another, to pull.
"""
