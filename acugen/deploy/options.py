"""What every platform shares: the refusal of an option's value, and the names of a model's resources."""

import hashlib
import re
import unicodedata

from acugen.errors import UsageError

_LONGEST_NAME = 58  # of the 63 characters in a Kubernetes Service's name, "-grpc" takes five


def require(option: str, value: str | None, pattern: str, wanted: str) -> None:
    if value is not None and not re.fullmatch(pattern, value):
        raise UsageError(f"{option} cannot be {value!r}", f"Give {wanted}.")


def resource_name(model_name: str) -> str:
    """A name that every kind of resource accepts. Changing this rule would orphan users' deployments."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", model_name) if not unicodedata.combining(each))
    name = "-".join(re.findall("[a-z0-9]+", plain.lower()))
    if not name[:1].isalpha() or name == "kubernetes":  # the cluster has a Service of that name
        name = f"model-{name}"
    if len(name) > _LONGEST_NAME or not plain.isascii() or name == "model-":
        # What is dropped may be all that tells two models apart.
        digest = hashlib.sha256(model_name.encode(errors="backslashreplace")).hexdigest()[:8]
        name = f"{name[: _LONGEST_NAME - len(digest) - 1].rstrip('-')}-{digest}"
    return name
