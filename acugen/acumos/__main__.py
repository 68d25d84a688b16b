"""`python -m acugen.acumos script.py`: runs an Acumos script unedited."""

import os
import runpy
import sys

from acugen.common.kinds import locate
from acugen.errors import Diagnostic
from acugen.runtime.scripts import alias_acumos


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print("usage: python -m acugen.acumos SCRIPT [ARGUMENT...]", file=sys.stderr)
        return 2
    try:
        script = locate(sys.argv[1])
        os.chdir(script.parent)
        sys.path.insert(0, str(script.parent))
        del sys.argv[0]
        alias_acumos()
        runpy.run_path(str(script), run_name="__main__")
    except Diagnostic as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
