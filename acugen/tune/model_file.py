"""A Python or ONNX file as the subject of tuning. Its settings are kept in a file beside it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from acugen.bench import files
from acugen.bench.load.calls import Address, Request
from acugen.bench.load.fleet import Fleet
from acugen.common.files import locate
from acugen.serve.settings import Settings, read_tuned, tuned_bytes, tuned_path
from acugen.tune.settings import Setting, Space
from acugen.tune.subjects import UNTUNED, Launch
from acugen.wire import media

_CODE_AND_WEIGHTS = {".py", ".onnx", ".data", ".pt", ".pth", ".safetensors"}


class ModelFile:
    def __init__(self, path: Path) -> None:
        self._given, self._path = path, locate(path)
        self.name = self._path.parent.name if path.stem.lower() == "model" else path.stem
        files.check_writable(tuned_path(path))

    def earlier(self) -> Setting:
        texts = {name: text for name, text in read_tuned(self._path).items() if text != UNTUNED[name]}
        settings = Settings.only(texts)
        return Setting(**{name: getattr(settings, name) for name in texts})

    def files(self) -> list[Path]:
        neighbours = (each for each in self._path.parent.iterdir() if each.suffix.lower() in _CODE_AND_WEIGHTS)
        return sorted({self._path, *filter(Path.is_file, neighbours)})

    def survey(self, fleet: Fleet, address: Address) -> list[str]:
        ((metadata,),) = fleet.ask(address, [Request(media.METADATA_PATH)])
        return list(json.loads(metadata)["acugen"]["providers"])

    def narrowed(self, space: Space) -> Space:
        return space

    @contextlib.contextmanager
    def under(self, setting: Setting) -> Iterator[Launch]:
        yield self._path, UNTUNED | setting.texts

    def check_out(self, out: Path) -> None:
        pass

    def keep(self, setting: Setting, out: Path) -> str:
        path = tuned_path(self._given)
        if not setting.options and not path.exists():
            return "No settings were written."
        files.save(path, tuned_bytes(setting.texts))
        return f"`acugen serve` and `acugen push` now take {setting} from {path}."
