"""What is learnt from source alone, as it must be for code that never runs during a build."""

import pytest

from acugen.bundle.files import FileSet, ModelFolder
from acugen.bundle.named_files import NamedFiles
from acugen.bundle.observe import Activity
from acugen.bundle.sources import Sources
from acugen.errors import ModelError
from tests.bundle.helpers import LFS_POINTER, write_model, write_onnx

WEIGHTS = dict.fromkeys(["net.pt", "other.pt", "weights/small.pt", "weights/large.pt"], "w")


def choose(folder, source, files=None, include=()):
    model_folder = ModelFolder(write_model(folder, source, files))
    warnings = []
    chosen = FileSet(model_folder, Activity())
    sources = Sources(model_folder, Activity(), ["echo"])
    sources.add("model.py")
    chosen.add_included(include)
    chosen.add(sources.trees)
    NamedFiles(model_folder, sources, chosen, warnings).choose()
    chosen.add_external_data()
    return set(chosen.chosen) - {"model.py"}, "\n".join(warnings + chosen.omissions())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("torch.load('./net.pt')", {"net.pt"}),
        ("NETS = {'other.pt': 'net.pt'}", {"net.pt"}),
        ("def setup(path='net.pt'): torch.load(path)", {"net.pt"}),
        ("torch.load(os.environ.get('WEIGHTS', 'net.pt'))", {"net.pt"}),
        ("torch.load(Path(__file__).with_name('net.pt'))", {"net.pt"}),
        ("DIR = Path(__file__).resolve().parent / 'weights'\nload(DIR / 'small.pt')", {"weights/small.pt"}),
        ("load(os.path.join(os.path.dirname(__file__), 'weights', 'small.pt'))", {"weights/small.pt"}),
        ("HERE = Path(__file__).parent\nload(f'{HERE}/weights/small.pt')", {"weights/small.pt"}),
        ("load(some_folder() / 'net.pt')", {"net.pt"}),
        ("def setup(size): load(f'weights/{size}.pt')", {"weights/small.pt", "weights/large.pt"}),
        ("for name in ['small.pt']: load(Path('weights') / name)", {"weights/small.pt"}),
        ("x = 'Loaded ' + str(load('net.pt' if big else 'other.pt'))", {"net.pt", "other.pt"}),
        ("Net.from_pretrained('weights')", {"weights/small.pt", "weights/large.pt"}),
        ("torch.save(net, 'net.pt')", set()),
        ("'''Uses net.pt'''\nprint('net.pt')\nx = options['weights']\ny = '.' + 'x' * 9\nz = '\\0'", set()),
        (f"text = {'long ' * 200!r}", set()),
        ("def train(): load('other.pt')\ndef main(): train()\nif __name__ == '__main__': load('net.pt')", set()),
        ("def setup(): load('net.pt')\nModel(setup=setup)\nif __name__ == '__main__': setup()", {"net.pt"}),
    ],
)
def test_weights_named_in_the_source(tmp_path, source, expected):
    chosen, warnings = choose(tmp_path, source, WEIGHTS)
    assert chosen == expected
    assert warnings == ""


def test_local_modules_are_followed_and_name_files_from_where_they_are(tmp_path):
    needed = {
        "pkg/__init__.py": "from . import net",
        "pkg/net.py": "from .deep.leaf import f\nload(Path(__file__).parent / 'net.pt')",
        "pkg/deep/leaf.py": "from ..net import x",
        "pkg/net.pt": "w",
        "namespace/part.py": "",
        "legacy.py": "# coding: latin-1\r\nname = 'é'\r\n".encode("latin-1"),
    }
    source = "def f():\n import pkg\n from namespace import part\n importlib.import_module('legacy')"
    assert choose(tmp_path, source, needed | {"pkg/train.py": "", "net.pt": "w"})[0] == set(needed)


