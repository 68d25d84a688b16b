"""Child processes that run our own code."""

import sys

_BOOTSTRAP = """\
import sys
sys.path[:] = {path!r}
from acugen.common.processes import die_with_parent
die_with_parent()
from {module} import main
main()
"""


def command(module: str, *arguments: str) -> list[str]:
    """Runs the module's `main`, found as this process would find it. On Linux it cannot outlive this process."""
    return [sys.executable, "-c", _BOOTSTRAP.format(path=sys.path, module=module), *arguments]
