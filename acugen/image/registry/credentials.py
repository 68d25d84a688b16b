"""The logins that Docker has stored.

Read here, because oras mixes the files of DOCKER_CONFIG and of the home folder in no fixed order, prefers a stale
password to a helper's, and knows no identity tokens.
"""

import base64
import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from acugen.errors import BuildError
from acugen.image import oci, programs

_TOKEN_USER = "<token>"
_HELPER_HAS_NONE = "credentials not found"


@dataclass(frozen=True)
class Login:
    user: str
    secret: str = field(repr=False)

    @property
    def is_identity_token(self) -> bool:
        """Whether the secret is an OAuth refresh token, and not a password."""
        return self.user == _TOKEN_USER


def stored_login(server: str) -> Login | None:
    """Looks where Docker does: in the server's own helper, else the general one, else the file."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    try:
        config = json.loads(path.read_bytes())
        helper = config.get("credHelpers", {}).get(server) or config.get("credsStore")
        return _from_helper(f"docker-credential-{helper}", server) if helper else _from_file(config, server)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, AttributeError) as error:
        problem = f"Docker's login for {server} cannot be read ({type(error).__name__})"
        raise BuildError(problem, "Mend that file, or run `docker login` again.", str(path)) from None


def _from_helper(helper: str, server: str) -> Login | None:
    remedy = "Mend the helper, or take it out of Docker's config.json."
    if not (program := shutil.which(helper)):
        raise BuildError(f"the credential helper {helper} is not on the PATH", remedy)
    answer = programs.attempt([program, "get"], stdin=server)
    if answer.returncode == 0:
        stored = json.loads(answer.stdout)
        return Login(stored["Username"], stored["Secret"]) if stored["Secret"] else None
    if _HELPER_HAS_NONE in answer.stdout:
        return None
    raise BuildError(f"{helper} failed\n{programs.quoted(answer.stdout + answer.stderr)}", remedy)


def _from_file(config: oci.Json, server: str) -> Login | None:
    entries = {_host(address): entry for address, entry in config.get("auths", {}).items()}
    entry = entries.get(_host(server), {})
    if token := entry.get("identitytoken"):
        return Login(_TOKEN_USER, token)
    user, _, password = base64.b64decode(entry.get("auth", "")).decode().partition(":")
    return Login(user, password) if user else None


def _host(address: str) -> str:
    return address.rpartition("://")[2].partition("/")[0]