def test_labels_that_are_read_go_in_and_other_named_files_are_reported(tmp_path):
    source = (
        "open('labels.txt')\nread_csv('patients.csv')\nopen('/etc/hosts')\nload('../outside.pt')\nopen(f'fonts/{x}')"
    )
    files = dict.fromkeys(["labels.txt", "patients.csv", "../outside.pt", "fonts/a"], "x")
    chosen, warnings = choose(tmp_path / "m", source, files)
    assert chosen == {"labels.txt"}
    assert "model.py:2: patients.csv is named but left out" in warnings
    assert "model.py:4: ../outside.pt is outside the model's folder" in warnings
    assert "model.py:5: fonts is named but left out" in warnings
    assert len(warnings.splitlines()) == 3


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        ("PATH = 'gone.pt'\ndef setup(): torch.load(PATH)", {}, "gone.pt does not exist"),
        ("def setup():\n ort.InferenceSession(str(Path(__file__).parent / 'gone.onnx'))", {}, "gone.onnx does not"),
        ("def setup():\n torch.load('net.pt')", {"net.pt": LFS_POINTER}, "net.pt is a Git LFS pointer"),
        ("def setup():\n session('net.onnx')", {"net.onnx": "<!DOCTYPE html>"}, "not a valid ONNX model"),
        ("def setup():\n session('net.onnx')", {"net.onnx": ""}, "not a valid ONNX model"),
    ],
)
def test_unusable_weights_are_refused_with_their_line(tmp_path, source, files, message):
    with pytest.raises(ModelError, match=message) as caught:
        choose(tmp_path, source, files)
    assert caught.value.location == f"{tmp_path / 'model.py'}:2"


@pytest.mark.parametrize(
    "source",
    [
        "urlretrieve(URL, 'gone.pt')\nload('gone.pt')",
        "P = Path('gone.pt')\nif not P.exists(): fetch()\nload(P)",
        "load(hf_hub_download('org/repo', 'gone.pt'))",
        "archive.extractall()\nload('gone.pt')",
        "Net.from_pretrained('org/repo', file_name='gone.onnx')",
        "open('gone.bin', 'wb')",
        "load('https://example.com/gone.pt')",
        "try: load('gone.pt')\nexcept OSError: pass",
        "load('/mnt/volume/gone.pt')",
    ],
)
def test_a_missing_file_that_may_yet_appear_is_not_refused(tmp_path, source):
    assert choose(tmp_path, source)[0] == set()


def test_external_data_comes_along_and_is_named_when_missing(tmp_path):
    write_onnx(tmp_path / "nets/net.onnx", side_file="net.weights-0")
    assert choose(tmp_path, "session('nets/net.onnx')")[0] == {"nets/net.onnx", "nets/net.weights-0"}
    (tmp_path / "nets/net.weights-0").unlink()
    with pytest.raises(ModelError, match=r"keeps weights in nets/net\.weights-0, which does not exist"):
        choose(tmp_path, "session('nets/net.onnx')")


def test_include_takes_folders_and_globs_without_clutter_or_secrets(tmp_path):
    wanted = ["assets/a.csv", "assets/deep/b [1].csv", "top.txt", "named.key"]
    clutter = [".venv/pyvenv.cfg", "env/pyvenv.cfg", "env/x.txt", "assets/__pycache__/a.pyc", "assets/m.acugen.lock"]
    generated = ["generated/m/.acugen-files.json", "generated/m/requirements.txt"]
    files = dict.fromkeys([*wanted, *clutter, *generated, "assets/.env", "hf_token.txt"], "x")
    files["assets/innocent.pem"] = "-----BEGIN EC PRIVATE KEY-----"
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/loop").symlink_to(tmp_path)
    chosen, warnings = choose(tmp_path, "", files, include=["assets", "**/*.txt", "named.key"])
    assert chosen == set(wanted)
    for name in ("assets/.env", "hf_token.txt", "innocent.pem"):
        assert f"{name} looks like a secret" in warnings


@pytest.mark.parametrize(("pattern", "message"), [("*.csv", "matches nothing"), ("../x", "is outside")])
def test_a_useless_include_is_refused(tmp_path, pattern, message):
    with pytest.raises(ModelError, match=message):
        choose(tmp_path, "", include=[pattern])
