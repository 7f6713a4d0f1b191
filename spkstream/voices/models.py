"""Resolves the configured speaker model to a local path, without any network access."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from spkstream.errors import SpkstreamError
from spkstream.runtime.files import write_atomically
from spkstream.voices.data_directory import DataDirectory

NO_MODEL = "none"
DEFAULT_REPOSITORY = "csukuangfj/speaker-embedding-models"
DEFAULT_MODEL = f"{DEFAULT_REPOSITORY}/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
SEGMENTATION_MODEL = "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"
NO_MODEL_HINT = (
    "Without a speaker model only the built-in scorers run, which miss and confuse people several "
    "times as often. `spkstream model fetch` adds it at any time, with no new enrolment."
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/){2,}\w[\w.+-]*\.onnx", re.ASCII)


@dataclass(frozen=True)
class ModelSource:
    """Where a speaker model comes from, and where its file is stored."""

    name: str
    """`none`, an absolute path, or OWNER/REPOSITORY/FILE.onnx on Hugging Face."""
    path: Path | None = None
    """The local file, which for a hub model may not exist yet. None for `none`."""
    on_hub: bool = False

    @property
    def needs_download(self) -> bool:
        return self.on_hub and self.path is not None and not self.path.exists()

    @classmethod
    def from_name(cls, home: DataDirectory, name: str) -> Self:
        """Resolve `name`. An existing file takes precedence over a hub name of the same form."""
        if name.lower() == NO_MODEL:
            return cls(NO_MODEL)
        name = DEFAULT_MODEL if name.lower() == "default" else name
        path = Path(name).expanduser().absolute()
        if path.is_file():
            return cls(str(path), path)
        if _HUB_NAME.fullmatch(name):
            return cls(name, get_download_path(home, name), on_hub=True)
        raise SpkstreamError(
            f"There is no model file {name}. A model is a path, OWNER/REPOSITORY/FILE.onnx on "
            "Hugging Face, `default` or `none`; `spkstream model set` chooses one."
        )

    @classmethod
    def from_setting(cls, home: DataDirectory, setting: str | None) -> Self:
        """Resolve `setting`, or if it is None the choice saved in `home`, or else the default."""
        if setting is None and _get_choice_path(home).exists():
            setting = _get_choice_path(home).read_text(encoding="utf-8").strip()
        return cls.from_name(home, setting or DEFAULT_MODEL)

    def save_choice(self, home: DataDirectory) -> None:
        """Save this model as the one that `from_setting` returns when there is no setting."""
        with home.lock_for_writing():
            write_atomically(_get_choice_path(home), f"{self.name}\n".encode())


def get_download_path(home: DataDirectory, name: str) -> Path:
    return home.models / name.replace("/", "--")


def get_calibration_path(home: DataDirectory, fingerprint: str) -> Path:
    """Return the file that `model calibrate` writes for the network with `fingerprint`."""
    return home.models / f"calibration-{fingerprint}.npz"


def _get_choice_path(home: DataDirectory) -> Path:
    return home.models / "choice.txt"
