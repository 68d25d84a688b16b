"""Trials with chosen figures, for the parts of tuning that only reason about them."""

from acugen.bench.measure import Result
from acugen.tune.trials import Point, Trial, Usage

MIB = 2**20


def point(throughput, callers=1, memory=100, errors=0, **usage):
    latency = dict.fromkeys(("mean", "p50", "p95"), 1000 * callers / throughput)
    causes = {"HTTP 500": errors} if errors else {}
    details = dict.fromkeys(causes, "it broke")
    result = Result(callers, None, 100, 1, throughput, latency, causes, details, None, None, True, 0.1, 0)
    return Point(result, Usage(memory * MIB, **usage))


def trial(setting, throughput, **details):
    return Trial(setting, (point(throughput, **details),))
