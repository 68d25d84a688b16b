"""The many ways in which people write a function."""

import pytest

import acugen
from acugen.errors import ModelError
from tests.support import ARRAYS, PRELUDE, local_model, write_model

LOGGED = """
def _logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)
    return wrapper
"""


@pytest.mark.parametrize(
    "source",
    [
        "def f(x: int, /, y: int = 2) -> int: return x * y",
        "def f(*, y: int = 2, x: int) -> int: return x * y",
        "async def f(x: int, y: int = 2) -> int: return x * y",
        "@functools.cache\ndef f(x: int, y: int = 2) -> int: return x * y",
        f"{LOGGED}@_logged\ndef f(x: int, y: int = 2) -> int: return x * y",
        f"{LOGGED}@_logged\nasync def f(x: int, y: int = 2) -> int: return x * y",
        f"{LOGGED.replace('*args', '**named')}@_logged\ndef f(x: int, y: int = 2) -> int: return x * y",
        "def _g(y: int, x: int) -> int: return x * y\nf = functools.update_wrapper(functools.partial(_g, 2), _g)",
        "class T:\n def f(self, x: int) -> int: return x * 2\nf = T().f",
        f"{LOGGED.replace('*args', 'self, **named')}class T:\n @_logged\n def f(self, x: int) -> int: return x * 2\n"
        "f = T().f",
        "class T:\n def __call__(self, x: 'int') -> int: return x * 2\nm = acugen.Model(methods={'f': T()})",
        "def g(x: int, y) -> int: return x * y\nm = acugen.Model(methods={'f': functools.partial(g, y=2)})",
    ],
)
def test_callable(tmp_path, source):
    assert acugen.load(write_model(tmp_path, source)).f(x=3) == 6


def test_postponed_annotations(tmp_path):
    source = """
        def total(order: Order) -> Sum:
            return {"sum": sum(order.prices)}
        @dataclass
        class Order:
            prices: list[float] = dataclasses.field(default_factory=lambda: [1.0, 2.0])
        class Sum(TypedDict):
            sum: float
            note: NotRequired[str]
    """
    model = acugen.load(write_model(tmp_path, source, prelude=f"from __future__ import annotations\n{PRELUDE}"))
    assert model.total({}) == {"sum": 3.0}
    assert model.total({"prices": []}) == {"sum": 0}


@pytest.mark.parametrize(("prefix", "kind"), [("", "Iterator"), ("", "Iterable"), ("async ", "AsyncIterator")])
def test_stream(tmp_path, prefix, kind):
    source = f"{prefix}def count(n: int) -> {kind}[int]:\n for i in range(n): yield i"
    assert list(acugen.load(write_model(tmp_path, source)).count(3)) == [0, 1, 2]


@pytest.mark.parametrize("body", ["yield from range(n)", "return map(abs, range(n))"])
def test_a_generator_that_stands_for_a_list_is_not_used_up(tmp_path, body):
    assert acugen.load(write_model(tmp_path, f"def f(n: int) -> list[int]: {body}")).f(2) == [0, 1]


def test_nor_is_one_deep_inside_the_result(tmp_path):
    source = """
        @dataclass
        class Table:
            rows: dict[str, Iterable[int]]
        def f(n: int) -> list[Table]:
            return [Table({"a": map(abs, range(n))})]
    """
    assert acugen.load(write_model(tmp_path, source)).f(2)[0].rows == {"a": [0, 1]}


def test_a_decorator_that_hides_the_signature_is_named(tmp_path):
    write_model(tmp_path, "def timed(function):\n return lambda *args: function(*args)", "timing.py")
    source = "from timing import timed\n@timed\ndef f(x: int) -> int: ..."
    with pytest.raises(ModelError, match=r"f: its decorator lacks functools\.wraps"):
        acugen.load(write_model(tmp_path, source))


def test_steps_may_share_an_array_default_or_be_generic(tmp_path):
    source = """
        T, WEIGHTS = typing.TypeVar("T"), np.array([2, 3])
        def scale(x: int, weights: np.ndarray = WEIGHTS) -> int:
            return x * weights.sum()
        def log(x: T) -> T:
            return x
        f = acugen.pipeline(scale, log, scale)
    """
    assert acugen.load(write_model(tmp_path, source, prelude=PRELUDE + ARRAYS)).f(1) == 25


def test_a_pipeline_is_one_method_with_its_steps_parameters(tmp_path):
    source = """
        class Tokens(list): ...
        def split(text: str, separator: str = " ") -> Tokens:
            return Tokens(text.split(separator))
        async def lengths(tokens: Tokens) -> NDArray[np.int64]:
            return np.array([len(token) for token in tokens])
        def top(sizes: np.ndarray, k: int = 1) -> list[int]:
            return sorted(sizes)[-k:]
        longest = acugen.pipeline(split, lengths, top)
    """
    model = acugen.load(write_model(tmp_path, source, prelude=PRELUDE + ARRAYS))
    assert list(vars(model)) == ["longest"]
    assert model.longest("a bcd ef") == [3]
    assert model.longest("a,bcd,ef", separator=",", k=2) == [2, 3]


@pytest.mark.parametrize(
    ("gives", "takes", "fits"),
    [
        ("list[int]", "Sequence[float]", True),
        ("int", "int | None", True),
        ("tuple[int, int]", "Iterable[int]", True),
        ("Literal['a']", "str", True),
        ("Annotated[np.ndarray, Shape('n', 3)]", "Annotated[np.ndarray, Shape(1, 3)]", True),
        ("str", "bytes", False),
        ("int | None", "int", False),
        ("list[str]", "list[int]", False),
        ("tuple[int, str]", "tuple[int, str, int]", False),
        ("NDArray[np.float64]", "NDArray[np.float32]", False),
        ("Annotated[np.ndarray, Shape('n', 3)]", "Annotated[np.ndarray, Shape('n', 4)]", False),
    ],
)
def test_a_pipelines_steps_must_fit(gives, takes, fits):
    source = f"def a() -> {gives}: ...\ndef b(x: {takes}) -> None: ...\np = acugen.pipeline(a, b, name='both')"
    if fits:
        assert list(local_model(source).endpoints) == ["both"]
    else:
        with pytest.raises(ModelError, match=r"demo.py:11: pipeline step b: it takes .* the step before returns"):
            local_model(source)
