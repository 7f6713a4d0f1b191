"""Data derived from a person's audio: speech masks, and each backend's speaker model."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

from spkstream.audio.framing import BoolArray
from spkstream.codec.decoding import decode_recording
from spkstream.errors import SpkstreamError
from spkstream.pipeline.recogniser import Voice
from spkstream.runtime.files import write_atomically
from spkstream.scorers.protocol import Arrays, Backend
from spkstream.segmentation.speech import SpeechMeter
from spkstream.voices.arrays import load_arrays, pack_arrays
from spkstream.voices.manifest import Person, Recording
from spkstream.voices.speech_sample import Excerpt, LabelledRecording, read_sample
from spkstream.voices.store import VoiceStore

CACHE_VERSION = 6
"""Increment it when speech detection, sampling or enrolment changes under the same versions."""
log = logging.getLogger(__name__)


def load_voice(store: VoiceStore, person: Person, backends: Sequence[Backend]) -> Voice:
    """Return the voice of `person`, computing and caching the speaker models that are missing.

    Raises:
        SpkstreamError: A model is missing and a recording is damaged.
    """
    speaker_models: dict[str, Arrays] = {}
    sample = None
    for backend in backends:
        path = _get_model_path(store, person, backend)
        if (cached := load_arrays(path)) is not None:
            speaker_models[backend.name] = cached
            continue
        sample = sample or load_sample(store, person, person.recordings)
        if not sample:
            raise SpkstreamError(f"The recordings of {person.name} hold no speech. Enrol again.")
        speaker_models[backend.name] = backend.enrol_speaker([item.speech for item in sample])
        _save_arrays(store, person, path, speaker_models[backend.name])
    if sample is None and store.list_intact_recordings(person) != person.recordings:
        log.warning(
            "A recording of %s is damaged. Their voice works from the cache: enrol them again.",
            person.name,
        )
    return Voice(
        id=person.id,
        name=person.name,
        speaker_models=speaker_models,
        speech_s=person.speech_s,
        ignored=person.ignored,
    )


def load_sample(
    store: VoiceStore, person: Person, recordings: Sequence[Recording]
) -> list[Excerpt]:
    """Return the speech sample of `recordings`, running speech detection only where not cached."""
    masks = load_arrays(_get_mask_path(store, person)) or {}
    labelled = []
    for recording in recordings:
        path = store.get_verified_path(person, recording)
        mask = masks[recording.id] if recording.id in masks else _detect_speech(path)
        labelled.append(LabelledRecording(recording, path, mask))
    if any(recording.id not in masks for recording in recordings):
        save_speech_masks(store, person, labelled)
    return read_sample(labelled)


def save_speech_masks(
    store: VoiceStore, person: Person, recordings: Sequence[LabelledRecording]
) -> None:
    """Add the masks of `recordings` to the cache of `person`."""
    path = _get_mask_path(store, person)
    masks = (load_arrays(path) or {}) | {item.recording.id: item.speech_mask for item in recordings}
    listed_ids = person.recording_ids
    _save_arrays(store, person, path, {key: masks[key] for key in masks if key in listed_ids})


def _detect_speech(path: Path) -> BoolArray:
    meter = SpeechMeter()
    for chunk in decode_recording(path, str(path)):
        meter.feed(chunk)
    return meter.get_speech_mask()


def _get_mask_path(store: VoiceStore, person: Person) -> Path:
    return store.home.cache / person.id / f"speech.{CACHE_VERSION}.npz"


def _get_model_path(store: VoiceStore, person: Person, backend: Backend) -> Path:
    inputs = CACHE_VERSION, backend.version, [recording.id for recording in person.recordings]
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    return store.home.cache / person.id / f"{backend.name}.{key}.npz"


def _save_arrays(store: VoiceStore, person: Person, path: Path, arrays: Arrays) -> None:
    """Replace every version of the cache entry `path`, unless its audio was erased meanwhile."""
    try:
        with store.home.lock_for_writing():
            if any(
                current.id == person.id and current.recording_ids >= person.recording_ids
                for current in store.read_people()
            ):
                for stale_path in path.parent.glob(f"{path.name.partition('.')[0]}.*"):
                    stale_path.unlink()
                write_atomically(path, pack_arrays(arrays), durable=False)
    except SpkstreamError as error:
        log.warning("The voice of %s is not cached, so starting is slower. %s", person.name, error)
