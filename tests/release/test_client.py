"""A client that a release generated calls today's server."""

import asyncio
import importlib

import numpy as np
import pytest
from PIL import Image

from tests.release.surface import KEY
from tests.support import forget_client


@pytest.fixture(scope="module")
def package(release):
    # Not by `import_client`, which names the modules of today's clients.
    folder = release.stored / "service/client"
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        package = importlib.import_module("demo_client")
        assert package.__path__ == [str(folder / "demo_client")]
        yield package
    forget_client(package)


@pytest.fixture(scope="module", params=["http", "grpc"])
def url(request, server):
    return getattr(server, request.param)


@pytest.fixture(scope="module")
def client(package, url):
    with package.Client(url, api_key=KEY) as client:
        yield client


def test_a_record_with_an_enum_a_map_and_a_default(package, client):
    assert client.subtract(x=1) == package.Difference(value=-2, sign=package.Sign.NEGATIVE, terms={"x": 1, "y": 3})


def test_fields_keep_the_numbers_in_the_lock(client):
    assert client.subtract(x=7, y=2).value == 5


def test_bytes(client):
    assert client.reverse(data=b"\0\xffa") == b"a\xff\0"


def test_a_tensor(client):
    np.testing.assert_array_equal(client.double(x=[[1, 2], [3, 4]]), np.float32([[2, 4], [6, 8]]), strict=True)


def test_a_picture(client):
    turned = client.turn(picture=Image.frombytes("RGB", (2, 1), bytes(range(6))))
    assert np.asarray(turned).tolist() == [[[3, 4, 5]], [[0, 1, 2]]]


def test_a_stream(client):
    assert list(client.count(to=3)) == [0, 1, 2]


def test_a_stream_that_fails_on_the_way(package, client):
    items = client.count(to=1, fail=True)
    assert next(items) == 0
    with pytest.raises(package.BadInput, match="that is all"):
        next(items)


def test_a_refusal_by_the_model(package, client):
    with pytest.raises(package.BadInput, match="y is negative"):
        client.divide(x=1, y=-1)


def test_a_failure_in_the_model(package, client):
    with pytest.raises(package.ServerError):
        client.divide(x=1, y=0)


def test_a_wrong_key(package, url):
    with package.Client(url, api_key="wrong") as client, pytest.raises(package.Unauthorized):
        client.divide(x=1, y=1)


def test_the_asynchronous_client(package, url):
    async def call():
        async with package.AsyncClient(url, api_key=KEY) as client:
            return [await client.divide(x=item, y=2) async for item in client.count(to=3)]

    assert asyncio.run(call()) == [0, 0.5, 1]
