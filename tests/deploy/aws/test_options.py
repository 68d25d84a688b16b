import pytest

from acugen.deploy.aws.options import Destination, UsagePlan
from acugen.errors import UsageError
from tests.deploy.aws.templates import ANYWHERE, lambda_options
from tests.deploy.commands import ADD
from tests.support import acugen, write_model


def usage_plan(**changed):
    return UsagePlan(**{"rate": 10, "burst": 20, "quota": "100"} | changed)


def destination(**changed):
    return Destination(**vars(ANYWHERE) | changed)


@pytest.mark.parametrize(
    ("make", "option", "good", "bad"),
    [
        (usage_plan, "rate", [0.5, 10_000], [0, -1, float("nan"), float("inf"), 1e-9]),
        (usage_plan, "burst", [1], [0, 2**31]),
        (usage_plan, "quota", ["1", "5/Week"], ["", "0", "1e3", "5/hour", "5/day\n", "9" * 10, "5/wee\N{KELVIN SIGN}"]),
        (destination, "region", ["us-gov-west-1"], ["", "Ireland", "eu-west-1a", "eu-west-1.example.org"]),
        (destination, "stack", ["Demo-2"], ["", "2", "a_b", "a" * 129]),
        (destination, "bucket", ["a.b-c"], ["ab", "Models", "s3://models", "a..b", "models/zips"]),
        (lambda_options, "memory", [128, 10_240], [0, 127, 10_241]),
        (
            lambda_options,
            "weights",
            ["s3://abc", "s3://abc/", "s3://abc/Team/v1.2/"],
            ["", "abc", "s3://", "s3://abc//x"],
        ),
        (
            lambda_options,
            "weights",
            [],
            [f"s3://abc/{end}" for end in ("*", "${AWS::Region}", "a: b", "..", "x" * 300)],
        ),
        (lambda_options, "base", [], ["debian"]),
    ],
)
def test_an_option_that_aws_would_refuse_or_misread_is_named(make, option, good, bad):
    for value in good:
        assert getattr(make(**{option: value}), option) == value
    for value in bad:
        with pytest.raises(UsageError, match=f"^--{option}"):
            make(**{option: value})


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [(["--image", "--bucket", "zips"], 2, "--bucket is for a zip"), (["--apply"], 1, "error: AWS cannot be used")],
)
def test_the_command_stops_before_it_writes_anything(tmp_path, options, status, message):
    write_model(tmp_path, ADD)
    done = acugen("deploy", "lambda", "demo.py", *options, cwd=tmp_path)
    assert done.returncode == status, done.stderr
    assert message in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["demo.py"]
