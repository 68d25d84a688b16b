"""Lambda's limits, and what a user chooses within them, checked before any slow work."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from acugen.deploy.options import require
from acugen.errors import BuildError, UsageError

MIB = 2**20
UNZIPPED = 250 * MIB
IMAGE = 10_240 * MIB
_MEMORY = range(128, 10_240 + 1)  # in MiB
_STORAGE = range(512, 10_240 + 1)  # in MiB
_LONGEST_SECONDS = 900
_MOST_CALLS = 2**31 - 1

_ONE_CORE = 1769  # Lambda gives processor time in proportion to memory, and a whole core at this much
_COPIES_WHILE_LOADING = 3  # the file, the graph read from it, and the weights as the kernels want them
_CALL_SECONDS = 30  # API Gateway gives up after 29, and so answers 504 before Lambda can cause a 502
_LOADED_A_SECOND = 20  # in MiB, counting a download
_USE_A_SERVER = "Make the model smaller, or run it as a server: see `acugen push`."

_BUCKET = r"(?![a-z0-9.-]*\.\.)[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
# Nothing that a policy or a template would read as a wildcard or a variable.
_FOLDERS = r"(?!.{256})(/(?!\.\.?(/|$))[A-Za-z0-9_.=+@,-]+)*/?"


@dataclass(frozen=True)
class UsagePlan:
    """How often the API key may call."""

    rate: float
    burst: int
    quota: str

    def __post_init__(self) -> None:
        if not 0.001 <= self.rate <= _MOST_CALLS:
            raise UsageError(f"--rate cannot be {self.rate:g}", "Give the calls a second, such as 10 or 0.5.")
        if not 1 <= self.burst <= _MOST_CALLS:
            raise UsageError(f"--burst cannot be {self.burst}", "Give the calls at once, 1 or more.")
        wanted = "the calls in a day, week or month, such as 10000/day"
        require("--quota", self.quota, "(?ai)[1-9][0-9]{0,8}(/(day|week|month))?", wanted)

    @property
    def quota_calls(self) -> int:
        return int(self.quota.partition("/")[0])

    @property
    def quota_period(self) -> str:
        return self.quota.partition("/")[2].upper() or "DAY"


@dataclass(frozen=True)
class Destination:
    """Where `--apply` deploys. Each is None for its default."""

    region: str | None
    stack: str | None
    bucket: str | None

    def __post_init__(self) -> None:
        require("--region", self.region, r"[a-z]{2,}(-[a-z]+)+-[0-9]+", "a region such as eu-west-1")
        require("--stack", self.stack, "[A-Za-z][A-Za-z0-9-]{0,127}", "a letter, then letters, digits and hyphens")
        require("--bucket", self.bucket, _BUCKET, "a bucket's name: 3 to 63 of a-z, 0-9, and inner hyphens or dots")


@dataclass(frozen=True)
class LambdaOptions:
    is_image: bool
    base: str | None  # None for the lock's, or else the default
    weights: str | None  # None for inside the package
    memory: int | None  # in MiB; None for what suits the model
    usage_plan: UsagePlan
    destination: Destination

    def __post_init__(self) -> None:
        if self.base is not None and not self.is_image:
            raise UsageError("--base is the base of an image", "Give --image too, or leave it out.")
        if self.destination.bucket is not None and self.is_image:
            raise UsageError(
                "--bucket is for a zip, and an image goes to ECR", "Give only one of --bucket and --image."
            )
        wanted = "a folder such as s3://my-bucket/models, named in letters, digits and _.=+@,-"
        require("--weights", self.weights, f"s3://{_BUCKET}{_FOLDERS}", wanted)
        if self.memory is not None and self.memory not in _MEMORY:
            raise UsageError(f"--memory cannot be {self.memory}", f"Give from {_MEMORY[0]} to {_MEMORY[-1]} (MiB).")


@dataclass(frozen=True)
class Sizing:
    memory: int  # in MiB
    storage: int  # in MiB
    seconds: int

    @classmethod
    def for_model(cls, size: int, *, is_fetched: bool, memory: int | None) -> Self:
        """`size` is that of all the model's files. With weights that are fetched, they all lie in the storage."""
        model = math.ceil(size / MIB)
        storage = _STORAGE[0] + model if is_fetched else _STORAGE[0]
        if storage not in _STORAGE:
            most = mebibytes((_STORAGE[-1] - _STORAGE[0]) * MIB)
            raise BuildError(f"the model has {mebibytes(size)}, and a function can store {most}", _USE_A_SERVER)
        memory = memory or min(_ONE_CORE + _COPIES_WHILE_LOADING * model, _MEMORY[-1])
        return cls(memory, storage, min(_CALL_SECONDS + model // _LOADED_A_SECOND, _LONGEST_SECONDS))

    def may_lack_memory(self, size: int) -> bool:
        return self.memory * MIB < _COPIES_WHILE_LOADING * size


def check_zip(sizes: Mapping[str, int], movable: int) -> None:
    """`sizes` are by name in the zip. `movable` is how much of them --weights would take out."""
    if (total := sum(sizes.values())) <= UNZIPPED:
        return
    parts: Counter[str] = Counter()
    for name, size in sizes.items():
        parts[name if name.startswith("model/") else name.partition("/")[0]] += size
    largest = ", ".join(f"{name} ({mebibytes(size)})" for name, size in parts.most_common(3) if size >= MIB)
    as_image = f"--image, which holds {mebibytes(IMAGE)}"
    raise BuildError(
        f"the zip would unpack to at least {mebibytes(total)}, and Lambda takes {mebibytes(UNZIPPED)}; "
        f"its largest parts: {largest}",
        f"Give --weights s3://BUCKET/FOLDER, or {as_image}." if total - movable <= UNZIPPED else f"Give {as_image}.",
    )


def check_image(size: int, movable: int) -> None:
    if size > IMAGE:
        raise BuildError(
            f"the image would unpack to at least {mebibytes(size)}, and Lambda takes {mebibytes(IMAGE)}",
            "Give --weights s3://BUCKET/FOLDER." if size - movable <= IMAGE else _USE_A_SERVER,
        )


def mebibytes(size: int) -> str:
    return f"{math.ceil(size / MIB):,} MiB"
