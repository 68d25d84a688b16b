"""`acugen bench`."""

from pathlib import Path
from typing import Annotated

import typer

from acugen.cli import load_options as shared


def bench(
    target: Annotated[str, typer.Argument(help="An http:// or grpc:// address, a model file, or a repository.")],
    pairs: shared.Pairs = None,
    method: shared.Method = None,
    model: shared.V2Model = None,
    inputs: shared.InputsFile = None,
    shapes: shared.Shapes = "",
    batch_size: shared.BatchSize = None,
    concurrency: Annotated[
        str | None, typer.Option(metavar="N", help="Callers: 4, 1,3,8, 1:16 (doubling) or 2:8:2.", show_default="1")
    ] = None,
    rate: Annotated[
        str | None, typer.Option(metavar="N", help="Calls a second instead, sent on time whatever the answers.")
    ] = None,
    percentile: Annotated[
        float | None,
        typer.Option(metavar="P", min=1, max=100, help="The latency that must be steady.", show_default="the mean"),
    ] = None,
    window: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.01, max=3600, help="The warm-up, and each measurement after it.")
    ] = 1,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0.01, max=86400, help="For one call.")] = 60,
    over_grpc: shared.OverGrpc = False,
    processes: shared.Processes = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="PEM certificates to trust for TLS.")] = None,
    as_json: shared.Json = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table here too.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw latency against throughput.")] = None,
) -> None:
    """Measure the throughput and latency of a service, ours or Triton's. An API key comes from ACUGEN_API_KEY."""
    from acugen.bench import run
    from acugen.bench.load.pool import GeneratorPool
    from acugen.bench.measure import Pace

    choices = shared.read_choices(method, model, pairs, inputs, shapes, batch_size)
    loads, outputs = shared.read_loads(concurrency, rate), run.Outputs(as_json, csv, plot)
    outputs.check()
    with shared.bad_usage(), GeneratorPool(processes) as fleet, run.opened(target, over_grpc, ca_file, timeout) as at:
        run.run(at, choices, loads, Pace(window, percentile=percentile), fleet, outputs)
