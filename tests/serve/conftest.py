import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ARRAYS, PATIENCE, PRELUDE, serving, write_model

SOURCE = """
import ctypes, socket

class Box(NamedTuple):
    label: str
    score: float

@dataclass
class Chain:
    next: Optional["Chain"] = None

def add(x: int, y: int) -> int:
    return x + y

def options(threshold: float = 0.5, flip: bool = True) -> str:
    return f"{threshold} {flip}"

def best(boxes: list[Box]) -> Box:
    if not boxes:
        raise acugen.BadInput("there are no boxes")
    return max(boxes, key=lambda box: box.score)

def repeat(data: bytes, times: int = 1) -> bytes:
    return data * times

def turn(picture: Image.Image) -> Image.Image:
    return picture.rotate(90, expand=True)

def widths(pictures: list[Image.Image]) -> list[int]:
    return [picture.width for picture in pictures]

def größe(data: bytes) -> int:
    return len(data)

def same(array: np.ndarray) -> np.ndarray:
    return array

def depth(chain: Chain) -> int:
    return 1 + depth(chain.next) if chain else 0

def fail() -> int:
    raise KeyError("a secret")

def misfit() -> list[Box]:
    return [Box("a", "high")]

def count(to: int, then_fail: bool = False) -> Iterator[int]:
    if to < 0:
        raise acugen.BadInput("too low")
    yield from range(to)
    if then_fail:
        raise RuntimeError

def flood() -> Iterator[bytes]:
    try:
        while True:
            yield bytes(2**18)
    finally:
        print("flood closed", flush=True)

def hold(port: int) -> str:
    "Runs until the test lets it go."
    with socket.create_connection(("127.0.0.1", port)) as connection:
        return connection.recv(16).decode()

def freeze() -> None:
    print("freezing", flush=True)
    ctypes.PyDLL(None).sleep(600)  # keeps the GIL

def pid() -> int:
    return os.getpid()

def leave() -> None:
    sys.exit(1)

def crash() -> None:
    os._exit(7)
"""


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), SOURCE, prelude=PRELUDE + ARRAYS)


@pytest.fixture(scope="session")
def single_file_model(tmp_path_factory):
    """The same model, taking one call at a time."""
    source = f"{SOURCE}model = acugen.Model(add, hold, freeze, pid, concurrency=1)"
    return write_model(tmp_path_factory.mktemp("model"), source, prelude=PRELUDE + ARRAYS)


@pytest.fixture(scope="package")
def server(model):
    with serving(model) as running:
        yield running


@pytest.fixture
def background():
    pool = ThreadPoolExecutor(16)
    yield pool.submit
    pool.shutdown(wait=False)


class Latch:
    """The other end of the model's `hold`."""

    def __init__(self, listener):
        self.listener = listener
        self.port = listener.getsockname()[1]
        self.connections = []

    def wait_for_a_call(self):
        self.connections.append(self.listener.accept()[0])

    def release(self):
        while self.connections:
            with self.connections.pop() as connection:
                connection.sendall(b"done")


@pytest.fixture
def latch():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        yield Latch(listener)
