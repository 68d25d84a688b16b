"""Deploying a function: its files go to S3 or ECR, and CloudFormation does the rest."""

from collections.abc import Mapping
from typing import Any

from botocore.exceptions import ClientError, WaiterError

from acugen.common.progress import Progress
from acugen.deploy.aws.account import Account, AwsError, explained
from acugen.deploy.aws.choices import Destination
from acugen.deploy.aws.function import Function
from acugen.deploy.aws.template import description
from acugen.image import oci

_PATIENCE = {"Delay": 5, "MaxAttempts": 720}
_NEVER_CREATED = ("CREATE_FAILED", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED", "DELETE_FAILED")
_BEGINNINGS = ("CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS")


class Stack:
    def __init__(self, account: Account, function: Function, destination: Destination, progress: Progress) -> None:
        self.name = destination.stack or f"acugen-{function.name}"
        self._bucket = destination.bucket or account.own_bucket
        self._account = account
        self._function = function
        self._progress = progress
        self._formation = account.client("cloudformation")

    def apply(self) -> dict[str, str]:
        """Returns the template's outputs."""
        with explained(f"the stack {self.name} cannot be deployed", "Check the network and your rights."):
            if current := self._describe():
                self._check_can_update(current)
            parameters = self._send_package()
            self._send_weights()
            with self._progress.step(f"{'Updating' if current else 'Creating'} the stack {self.name}"):
                self._deploy(parameters, is_new=not current)
            return {output["OutputKey"]: output["OutputValue"] for output in self._describe()["Outputs"]}

    def _describe(self) -> Any:
        try:
            return self._formation.describe_stacks(StackName=self.name)["Stacks"][0]
        except ClientError as error:
            if "does not exist" in str(error):  # CloudFormation has one code for all its refusals
                return None
            raise

    def _check_can_update(self, current: Any) -> None:
        if current.get("Description") != description(self._function.name):
            problem = f"the stack {self.name} is not this model's, and deploying would delete what it holds"
            raise AwsError(problem, "Name another with --stack.")
        if (status := current["StackStatus"]).endswith("_IN_PROGRESS"):
            raise AwsError(f"the stack {self.name} is busy ({status})", "Apply again when that has ended.")
        if status in _NEVER_CREATED:
            command = f"aws cloudformation delete-stack --region {self._account.region} --stack-name {self.name}"
            raise AwsError(f"the stack {self.name} cannot be updated ({status})", f"Delete it first: {command}")

    def _send_package(self) -> dict[str, str]:
        """Returns the template's parameters. They change with the content, or Lambda would keep the old code."""
        account, function, bucket = self._account, self._function, self._bucket
        if function.image:
            return {"ImageUri": account.push(function.image, f"acugen/{function.name}", function.cache)}
        if (region := account.take_bucket(bucket)) != account.region:
            problem = f"the bucket {bucket} is in {region}, and Lambda takes a zip only from its own, {account.region}"
            raise AwsError(problem, "Give another --bucket or --region.")
        digest = oci.digest_of_file(function.package).removeprefix("sha256:")
        key = f"acugen/{function.name}/{digest}.zip"
        account.upload(function.package, digest, bucket, key)
        return {"CodeBucket": bucket, "CodeKey": key}

    def _send_weights(self) -> None:
        contents = self._function.contents
        if weights := contents.weights:
            if (region := self._account.take_bucket(weights.bucket)) != self._account.region:
                self._progress.warn(f"Each cold start will fetch the weights from {region}, which is slow and costs.")
            for name, digest in weights.digests.items():
                self._account.upload(contents.path(name), digest, weights.bucket, weights.prefix + name)

    def _deploy(self, parameters: Mapping[str, str], is_new: bool) -> None:
        request = {
            "StackName": self.name,
            "TemplateBody": self._function.template.read_text(encoding="utf-8"),
            "Parameters": [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
            "Capabilities": ["CAPABILITY_IAM"],
        }
        try:
            if is_new:  # what a failed creation leaves would be in the way of the next
                stack = self._formation.create_stack(**request, OnFailure="DELETE")["StackId"]
            else:
                stack = self._formation.update_stack(**request)["StackId"]
        except ClientError as error:
            if "No updates are to be performed" in str(error):
                return
            raise
        waiter = self._formation.get_waiter("stack_create_complete" if is_new else "stack_update_complete")
        try:
            waiter.wait(StackName=stack, WaiterConfig=_PATIENCE)
        except WaiterError as error:
            causes = "\n  ".join(self._failures(stack) or [str(error)])
            raise AwsError(
                f"the stack {self.name} was not deployed:\n  {causes}", "Mend that and apply again."
            ) from None

    def _failures(self, stack: str) -> list[str]:
        """Those of the latest attempt, oldest first."""
        failures: list[str] = []
        for event in (
            self._formation.get_paginator("describe_stack_events").paginate(StackName=stack).search("StackEvents")
        ):
            status, reason = event["ResourceStatus"], event.get("ResourceStatusReason", "")
            if event.get("PhysicalResourceId") == stack and status in _BEGINNINGS:
                break
            if status.endswith("_FAILED") and "cancelled" not in reason:
                failures.insert(0, f"{event['LogicalResourceId']}: {reason}")
        return failures
