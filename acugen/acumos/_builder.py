"""The process in which an Acumos session builds its script, clear of all that the script has imported and set."""

import sys
from pathlib import Path

from acugen import build
from acugen.common.processes import unwind_on_sigterm
from acugen.common.progress import Progress
from acugen.hub.connection import HubConnection
from acugen.hub.upload import push_to_hub
from acugen.wire.errors import Error


def main() -> None:
    """Takes the script, then `generate FOLDER`, `push` or `push HUB`."""
    script, options, progress = Path(sys.argv[1]), build.BuildOptions(), Progress()
    unwind_on_sigterm()
    try:
        match sys.argv[2:]:
            case ["generate", out]:
                build.generate(script, build.BuildOptions(out=Path(out), allow_breaking=True), progress)
            case ["push"]:
                build.push(script, options, progress)
            case ["push", url]:
                push_to_hub(HubConnection(url, token=None), script, options, progress)
    except Error as error:
        sys.exit(f"error: {error}")
