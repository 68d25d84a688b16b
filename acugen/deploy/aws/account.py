"""The user's AWS account, as boto3 finds it, and the places there that hold a function's files."""

import base64
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError

from acugen.common.progress import Progress, megabytes
from acugen.errors import BuildError, Diagnostic
from acugen.image import oci, registry
from acugen.image.cache import Cache
from acugen.image.credentials import Login

_ANOTHER_BUCKET = "Bucket names are shared by all accounts: choose one of your own, or check your rights to this one."


class AwsError(Diagnostic):
    """AWS is out of reach, or has refused."""


@contextlib.contextmanager
def explained(problem: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise AwsError(f"{problem}: {error}", remedy) from None


class Account:
    """Making one proves the credentials, and changes nothing."""

    def __init__(self, region: str | None, progress: Progress) -> None:
        self._progress = progress
        remedy = "Check the network and your credentials: `aws configure`, `aws sso login`, or AWS_PROFILE."
        with explained("AWS cannot be used", remedy):
            self._session = boto3.Session(region_name=region)
            if not self._session.region_name:
                raise AwsError("no AWS region is set", "Give --region, such as --region eu-west-1.")
            self.region: str = self._session.region_name
            self.id: str = self.client("sts").get_caller_identity()["Account"]
        self.own_bucket = f"acugen-{self.id}-{self.region}"

    def client(self, service: Any) -> Any:
        return self._session.client(service)

    def take_bucket(self, bucket: str) -> str:
        """Creates it if there is none. Returns its region."""
        s3 = self.client("s3")
        # Anyone can guess the default name and take it first.
        owner = {"ExpectedBucketOwner": self.id} if bucket == self.own_bucket else {}
        with explained(f"the bucket {bucket} cannot be used", _ANOTHER_BUCKET):
            if found := _unless_absent(s3.head_bucket, Bucket=bucket, **owner):
                return str(found.get("BucketRegion", self.region))
            with self._progress.step(f"Creating the bucket {bucket}"):
                place = {"CreateBucketConfiguration": {"LocationConstraint": self.region}}
                s3.create_bucket(Bucket=bucket, **({} if self.region == "us-east-1" else place))  # S3 refuses that name
        return self.region

    def upload(self, file: Path, digest: str, bucket: str, key: str) -> None:
        """Unless it is there already. S3 shows an object only once it is whole."""
        s3, address = self.client("s3"), f"s3://{bucket}/{key}"
        with explained(f"{address} cannot be written", "Check the network and your rights, then apply again."):
            if _unless_absent(s3.head_object, Bucket=bucket, Key=key).get("Metadata", {}).get("sha256") != digest:
                with self._progress.step(f"Sending {address}, {megabytes(file.stat().st_size)}"):
                    s3.upload_file(str(file), bucket, key, ExtraArgs={"Metadata": {"sha256": digest}})

    def push(self, image: oci.Image, name: str, cache: Cache) -> str:
        """Into the ECR repository of that name, which it creates if there is none. Returns the image's address."""
        ecr = self.client("ecr")
        with explained(f"the ECR repository {name} cannot be used", "Check your rights to ECR."):
            found = _unless_absent(ecr.describe_repositories, repositoryNames=[name])
            repository = found["repositories"][0] if found else ecr.create_repository(repositoryName=name)["repository"]
            token = ecr.get_authorization_token()["authorizationData"][0]["authorizationToken"]
        login = Login(*base64.b64decode(token).decode().split(":", 1))
        # A tag for each image, so that a rule which clears out untagged ones spares those that a stack may run.
        tag = image.digest.removeprefix("sha256:")[:16]
        try:
            registry.push(image, f"{repository['repositoryUri']}:{tag}", cache, self._progress, login)
        except BuildError as error:  # whose remedy is `docker login`
            raise AwsError(error.problem, "Check the network and your rights to ECR, then apply again.") from None
        return f"{repository['repositoryUri']}@{image.digest}"


def _unless_absent(call: Any, **arguments: object) -> dict[str, Any]:
    try:
        return dict(call(**arguments))
    except ClientError as error:
        if error.response["Error"]["Code"] in ("404", "NoSuchBucket", "RepositoryNotFoundException"):
            return {}
        raise
