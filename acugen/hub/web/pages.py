"""The pages: signing in, the catalogue, a model and a run. They have no scripts."""

import base64
import functools
import hashlib
import re
from pathlib import Path
from urllib.parse import parse_qsl

import jinja2
from flask import Blueprint, Response, g, redirect, request, url_for
from markupsafe import Markup
from werkzeug import Response as Redirect

from acugen.hub.state import HubState
from acugen.hub.store import SESSION_SECONDS
from acugen.hub.web.request import COOKIE, body_chunks, refuse_other_origins
from acugen.schema.listing import list_methods
from acugen.serve.artifacts import PROTO

_FOLDER = Path(__file__).with_name("templates")
_RUNS_SHOWN = 15
_LARGEST_FORM = 8192


def page_routes(hub: HubState) -> Blueprint:
    routes, catalogue, records, tokens = Blueprint("pages", __name__), hub.catalogue, hub.records, hub.tokens

    @routes.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> Response | Redirect:
        if request.method != "POST":
            return page("sign-in.html", is_refused=False)
        refuse_other_origins()
        form = dict(parse_qsl(b"".join(body_chunks(_LARGEST_FORM, "for signing in")).decode(errors="replace")))
        # People paste the whole line that the hub printed.
        if not (token := tokens.find(form.get("token", "").rpartition("=")[2])):
            return page("sign-in.html", 401, is_refused=True)
        destination = request.args.get("next", "")
        response = redirect(destination if re.fullmatch(r"/\w[!-\[\]-~]*", destination) else "/", 303)
        session = tokens.open_session(token)
        response.set_cookie(COOKIE, session, SESSION_SECONDS, secure=request.is_secure, httponly=True, samesite="Lax")
        return response

    @routes.post("/sign-out")
    def sign_out() -> Redirect:
        tokens.close_session(request.cookies.get(COOKIE, ""))
        response = redirect(url_for("pages.sign_in"), 303)
        response.delete_cookie(COOKIE)
        return response

    @routes.get("/")
    def models() -> Response:
        words = request.args.get("q", "").strip()
        runs = [] if words else records.recent(None, _RUNS_SHOWN)
        return page("catalogue.html", words=words, models=catalogue.search(words), runs=runs, fleet=hub.fleet)

    @routes.get("/catalogue/<reference>")
    def model(reference: str) -> Response:
        version = catalogue.find(reference)
        versions = catalogue.versions(version.name)
        return page(
            "model.html",
            version=version,
            versions=versions,
            runs=records.recent(versions, _RUNS_SHOWN),
            proto=catalogue.file(version, PROTO).read_text(encoding="utf-8", errors="replace"),
            signatures=[line.strip() for line in list_methods(version.contract, {}).split("\n  ")[1:]],
            fleet=hub.fleet,
        )

    @routes.get("/runs/<run_id>")
    def run(run_id: str) -> Response:
        return page("run.html", run=records.find(run_id))

    return routes


def page(template: str, status: int = 200, **context: object) -> Response:
    """The style is inside the page, so that signing in needs no second open route."""
    style = _style()
    html = _templates().get_template(template).render(context, style=style, token=g.get("token"), request=request)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; img-src 'self' data:; form-action 'self'; "
    return Response(html, status, {"Content-Security-Policy": f"{policy}base-uri 'none'; frame-ancestors 'none'"})


@functools.cache
def _style() -> Markup:
    return Markup((_FOLDER / "hub.css").read_text(encoding="utf-8"))


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(_FOLDER)
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
