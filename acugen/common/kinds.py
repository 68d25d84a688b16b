"""Telling what a file is: weights, their companion, a stand-in for them, or a secret."""

import re
from pathlib import Path, PurePosixPath

_WEIGHTS_SUFFIXES = {
    *(".onnx", ".ort", ".pt", ".pth", ".pt2", ".ckpt", ".safetensors", ".bin", ".gguf", ".engine", ".plan"),
    *(".h5", ".hdf5", ".keras", ".pb", ".tflite", ".caffemodel", ".weights", ".model", ".cbm", ".ubj"),
    *(".pkl", ".pickle", ".joblib", ".skops", ".npy", ".npz", ".faiss"),
}
# Labels, vocabularies and settings. Tables and pictures are left out: they may well be training data.
_COMPANION_SUFFIXES = {".json", ".txt", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".vocab", ".names", ".labels"}
_MODEL_FOLDER_MARKERS = {"config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt"}
_SECRET_NAME = re.compile(
    r"""
      \.env(rc|\..+)? | .+\.env | [._]netrc | \.(pypirc|npmrc|pgpass|git-credentials) | id_(rsa|dsa|ecdsa|ed25519)
    | .+\.(key|p12|pfx|jks|keystore|kdbx) | kaggle\.json
    | (.*[-_.])?(secrets?|credentials?|passwords?|api[-_]?keys?|service[-_]?account) (\.(json|txt|ya?ml|toml|ini|cfg))?
    | (\.|(hf|api|auth|access)[-_])?token (\.(json|txt))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker"}
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\s+oid ")


def is_weights(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _WEIGHTS_SUFFIXES


def is_companion(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _COMPANION_SUFFIXES


def is_model_folder(path: Path) -> bool:
    """Whether a folder is of the kind that `from_pretrained` takes."""
    return any(is_weights(entry.name) or entry.name in _MODEL_FOLDER_MARKERS for entry in path.iterdir())


def is_lfs_pointer(path: Path) -> bool:
    return bool(_LFS_POINTER.match(_head(path)))


def is_secret(name: str, path: Path) -> bool:
    *folders, file_name = name.split("/")
    if _SECRET_NAME.fullmatch(file_name) or _SECRET_FOLDERS.intersection(folders):
        return True
    return not name.endswith(".py") and bool(_PRIVATE_KEY.search(_head(path)))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8192)
