"""Measures the enrolment checks: python -m benchmarks.enrolment_checks CORPUS MODEL [PART...]

outcomes  Each evaluation reader is enrolled from one recording. Another is then added to the same
          reader, to the next reader and to a new name, and reviewed alone and with the next reader
          in its last third. It counts the refusals and warnings.
scores    The quantiles of the log-likelihood ratios that spkstream/voices/thresholds.py is set on,
          for background readers and for training actors, who share one studio.

"room" speech is reverberated and has noise at an SNR of 10 dB.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.arguments import create_parser, parse_parts, run_main
from benchmarks.corpus import list_directory, read_directory
from spkstream import read_audio
from spkstream.audio.augmentation import (
    apply_impulse_response,
    generate_coloured_noise,
    generate_impulse_response,
)
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.config.loading import validate_config
from spkstream.pipeline.recogniser import Voice
from spkstream.progress import ignore_progress
from spkstream.voices import verification
from spkstream.voices.enrolment import PreparedEnrolment, encode_flac, prepare_recordings
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.manifest import Person
from spkstream.voices.quality import review_enrolment
from spkstream.voices.segments import cut_segments, score_segments
from spkstream.voices.speech_sample import read_sample

SPEAKER_COUNT = 20
RECORDING_SAMPLES = 18 * SAMPLE_RATE
ROOM_SNR_DB = 10


class Speaker(NamedTuple):
    name: str
    enrolment: FloatArray
    test: FloatArray


def read_readers(directory: Path, min_samples: int) -> list[Speaker]:
    """Read the first readers whose first two recordings have `min_samples` each."""
    speakers: list[Speaker] = []
    for reader in list_directory(directory):
        if len(speakers) < SPEAKER_COUNT and len(chapters := list_directory(reader)) > 1:
            pair = [
                np.concatenate(read_directory(path))[:RECORDING_SAMPLES] for path in chapters[:2]
            ]
            if min(map(len, pair)) >= min_samples:
                speakers.append(Speaker(reader.name, *pair))
    return speakers


def read_actors(directory: Path) -> list[Speaker]:
    """Read actors, to enrol in a neutral voice and test in a happy one."""
    return [
        Speaker(path.name, read_audio(path / "neu.opus"), read_audio(path / "hap.opus"))
        for path in islice(list_directory(directory), SPEAKER_COUNT)
    ]


def simulate_room(audio: FloatArray, rng: np.random.Generator) -> FloatArray:
    reverberant = apply_impulse_response(audio, generate_impulse_response(rng))
    noise_rms = reverberant.std() * 10 ** (-ROOM_SNR_DB / 20)
    return (reverberant + noise_rms * generate_coloured_noise(rng, len(audio))).astype(np.float32)


def prepare_enrolment(audio: FloatArray, loader: RecogniserLoader) -> PreparedEnrolment:
    files = [("test", encode_flac(audio))]
    return PreparedEnrolment("New", prepare_recordings("New", files, loader.home, ignore_progress))


def enrol_speakers(speakers: Sequence[Speaker], loader: RecogniserLoader) -> list[Voice]:
    backends = loader.load_backends().backends
    return [Voice.learn(speaker.name, [speaker.enrolment], backends) for speaker in speakers]


def count_outcomes(speakers: Sequence[Speaker], loader: RecogniserLoader) -> Counter[str]:
    """Count the refusals and warnings of each kind."""
    backend_set, rng = loader.load_backends(), np.random.default_rng(0)
    voices = enrol_speakers(speakers, loader)
    people = [Person(id=f"{index:016x}", name=voice.name) for index, voice in enumerate(voices)]
    everyone = dict(zip(people, voices, strict=True))
    counts: Counter[str] = Counter()
    for index, (person, speaker) in enumerate(zip(people, speakers, strict=True)):
        enrolment = prepare_enrolment(speaker.test, loader)
        in_room = prepare_enrolment(simulate_room(speaker.test, rng), loader)
        others = {other: voice for other, voice in everyone.items() if other != person}
        for label, prepared, target, enrolled in (
            ("own recording", enrolment, person, everyone),
            ("own room recording", in_room, person, everyone),
            ("a new person", enrolment, None, others),
            ("a stranger's recording", enrolment, people[index - 1], others),
            ("another member's recording", enrolment, people[index - 1], everyone),
            ("a member under a new name", enrolment, None, everyone),
        ):
            counts[f"refused: {label}"] += bool(
                verification.find_conflicts(
                    prepared, target, enrolled, backend_set, allow_similar=False
                )
            )
        sample = read_sample(enrolment.recordings)
        for warning in review_enrolment(voices[index], sample, voices, backend_set):
            whom = {None: "alone", person.name: "themselves"}.get(warning.other_name, "another")
            counts[f"{warning.kind}: {whom}"] += 1
        cut = 2 * RECORDING_SAMPLES // 3
        mixed = np.concatenate([speaker.test[:cut], speakers[index - 1].test[cut:]])
        sample = read_sample(prepare_enrolment(mixed, loader).recordings)
        warnings = review_enrolment(voices[index], sample, [], backend_set)
        counts["second_voice: mixed"] += any(item.kind == "second_voice" for item in warnings)
    return counts


def print_score_quantiles(
    label: str, speakers: Sequence[Speaker], loader: RecogniserLoader
) -> None:
    """Print the two statistics of the check, for a speaker's own voice and for the others."""
    voices, rng = enrol_speakers(speakers, loader), np.random.default_rng(0)
    is_own = np.eye(len(speakers), dtype=bool)
    for condition in ("clean", "room"):
        llrs = []
        for speaker in speakers:
            audio = simulate_room(speaker.test, rng) if condition == "room" else speaker.test
            sample = read_sample(prepare_enrolment(audio, loader).recordings)
            segments = cut_segments(sample, verification.SEGMENT_COUNT)
            llrs.append(score_segments(segments, voices, loader.load_backends()).llrs)
        for statistic in (np.max, np.median):
            matrix = np.array([statistic(rows, axis=0) for rows in llrs])
            own, other = (
                np.quantile(matrix[mask], (0, 0.1, 0.5, 0.9, 1)).round(1).tolist()
                for mask in (is_own, ~is_own)
            )
            print(f"  {label}, {condition}, {statistic.__name__}: own {own}, others {other}")


def main() -> None:
    arguments = parse_parts(create_parser(__doc__), ("outcomes", "scores"))
    for model in (str(arguments.model), "none"):
        with tempfile.TemporaryDirectory() as home:
            table = {"home": home, "recognition": {"model": model}}
            loader = RecogniserLoader(validate_config(table, "The benchmark"))
            print(f"Model {model}")
            if "outcomes" in arguments.parts:
                readers = read_readers(arguments.corpus / "speech", RECORDING_SAMPLES)
                for outcome, count in sorted(count_outcomes(readers, loader).items()):
                    print(f"  {outcome}: {count} for {len(readers)} readers")
            if "scores" in arguments.parts:
                print("  Quantiles 0, 0.1, 0.5, 0.9 and 1 of a statistic over three segments")
                readers = read_readers(arguments.corpus / "background", 5 * SAMPLE_RATE)
                print_score_quantiles("readers", readers, loader)
                actors = read_actors(arguments.corpus / "training/moods")
                print_score_quantiles("actors", actors, loader)


if __name__ == "__main__":
    run_main(main)
