"""Scores `diarize` with nobody enrolled, beside sherpa-onnx's offline diarization.

python -m benchmarks.diarization DIRECTORY MODEL [--threshold T] [--refresh] [--no-peer]

DIRECTORY holds NAME.rttm beside NAME.flac, NAME.opus or NAME.wav. The diarization error rate is
that of pyannote.metrics, over whole recordings, with overlap and without a collar.
"""

import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from benchmarks.arguments import run_main
from benchmarks.corpus import list_directory
from benchmarks.diarization.peer import (
    DEFAULT_THRESHOLD,
    DiarizationResult,
    SherpaDiarizer,
    fetch_segmentation_model,
)
from benchmarks.experiment import measure_cpu_s
from spkstream import Recogniser, SpkstreamError, read_audio
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.evaluation.rttm import read_rttm
from spkstream.pipeline.diarization import SegmentationModel, diarize
from spkstream.scorers.catalogue import choose
from spkstream.scorers.network import SpeakerNetwork

AUDIO_SUFFIXES = (".flac", ".opus", ".wav")
CHUNK_SAMPLES = 10 * SAMPLE_RATE
COMPONENTS = ("false alarm", "missed detection", "confusion")


def build_annotation(segments: Iterable[tuple[float, float, str]]) -> Annotation:
    """Segments of one speaker that overlap are merged."""
    annotation = Annotation()
    for track, (start, end, speaker) in enumerate(segments):
        annotation[Segment(start, end), track] = speaker
    return annotation.support()


def iter_recordings(directory: Path) -> Iterator[Path]:
    for path in list_directory(directory):
        if path.suffix in AUDIO_SUFFIXES and path.with_suffix(".rttm").exists():
            yield path


def run_product(
    recogniser: Recogniser, segmentation_model: SegmentationModel | None, audio: FloatArray
) -> DiarizationResult:
    chunks = np.split(audio, range(CHUNK_SAMPLES, len(audio), CHUNK_SAMPLES))
    return DiarizationResult(
        *measure_cpu_s(partial(diarize, recogniser, chunks, segmentation_model))
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("model", type=Path, help="the speaker model, an ONNX file")
    parser.add_argument("--built-in", action="store_true", help="give spkstream no model")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument(
        "--threshold", type=float, default=DEFAULT_THRESHOLD, help="the peer's, for clustering"
    )
    parser.add_argument("--refresh", action="store_true", help="rerun the peer; it is cached")
    options = parser.parse_args()
    if not (paths := list(iter_recordings(options.directory))):
        raise SpkstreamError(f"{options.directory} has no recording with an RTTM file beside it.")

    backends = choose(network=None if options.built_in else SpeakerNetwork(options.model))
    segmentation_model = None if options.built_in else SegmentationModel(fetch_segmentation_model())
    systems = {"spkstream": partial(run_product, Recogniser(backends, []), segmentation_model)}
    if not options.no_peer:
        cache_directory = user_cache_path("spkstream-benchmarks") / "diarization"
        peer = SherpaDiarizer(options.model, options.threshold, cache_directory)
        systems["sherpa-onnx"] = partial(peer.diarize, refresh=options.refresh)
    metrics = {name: DiarizationErrorRate() for name in systems}
    cpu_times_s, total_s = dict.fromkeys(systems, 0.0), 0.0
    for path in paths:
        audio = read_audio(path)
        reference = build_annotation(read_rttm(path.with_suffix(".rttm"), path.stem))
        extent = Timeline([Segment(0, len(audio) / SAMPLE_RATE)])
        total_s += extent.duration()
        for name, run_system in systems.items():
            segments, cpu_s = run_system(audio)
            hypothesis = build_annotation(segments)
            cpu_times_s[name] += cpu_s
            error_rate = metrics[name](reference, hypothesis, uem=extent)
            print(
                f"{path.stem:16} {name:12} DER {error_rate:6.1%}, "
                f"{len(hypothesis.labels())} speakers of {len(reference.labels())}",
                flush=True,
            )
    for name, metric in metrics.items():
        components = ", ".join(
            f"{kind} {metric[kind] / metric['total']:.1%}" for kind in COMPONENTS
        )
        cpu = f"CPU {cpu_times_s[name]:.1f} s for {total_s:.0f} s of audio"
        print(f"{'all':16} {name:12} DER {abs(metric):6.1%} ({components}), {cpu}")


if __name__ == "__main__":
    run_main(main)
