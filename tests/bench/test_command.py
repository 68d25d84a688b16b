import csv
import json
import socket

import pytest
import trustme
from PIL import Image

from acugen.bench.options import read_loads
from acugen.bench.targets import remote_target, workload_for
from acugen.bench.workload import WorkloadOptions
from acugen.errors import Diagnostic, UsageError
from tests.support import PATIENCE, acugen, serving, write_model


def test_a_table_with_csv_and_a_plot(server, tmp_path):
    options = (
        "--method double --batch-size 3 --concurrency 1:2 --percentile 99.9 --window 0.02 --csv a.csv --plot a.PNG"
    )
    done = acugen("bench", server.http, *options.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    title, _, heading, *rows = done.stdout.splitlines()
    assert title == "double over HTTP, with made-up inputs, 3 rows a call"
    assert "Rows/s" in heading
    assert "p99.9 ms" in heading
    assert [row.split()[0] for row in rows] == ["1", "2"]
    stored = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    shown = [float(row.split()[1].replace(",", "")) for row in rows]
    assert [float(row["throughput"]) for row in stored] == pytest.approx(shown, rel=0.01)
    assert Image.open(tmp_path / "a.PNG").format == "PNG"


@pytest.mark.slow
def test_a_model_file_is_served_for_the_run(model):
    options = ["--method=greet", "--grpc", "--rate=50", "--window=0.05", "--json"]
    done = acugen("bench", model, *options, env={"ACUGEN_API_KEYS": "secret", "ACUGEN_PORT": "1"})
    report = json.loads(done.stdout)
    assert report["format"] == 1
    assert report["protocol"] == "gRPC"
    assert report["inputs"] == "the model's examples"
    assert report["results"][0]["rate"] == 50
    assert report["results"][0]["calls"] > 0


@pytest.mark.slow
def test_calls_that_all_fail_are_a_failure(tmp_path):
    source = "calls = iter([1])\ndef once() -> int:\n    return next(calls)"
    done = acugen("bench", write_model(tmp_path, source), "--concurrency=1,2", "--window=0.02")
    assert done.returncode == 1, done.stderr
    assert "every call failed at concurrency 1 (HTTP 500: once failed" in done.stderr
    assert "StopIteration" in done.stderr  # from the server's log
    assert done.stdout.splitlines()[-1].split()[:2] == ["1", "0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["gone.py"], 1, "there is no such file"),
        (["localhost:3330"], 2, "write http://localhost:3330"),
        (["gone.py", "--csv", "no/such.csv"], 1, "its folder does not exist"),
        (["gone.py", "--plot", "a.doc"], 2, ".png, .svg, .pdf"),
        (["gone.py", "--window", "nan"], 2, "--window"),
    ],
)
def test_bad_usage(arguments, status, message, tmp_path):
    done = acugen("bench", *arguments, cwd=tmp_path)
    assert done.returncode == status, done.stderr
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def find(pool, url, ca_file=None, **options):
    return workload_for(remote_target(url, ca_file, PATIENCE), WorkloadOptions(**options), pool)


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_an_unreachable_target(pool, scheme):
    with socket.socket() as closed, pytest.raises(Diagnostic, match=r"it cannot be reached .*Connection refused"):
        closed.bind(("127.0.0.1", 0))
        find(pool, f"{scheme}://127.0.0.1:{closed.getsockname()[1]}")


def test_the_wrong_port(pool, server):
    with pytest.raises(Diagnostic, match="start the address with grpc://"):
        find(pool, f"http://{server.target}")


def test_a_failing_call_or_a_wrong_name(pool, url):
    with pytest.raises(Diagnostic, match=r"with made-up inputs, failed: .*not this one\nGive real inputs"):
        find(pool, url, method="refuse")
    with pytest.raises(UsageError, match="there is no model 'nope'; the models are: count, double"):
        find(pool, url, model="nope")


@pytest.mark.parametrize("url", ["ftp://host", "http://", "http://host:port", "http://a b", "http://[::1", "http://é"])
def test_bad_addresses(url):
    with pytest.raises(UsageError, match="is not an address"):
        remote_target(url, None, 1)


@pytest.mark.slow
def test_keys_and_tls(pool, model, tmp_path, monkeypatch):
    (authority := trustme.CA()).cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    options = "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"
    with serving(model, *options, env={"ACUGEN_API_KEYS": "secret"}) as server:
        for url in (server.http, server.grpc):
            monkeypatch.setenv("ACUGEN_API_KEY", "wrong")
            with pytest.raises(Diagnostic, match="Set ACUGEN_API_KEY"):
                find(pool, url, ca_file, method="nap")
            monkeypatch.setenv("ACUGEN_API_KEY", "secret")
            assert find(pool, url, ca_file, method="nap").name == "nap"
            with pytest.raises(Diagnostic, match="CERTIFICATE_VERIFY_FAILED"):
                find(pool, url, method="nap")


@pytest.mark.parametrize(
    ("text", "levels"),
    [("4", [4]), ("1:16", [1, 2, 4, 8, 16]), ("3:10", [3, 6, 10]), ("2:8:3", [2, 5, 8]), ("1, 3:6", [1, 3, 6])],
)
def test_ranges(text, levels):
    assert [load.concurrency for load in read_loads(text, None)] == levels


@pytest.mark.parametrize("text", ["0", "1.5", "8:2", "1:", "1:2:3:4", "-1", "99999", "1:4000:1", "1,,2", "٣"])
def test_bad_ranges(text):
    with pytest.raises(UsageError):
        read_loads(text, None)
