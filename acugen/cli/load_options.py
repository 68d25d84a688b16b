"""The options that `bench` and `tune` share."""

from pathlib import Path
from typing import Annotated

from acugen.cli.declare import Section, argument

CALLS, MEASURING, REPORT = Section("What to call"), Section("Measuring"), Section("Report")

Pairs = Annotated[
    list[str] | None,
    argument(
        "NAME=VALUE",
        "The inputs of each call, written as for `acugen call`; NAME=@FILE reads one from a file. "
        "Without any, the model's examples are sent or, if it has none, made-up inputs.",
    ),
]
Method = Annotated[str | None, CALLS.option("--method", "NAME", "The method to call, if the model has several.")]
V2Model = Annotated[
    str | None, CALLS.option("--model", "NAME", "Call this model over Triton's protocol (Open Inference, or v2).")
]
InputsFile = Annotated[
    Path | None,
    CALLS.option("--inputs", "FILE", "Read the inputs from this file: one JSON object for each call, sent in turn."),
]
Shapes = Annotated[
    str,
    CALLS.option(
        "--shapes", "NAME:SHAPE,...", "Give made-up tensors these shapes, such as pixels:1x3x224x224,ids:1x8-128."
    ),
]
BatchSize = Annotated[
    int | None, CALLS.option("--batch-size", "ROWS", "Send this many rows in each call.", min=1, max=2**16)
]
OverGrpc = Annotated[
    bool, CALLS.switch("--grpc", "Use gRPC instead of HTTP when serving a model file or repository for the run.")
]
Processes = Annotated[
    int | None,
    MEASURING.option(
        "--processes",
        "COUNT",
        "Send the calls from this many processes.",
        default="one for every 4 cores",
        min=1,
        max=256,
    ),
]
Json = Annotated[bool, REPORT.switch("--json", "Print the results as JSON.")]
