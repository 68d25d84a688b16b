"""From a model's requirements to the exact packages of its image."""

from collections.abc import Sequence

from packaging.requirements import Requirement

from acugen.common.progress import Progress
from acugen.image.cache import Cache
from acugen.image.plan import Plan
from acugen.image.substitutes import substitutions, versions_in
from acugen.image.versions import Resolution, requirements_digest
from acugen.image.wheels import Wheels


def resolve(plan: Plan, wheels: Wheels, cache: Cache, progress: Progress) -> Resolution:
    """The lock's resolution while it fits; else a new one, which moves as few of the lock's versions as it can."""
    locked = plan.locked.python
    if locked.answers(plan.requirements) and locked.target == wheels.target:
        return locked

    def ask_indexes() -> dict[str, list[str]]:
        with progress.step(f"Choosing versions for {wheels.target}"), cache.scratch() as scratch:
            lines = wheels.resolve(plan.requirements, locked.packages, scratch, fresh=plan.upgrade)
        # An address may hold a password, so those that the model declares stay out of the lock.
        return {"lines": _without(lines, [Requirement(line).name for line in declared_by_address(plan)])}

    inputs = ["resolution", plan.requirements, locked.packages, wheels.settings]
    packages = cache.record(inputs, ask_indexes, fresh=plan.upgrade)["lines"]
    found, preferred = (versions_in("\n".join(lines)) for lines in (packages, locked.packages))
    own_builds = {Requirement(line).name for line in declared_by_address(plan)}
    for change in substitutions(found, plan.variant.runtime, preferred):
        packages = _without(packages, [change.name, *change.displaced])
        if change.name not in own_builds:
            progress.warn(str(change))
            packages.append(f"{change.name}=={change.version}")
    return Resolution(requirements_digest(plan.requirements), wheels.target, sorted(packages))


def declared_by_address(plan: Plan) -> list[str]:
    return [line for line in plan.requirements if Requirement(line).url]


def _without(lines: Sequence[str], names: Sequence[str]) -> list[str]:
    return [line for line in lines if Requirement(line).name not in names]
