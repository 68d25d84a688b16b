"""Talking to one repository of a registry: finding it, logging in, and trying again.

oras reads names and answers challenges. Its own client would retry an absent registry for two minutes.
"""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cached_property
from http import HTTPStatus
from typing import IO, Any, TypeVar
from urllib.parse import urljoin, urlsplit

import oras.auth
import oras.auth.utils
import oras.container
import requests
import requests.adapters

from acugen.image.registry.credentials import Login, stored_login

# All that can go wrong between us and a registry.
FAILURES = (requests.RequestException, TimeoutError, LookupError, ValueError)

_DOCKER_HUB = "registry-1.docker.io"
_DOCKER_HUB_ALIASES = ("docker.io", "index.docker.io", _DOCKER_HUB)
_DOCKER_HUB_LOGIN = "https://index.docker.io/v1/"
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?")
_FIRST_ANSWER_SECONDS = 10
_SILENCE_SECONDS = 60
_PAUSE_SECONDS = (0.5, 1, 2, 4, 8)
_LONGEST_PAUSE_SECONDS = 60
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_BROKEN_CONNECTION = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)

_Result = TypeVar("_Result")


class RegistryClient(contextlib.ExitStack):
    def __init__(self, reference: str, login: Login | None = None) -> None:
        """Without a `login`, it takes the one that Docker has stored."""
        super().__init__()
        self._given_login = login
        # Only a dot or a port tells oras that a name starts with a registry.
        name = oras.container.Container(re.sub(r"^localhost/", "127.0.0.1/", reference), registry=_DOCKER_HUB)
        host = self._server = "localhost" if reference.startswith("localhost/") else name.registry
        if host in _DOCKER_HUB_ALIASES:
            host, self._server, name.namespace = _DOCKER_HUB, _DOCKER_HUB_LOGIN, name.namespace or "library"
        self.version: str = name.digest or name.tag
        self._authorization: dict[str, str] = {}
        self._session = self.enter_context(requests.Session())
        self._session.auth = lambda request: request  # Or an entry in .netrc would replace our header.
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, _TimeoutAdapter())
        self._url = f"{_reach(host, self._session)}{name.api_prefix}/"
        self._session.hooks["response"].append(_raise_if_passing)

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: IO[bytes] | None = None
    ) -> requests.Response:
        """Raises unless it succeeds. `path` is relative to the repository, or an address that the registry gave."""
        url = urljoin(self._url, path)
        is_registry = _origin(url) == _origin(self._url)  # No other host is given our login.

        def send() -> requests.Response:
            if body:
                body.seek(0)
            sent = {**(headers or {}), **(self._authorization if is_registry else {})}
            return self._session.request(method, url, headers=sent, data=body, stream=method == "GET")

        response = send()
        if response.status_code == HTTPStatus.UNAUTHORIZED and is_registry:
            with response:
                self._authorization = self._answer_challenge(response)
            response = send()
        response.raise_for_status()
        return response

    @cached_property
    def _login(self) -> Login | None:
        return self._given_login or stored_login(self._server)

    def _answer_challenge(self, refusal: requests.Response) -> dict[str, str]:
        challenge, login = refusal.headers.get("WWW-Authenticate", ""), self._login
        wants_token = challenge.lower().startswith("bearer")
        if wants_token and login and login.is_identity_token:
            return self._exchange(login.secret, challenge)
        if not (wants_token or login):
            return {}
        backend = oras.auth.get_auth_backend("token" if wants_token else "basic", self._session)
        if login:
            backend.set_basic_auth(login.user, login.secret)
        return dict(backend.authenticate_request(refusal, {})[0])

    def _exchange(self, identity_token: str, challenge: str) -> dict[str, str]:
        wanted = oras.auth.utils.parse_auth_header(challenge)
        grant = {"grant_type": "refresh_token", "refresh_token": identity_token, "client_id": "acugen"}
        answer = self._session.post(wanted.realm, data={**grant, "service": wanted.service, "scope": wanted.scope})
        answer.raise_for_status()
        return {"Authorization": f"Bearer {answer.json()['access_token']}"}


def retrying(transfer: Callable[[], _Result]) -> _Result:
    """Starts a transfer again after a failure that may pass. One request is too little: a download can break off."""
    for pause in _PAUSE_SECONDS:
        try:
            return transfer()
        except _Busy as busy:
            time.sleep(min(max(pause, busy.retry_after), _LONGEST_PAUSE_SECONDS))
        except _BROKEN_CONNECTION:
            time.sleep(pause)
    return transfer()


def cause(error: Exception) -> str:
    """One of `FAILURES`, in words."""
    match error:
        case requests.HTTPError(response=response) if response is not None:
            return f"the registry answered {response.status_code} {response.reason}{_explanation(response)}"
        case requests.exceptions.SSLError():
            return "the registry's certificate is not trusted (REQUESTS_CA_BUNDLE names the authorities)"
        case requests.RequestException() | TimeoutError():
            return "the registry is out of reach"
        case _:
            return "the answer is not a registry's"


class _Busy(requests.HTTPError):
    @property
    def retry_after(self) -> int:
        seconds = self.response.headers.get("Retry-After", "") if self.response is not None else ""
        return int(seconds) if seconds.isdecimal() else 0


class _TimeoutAdapter(requests.adapters.HTTPAdapter):
    """Puts a time limit on every request, those that oras makes too."""

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        return super().send(request, *args, **{**kwargs, "timeout": _SILENCE_SECONDS})


def _explanation(response: requests.Response) -> str:
    try:
        return f" ({response.json()['errors'][0]['message']})"
    except (*FAILURES, TypeError):
        return ""


def _raise_if_passing(response: requests.Response, **_: object) -> None:
    """A hook, so as to see the answers of a token service too, which oras would take for a wrong password."""
    if response.status_code in _PASSING_STATUSES:
        raise _Busy(response=response)


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443")


def _reach(host: str, session: requests.Session) -> str:
    """The address at which a registry answers. Like Docker, we allow plain HTTP only on this machine."""
    outcome: Future[str] = Future()

    def connect() -> None:
        for scheme in ("https", "http") if _LOOPBACK.fullmatch(host) else ("https",):
            try:
                session.get(address := f"{scheme}://{host}/v2/")
                return outcome.set_result(address)
            except (OSError, ValueError) as error:
                failure = error
        return outcome.set_exception(failure)

    # In a thread that can be abandoned: a socket's time limit spares name look-ups, and starts anew for each address.
    threading.Thread(target=connect, daemon=True).start()
    return outcome.result(_FIRST_ANSWER_SECONDS)
