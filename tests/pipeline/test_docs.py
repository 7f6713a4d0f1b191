import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.audio import (
    ENROLMENT_RECORDING,
    MEMBERS,
    make_conversation,
    read_corpus_audio,
    write_wav,
)

PAGE = Path(__file__).parents[2] / "docs/python.md"


@pytest.mark.parametrize(
    "code", re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S), ids=["home", "no home"]
)
def test_the_python_examples_name_the_speaker(code, corpus_installation, corpus, model):
    write_wav(corpus_installation.directory / "talk.wav", make_conversation(corpus, "Ada"))
    write_wav(
        corpus_installation.directory / "ada.wav",
        read_corpus_audio(corpus, MEMBERS["Ada"], ENROLMENT_RECORDING, 20),
    )
    (corpus_installation.directory / "model.onnx").symlink_to(model)
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(
        command, cwd=corpus_installation.directory, env=corpus_installation.env, text=True
    )
    assert output.endswith("Ada\n")
