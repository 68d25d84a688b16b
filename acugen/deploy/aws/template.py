"""The CloudFormation template of a function and its API."""

import hashlib
import json

from acugen.deploy.aws.choices import Choices
from acugen.deploy.aws.contents import HANDLER
from acugen.deploy.aws.limits import Sizing
from acugen.deploy.aws.zip_package import PYTHON
from acugen.image.plan import Platform
from acugen.serve.http.problems import problem
from acugen.serve.lambda_weights import Weights
from acugen.templates import render
from acugen.wire import media
from acugen.wire.errors import RateLimited, Timeout, Unauthorized

# What API Gateway answers by itself, put as our server would put it. A client tries again only after Retry-After.
_REFUSALS = {
    "INVALID_API_KEY": (Unauthorized("send a valid API key, as `x-api-key`"), {}),
    "THROTTLED": (RateLimited("over the key's calls a second (--rate and --burst)"), {"Retry-After": "1"}),
    "QUOTA_EXCEEDED": (RateLimited("the key has used up its calls for this period (--quota)"), {}),
    "INTEGRATION_TIMEOUT": (Timeout("no answer came within API Gateway's limit; the model may still be loading"), {}),
}


def description(name: str) -> str:
    """By this we know our own stacks. Changing it would orphan users' deployments."""
    return f"acugen: the model {name} on Lambda"


def render_template(name: str, choices: Choices, sizing: Sizing, platform: Platform, weights: Weights | None) -> str:
    refusals = {
        kind.title().replace("_", ""): {
            "kind": kind,
            "status": error.http_status,
            "headers": {"Content-Type": media.PROBLEM, **headers},
            "body": json.dumps(problem(error.http_status, str(error))),
        }
        for kind, (error, headers) in _REFUSALS.items()
    }
    api = render("proto_templates/lambda/api.yaml.j2", refusals=refusals)
    # A deployment is a snapshot, which CloudFormation takes again only under a new name. The snapshot holds the
    # function's address, and a change between zip and image replaces the function.
    snapshot = hashlib.sha256(f"{api}{choices.is_image}".encode()).hexdigest()[:8]
    return render(
        "proto_templates/lambda/template.yaml.j2",
        description=description(name),
        choices=choices,
        sizing=sizing,
        weights=weights,
        architecture="arm64" if platform.architecture == "arm64" else "x86_64",
        runtime=f"python{PYTHON.version}",
        handler=HANDLER,
        api=api,
        refusals=refusals,
        deployment=f"Deployment{snapshot}",
    )
