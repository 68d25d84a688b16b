"""`acugen bench`."""

from pathlib import Path
from typing import Annotated

from acugen.cli import load_options as shared
from acugen.cli.call import CaFileOption
from acugen.cli.common import say, warn
from acugen.cli.declare import Section, argument
from acugen.cli.load_options import MEASURING, REPORT

_LOAD = Section("Load")


def bench(
    target: Annotated[
        str,
        argument(
            "TARGET",
            "The http:// or grpc:// address of a running service, or a model file or repository to serve for the run.",
        ),
    ],
    pairs: shared.Pairs = None,
    method: shared.Method = None,
    v2_model: shared.V2Model = None,
    inputs: shared.InputsFile = None,
    shapes: shared.Shapes = "",
    batch_size: shared.BatchSize = None,
    over_grpc: shared.OverGrpc = False,
    concurrency: Annotated[
        str | None,
        _LOAD.option(
            "--concurrency",
            "CALLERS",
            "Keep this many calls under way. To measure several loads, give a list (1,3,8), a range that doubles "
            "(1:16) or a range with a step (2:8:2).",
            default="1",
        ),
    ] = None,
    rate: Annotated[
        str | None,
        _LOAD.option(
            "--rate",
            "CALLS",
            "Send this many calls a second instead, without waiting for the answers. It takes lists and ranges too.",
        ),
    ] = None,
    window: Annotated[
        float,
        MEASURING.option(
            "--window",
            "SECONDS",
            "Warm up for this long, then measure in windows of this length until three in a row agree.",
            min=0.01,
            max=3600,
        ),
    ] = 1,
    percentile: Annotated[
        float | None,
        MEASURING.option(
            "--percentile",
            "PERCENT",
            "Compare the windows by this percentile of latency, such as 99, and give it a column.",
            default="compare the mean",
            min=1,
            max=100,
        ),
    ] = None,
    timeout: Annotated[
        float,
        MEASURING.option("--timeout", "SECONDS", "Count a call as an error after this long.", min=0.01, max=86400),
    ] = 60,
    processes: shared.Processes = None,
    ca_file: CaFileOption = None,
    as_json: shared.Json = False,
    csv: Annotated[Path | None, REPORT.option("--csv", "FILE", "Also write the results to this CSV file.")] = None,
    plot: Annotated[
        Path | None, REPORT.option("--plot", "FILE", "Plot latency against throughput in a .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Measure the throughput and latency of an acugen or Triton service.

    If the service needs an API key, put it in the environment variable ACUGEN_API_KEY.
    """
    from acugen.bench import run
    from acugen.bench.measure import Pace
    from acugen.bench.options import BenchOptions, Outputs, read_loads, read_workload

    options = BenchOptions(
        workload=read_workload(method, v2_model, pairs, inputs, shapes, batch_size),
        loads=read_loads(concurrency, rate),
        outputs=Outputs(as_json, csv, plot),
        pace=Pace(window, percentile=percentile),
        over_grpc=over_grpc,
        ca_file=ca_file,
        timeout=timeout,
        processes=processes,
    )
    run.bench(target, options, say, warn)
