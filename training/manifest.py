"""Reads the corpus that the manifest lists, and splits it."""

import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from spkstream.audio.framing import FRAMES_PER_S, SAMPLE_RATE, FloatArray
from spkstream.calibration.corpus import Corpus, Speaker, build_sessions, get_session_name

MANIFEST_PATH = Path(__file__).with_name("manifest.toml")


class Dataset(NamedTuple):
    training: Corpus
    held_back: Corpus


def _read_audio(path: Path) -> FloatArray:
    audio, sample_rate = soundfile.read(path, dtype="float32")
    if sample_rate != SAMPLE_RATE or audio.ndim != 1:
        raise ValueError(f"{path} must be mono at {SAMPLE_RATE} Hz.")
    return audio


def _read_speaker(directory: Path, name: str, domain: dict[str, Any]) -> Speaker:
    paths = sorted(directory.rglob("*.*"), key=lambda p: (p.stem != domain.get("enrolment"), p))
    recordings = (
        (get_session_name(directory, path) if domain["sessions"] else "", _read_audio(path))
        for path in paths
    )
    return Speaker(directory.name, name, build_sessions(recordings))


def _read_timings(path: Path) -> np.ndarray:
    """An RTTM file's turns, in order of start: see `Corpus.timings`."""
    rows = np.loadtxt(path, str, usecols=(3, 4, 7))
    frames = np.rint(rows[:, :2].astype(float).cumsum(axis=1) * FRAMES_PER_S)
    turns = np.column_stack([frames, np.unique(rows[:, 2], return_inverse=True)[1]]).astype(int)
    return turns[np.argsort(turns[:, 0])]


def _weigh_speakers(corpus: Corpus, domains: dict[str, Any]) -> Corpus:
    """Each domain gets its `weight`. In it, a speaker with several sessions counts triple."""
    counts = [1 if len(speaker.sessions) < 2 else 3 for speaker in corpus.speakers]
    totals: Counter[str] = Counter()
    for speaker, count in zip(corpus.speakers, counts, strict=True):
        totals[speaker.domain] += count
    speakers = [
        speaker._replace(weight=domains[speaker.domain]["weight"] * count / totals[speaker.domain])
        for speaker, count in zip(corpus.speakers, counts, strict=True)
    ]
    return replace(corpus, speakers=speakers)


def _select_held_back(speakers: list[Speaker], share: float) -> list[bool]:
    """Only speakers with several sessions show how a voice varies, so they are taken first."""
    shuffled = np.random.default_rng(0).permutation(len(speakers))
    ranked = sorted(shuffled, key=lambda index: len(speakers[index].sessions) < 2)
    selected = set(ranked[: round(share * len(speakers))])
    return [index in selected for index in range(len(speakers))]


def read_dataset(corpus_directory: Path, manifest_path: Path = MANIFEST_PATH) -> Dataset:
    manifest: dict[str, Any] = tomllib.loads(manifest_path.read_text())
    speakers, is_held_back = [], []
    with ThreadPoolExecutor() as executor:
        for name, domain in manifest["domains"].items():
            directories = sorted(corpus_directory.glob(domain["speakers"]))
            if not directories:
                raise ValueError(f"{corpus_directory} has no speaker at {domain['speakers']}.")
            futures = [
                executor.submit(_read_speaker, directory, name, domain) for directory in directories
            ]
            found = [future.result() for future in futures]
            speakers += found
            is_held_back += _select_held_back(found, domain["held_back"])
    noises, music, responses = [
        [_read_audio(path) for path in sorted(corpus_directory.glob(manifest[kind]))]
        for kind in ("noises", "music", "impulse_responses")
    ]
    timings = list(map(_read_timings, sorted(corpus_directory.glob(manifest["timings"]))))
    parts = Corpus(speakers, noises, music, responses, timings).split(is_held_back)
    return Dataset(*(_weigh_speakers(part, manifest["domains"]) for part in parts))
