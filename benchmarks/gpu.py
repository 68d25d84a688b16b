"""InceptionV3 in fp16 through `acugen.session`: in this process, and through the server.

    python benchmarks/gpu.py [--device cuda|tensorrt|cpu] [--onnx FILE]

Without `--onnx` it exports torchvision's network, with random weights. The targets are for one H100.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import acugen
from acugen.bench.local_server import LocalServer
from acugen.inference import host
from acugen.inference.device import process
from acugen.inference.placement import Placement, parse_device, usable_cores

TARGET_MILLISECONDS, TARGET_RATE = 1.3, 5400
PIXELS = np.random.default_rng(0).random((1, 3, 299, 299), np.float32)
MODEL = """
import acugen, numpy as np
from numpy.typing import NDArray

session = acugen.session({path!r}, batch={batch}, precision="fp16")
name = session.get_inputs()[0].name

def classify(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    return session.run(None, {{name: pixels}})[0]
"""


def export_inception(path: Path) -> Path:
    import torch
    from torchvision.models import inception_v3

    torch.manual_seed(0)
    # Torchvision's own initial weights make activations grow past what fp16 holds.
    network = inception_v3(weights=None, aux_logits=False, init_weights=False).eval()
    names = {"input_names": ["pixels"], "output_names": ["logits"]}
    axes = {"pixels": {0: "batch"}, "logits": {0: "batch"}}
    torch.onnx.export(network, (torch.from_numpy(PIXELS),), path, dynamic_axes=axes, dynamo=False, **names)
    return path


def time_calls(call: Callable[[], Any], seconds: float) -> list[float]:
    call()
    durations, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        durations.append(time.perf_counter() - start)
    return durations


def rate(calls: list[Callable[[], Any]], seconds: float) -> float:
    """Calls a second, with each caller on a thread of its own and never idle."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return sum(len(each) / sum(each) for each in pool.map(time_calls, calls, [seconds] * len(calls)))


def in_process(path: Path, options: argparse.Namespace, engines: Path) -> tuple[str, float, float, Any]:
    host.activate(Placement(options.device, engine_cache=str(engines)))
    session = acugen.session(path, batch=options.batch, precision="fp16")
    host.settle()
    feed = {session.get_inputs()[0].name: PIXELS}

    def call() -> Any:
        return session.run(None, feed)[0]

    where = f"{host.providers_in_use()[0]}, {gpu.name if (gpu := process.device.gpu) else 'no GPU'}"
    latency = statistics.median(time_calls(call, options.seconds))
    return where, latency, rate([call] * options.callers, options.seconds), call()


def caller(url: str) -> Callable[[], Any]:
    service = acugen.connect(url)
    return lambda: service.classify(pixels=PIXELS)


def rate_of_clients(url: str, callers: int, seconds: float) -> float:
    return rate([caller(url) for _ in range(callers)], seconds)


def through_server(url: str, options: argparse.Namespace) -> tuple[float, float, Any]:
    call = caller(url)
    latency = statistics.median(time_calls(call, options.seconds))
    count = min(options.callers, max(1, usable_cores() // 2))  # one process could not send megabytes fast enough
    shares = [len(range(first, options.callers, count)) for first in range(count)]
    with processes(count) as pool:
        return latency, sum(pool.map(rate_of_clients, [url] * count, shares, [options.seconds] * count)), call()


def processes(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=parse_device, default="cuda")
    parser.add_argument("--onnx", type=Path, help="an InceptionV3 with a free batch axis")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--callers", type=int, default=96)
    parser.add_argument("--seconds", type=float, default=10, help="for each figure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model, engines = Path(scratch, "inception.py"), Path(scratch, "engines")
        path = options.onnx.absolute() if options.onnx else export_inception(Path(scratch, "inception.onnx"))
        with processes(1) as pool:  # which frees the GPU when it ends
            where, *local, expected = pool.submit(in_process, path, options, engines).result()
        model.write_text(MODEL.format(path=str(path), batch=options.batch))
        with LocalServer(model, {"device": options.device, "workers": 1, "engine_cache": engines}) as server:
            *remote, answer = through_server(server.http, options)
    if not (np.isfinite(expected).all() and np.allclose(answer, expected, atol=0.02 * np.abs(expected).max())):
        sys.exit("the answers overflow, or differ between the two")
    print(f"{where}\n\n| | One caller, median ms | {options.callers} callers, inferences/s |\n|---|---|---|")
    for name, (latency, throughput) in {"In process": local, "Through the server": remote}.items():
        print(f"| {name} | {latency * 1000:.2f} | {throughput:,.0f} |")
    print(f"| Target, in process on an H100 | {TARGET_MILLISECONDS} | {TARGET_RATE:,} |")


if __name__ == "__main__":
    try:
        main()
    except acugen.Error as error:
        sys.exit(f"error: {error}")
