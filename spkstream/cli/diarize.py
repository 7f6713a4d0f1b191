"""`spkstream diarize`"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spkstream.cli.display import print_table, show_progress
from spkstream.cli.options import ConfigFile, JsonFlag
from spkstream.cli.plotting import validate_plot_path
from spkstream.errors import SpkstreamError
from spkstream.progress import Progress

if TYPE_CHECKING:
    from spkstream.audio.framing import FloatArray
    from spkstream.pipeline.diarization import SpeakerSegment


def register_commands(app: typer.Typer) -> None:
    app.command("diarize")(diarize_file)


def diarize_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording, of any length.")],
    as_rttm: Annotated[bool, typer.Option("--rttm", help="Print RTTM.")] = False,
    as_srt: Annotated[bool, typer.Option("--srt", help="Print SubRip subtitles.")] = False,
    as_vtt: Annotated[bool, typer.Option("--vtt", help="Print WebVTT subtitles.")] = False,
    as_json: JsonFlag = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw a timeline.")] = None,
    config: ConfigFile = None,
) -> None:
    """Say who spoke when in a recording: members by name, others as guest-1 and so on."""
    from spkstream.evaluation.rttm import format_rttm
    from spkstream.evaluation.subtitles import format_srt, format_timestamp, format_webvtt

    if as_rttm + as_srt + as_vtt + as_json > 1:
        raise SpkstreamError("Give only one of --rttm, --srt, --vtt and --json.")
    if plot:
        validate_plot_path(plot)
    segments, duration_s = _run_diarization(file)
    talk_times_s = _sum_talk_times(segments)
    if as_json:
        result = {
            "file": str(file),
            "duration_s": duration_s,
            "segments": [segment._asdict() for segment in segments],
            "talk_time_s": talk_times_s,
        }
        typer.echo(json.dumps(result))
    elif as_rttm or as_srt or as_vtt:
        format_subtitles = format_srt if as_srt else format_webvtt
        text = format_rttm(segments, file.stem) if as_rttm else format_subtitles(segments)
        typer.echo(text.encode(errors="replace"), nl=False)  # UTF-8 in every locale
    elif segments:
        rows = [[*map(format_timestamp, (start, end)), name] for start, end, name in segments]
        print_table(["start", "end", "speaker"], rows)
        typer.echo()
    if not as_json:
        _print_talk_times(talk_times_s, file, to_stderr=as_rttm or as_srt or as_vtt)
    if plot:
        from spkstream.evaluation.plots import save_timeline_plot

        save_timeline_plot(plot, list(talk_times_s), segments, duration_s)


def _run_diarization(file: Path) -> tuple[list["SpeakerSegment"], float]:
    """Return the segments and the duration of `file`, in seconds rounded to milliseconds."""
    from spkstream.audio.framing import SAMPLE_RATE
    from spkstream.codec.decoding import decode_recording, probe_duration_s
    from spkstream.config.loading import load_config
    from spkstream.evaluation.subtitles import format_timestamp
    from spkstream.pipeline.diarization import SpeakerSegment, diarize
    from spkstream.voices.diarization_models import fetch_diarization_models
    from spkstream.voices.loading import RecogniserLoader

    declared_s, position_s = probe_duration_s(file), 0.0

    def iter_chunks() -> Iterator["FloatArray"]:
        nonlocal position_s
        for chunk in decode_recording(file, str(file)):
            fraction = position_s / declared_s if declared_s else 0.0
            report(Progress(f"{format_timestamp(position_s)[:-4]} diarized", fraction))
            yield chunk
            position_s += len(chunk) / SAMPLE_RATE
        report(Progress("Clustering speakers", 1.0))

    with show_progress() as report:
        loader = RecogniserLoader(load_config())
        segmentation_model = fetch_diarization_models(loader, report)
        segments = diarize(loader.load().recogniser, iter_chunks(), segmentation_model)
    rounded = [
        SpeakerSegment(round(start, 3), round(end, 3), name) for start, end, name in segments
    ]
    return rounded, round(position_s, 3)


def _sum_talk_times(segments: Sequence["SpeakerSegment"]) -> dict[str, float]:
    """Return each speaker's seconds of speech, in descending order."""
    totals_s: dict[str, float] = defaultdict(float)
    for start, end, speaker in segments:
        totals_s[speaker] += end - start
    return {name: round(totals_s[name], 3) for name in sorted(totals_s, key=lambda n: -totals_s[n])}


def _print_talk_times(talk_times_s: dict[str, float], file: Path, *, to_stderr: bool) -> None:
    from spkstream.evaluation.subtitles import format_timestamp

    total_s = sum(talk_times_s.values())
    if not total_s:
        typer.echo(f"No speech was detected in {file}.", err=True)
        return
    typer.echo("talk time     percent  speaker", err=to_stderr)
    for name, time_s in talk_times_s.items():
        typer.echo(f"{format_timestamp(time_s)}  {time_s / total_s:7.0%}  {name}", err=to_stderr)
