import json

import cfnlint.api
import pytest
from cfnlint.decode import cfn_yaml

from acugen.deploy.aws.options import MIB, UsagePlan
from acugen.serve.lambda_weights import Weights
from tests.deploy.aws.templates import template

WEIGHTS = Weights("models", "team/0123456789abcdef/", {"net.onnx": "0" * 64})
LARGEST = {"size": 9728 * MIB, "fetched": WEIGHTS, "usage_plan": UsagePlan(0.001, 1, "999999999/MONTH")}


def properties(text, kind):
    return [each["Properties"] for each in cfn_yaml.loads(text)["Resources"].values() if each["Type"].endswith(kind)]


@pytest.mark.parametrize("chosen", [{}, LARGEST, {"is_image": True, "architecture": "arm64", "fetched": WEIGHTS}])
def test_cfn_lint_finds_nothing(chosen):
    assert cfnlint.api.lint(template(**chosen), regions=["us-east-1"]) == []


def test_the_role_may_only_log_and_read_these_weights():
    def allowed(text):
        [role] = properties(text, "IAM::Role")
        assert "ManagedPolicyArns" not in role
        return [
            (each["Action"], each["Resource"])
            for one in role["Policies"]
            for each in one["PolicyDocument"]["Statement"]
        ]

    logging = (["logs:CreateLogStream", "logs:PutLogEvents"], {"Fn::GetAtt": ["Logs", "Arn"]})
    reading = ("s3:GetObject", {"Fn::Sub": "arn:${AWS::Partition}:s3:::models/team/0123456789abcdef/*"})
    assert allowed(template()) == [logging]
    assert allowed(template(fetched=WEIGHTS)) == [logging, reading]


def test_every_path_is_binary_and_needs_the_key_of_the_plan():
    text = template(usage_plan=UsagePlan(0.5, 3, "700/week"))
    assert properties(text, "::RestApi")[0]["BinaryMediaTypes"] == ["*~1*"]
    assert [method["ApiKeyRequired"] for method in properties(text, "::Method")] == [True, True]
    [plan] = properties(text, "::UsagePlan")
    assert plan["Throttle"] == {"RateLimit": 0.5, "BurstLimit": 3}
    assert plan["Quota"] == {"Limit": 700, "Period": "WEEK"}


def test_the_gateway_refuses_as_the_server_does():
    refusals = {each["ResponseType"]: each for each in properties(template(), "::GatewayResponse")}
    statuses = {
        kind: json.loads(each["ResponseTemplates"]["application/json"])["status"] for kind, each in refusals.items()
    }
    assert statuses == {"INVALID_API_KEY": 401, "THROTTLED": 429, "QUOTA_EXCEEDED": 429, "INTEGRATION_TIMEOUT": 504}
    assert statuses == {kind: int(each["StatusCode"]) for kind, each in refusals.items()}
    worth_retrying = [kind for kind, each in refusals.items() if "Retry-After" in str(each["ResponseParameters"])]
    assert worth_retrying == ["THROTTLED"]


@pytest.mark.parametrize(
    ("chosen", "memory", "storage", "timeout"),
    [
        ({}, 1772, 512, 30),
        ({"size": 100 * MIB}, 2069, 512, 35),
        ({"size": 100 * MIB, "fetched": WEIGHTS}, 2069, 612, 35),
        (LARGEST, 10240, 10240, 516),
    ],
)
def test_memory_storage_and_time_follow_the_model(chosen, memory, storage, timeout):
    [function] = properties(template(**chosen), "::Function")
    assert function["MemorySize"] == memory
    assert function["EphemeralStorage"]["Size"] == storage
    assert function["Timeout"] == timeout
    assert function["Environment"]["Variables"]["ORT_DISABLE_TELEMETRY"] == "1"


def test_the_api_is_deployed_anew_when_the_function_is_replaced():
    def deployment(**chosen):
        return properties(template(**chosen), "::Stage")[0]["DeploymentId"]

    assert deployment() == deployment(**LARGEST)
    assert deployment(**LARGEST) != deployment(is_image=True)
