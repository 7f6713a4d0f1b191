"""`python -m benchmarks.soak CORPUS MODEL [--hours 24]`. It needs PulseAudio and mosquitto."""

import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.arguments import create_parser, run_main
from benchmarks.simulator import Household
from benchmarks.soak.faults import STDIN_ROOM, FaultInjector, generate_faulty_audio
from harness.installation import Installation
from harness.processes import count_open_files, count_threads, read_cpu_s, read_memory_mb
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.events import GUEST
from spkstream.pipeline.diarization import SpeakerSegment
from spkstream.protocol.messages import Message, Turn

CONVERSATION_MINUTES = 10, 30, 50
FAULTY_AUDIO_MINUTE = 20
FILE_COUNT_SAMPLES = 10  # the minimum counts, since a reconnection briefly holds extra files


class HourReport(NamedTuple):
    hour: int
    heap_mb: float
    open_files: int
    threads: int
    cpu_s: float
    turns: int
    correct_count: int
    misnamed_count: int
    missed_messages: int


def score_turns(reference: Sequence[SpeakerSegment], turns: Sequence[Turn]) -> tuple[int, int]:
    """Count correct and misnamed segments, each by the turn that overlaps it most."""
    correct_count = misnamed_count = 0
    for segment in reference:
        overlaps = [min(turn.end, segment.end) - max(turn.start, segment.start) for turn in turns]
        max_overlap = max(overlaps, default=0)
        speaker = turns[overlaps.index(max_overlap)].speaker if max_overlap > 0 else None
        correct_count += speaker == segment.speaker
        misnamed_count += speaker not in (segment.speaker, GUEST, None)
    return correct_count, misnamed_count


class SoakRun:
    def __init__(self, injector: FaultInjector, household: Household) -> None:
        self._injector, self._household, self._sample_count = injector, household, 0
        self._next_seq: dict[str, int] = {}

    def run_hour(self, hour: int, seed: int) -> HourReport:
        injector, household, reference = self._injector, self._household, list[SpeakerSegment]()
        pid, end_s = injector.daemon.process.pid, 3600 * hour
        start_cpu_s = read_cpu_s(pid)
        while (now_s := self._sample_count / SAMPLE_RATE) < end_s:
            minute = int(now_s // 60 % 60)
            if minute in CONVERSATION_MINUTES:
                audio, segments = household.simulate_conversation(60, 60 * seed + minute)
                reference += [
                    SpeakerSegment(now_s + start, now_s + end, name)
                    for start, end, name in segments
                ]
                self._send_audio(audio)
            elif minute == FAULTY_AUDIO_MINUTE:
                for audio in generate_faulty_audio(household.guest_enrolment):
                    self._send_audio(audio)
            else:  # the noise changes every ten minutes
                self._send_audio(household.generate_noise(60 - now_s % 60, 6 * seed + minute // 10))
            if minute == 40:
                injector.exercise_controls(household.guest_enrolment[: 4 * SAMPLE_RATE])
                for outage in (
                    injector.outages
                    if hour == 1
                    else [injector.outages[-hour % len(injector.outages)]]
                ):
                    outage()
        turns = [
            turn
            for turn in injector.daemon.messages
            if isinstance(turn, Turn) and turn.room == STDIN_ROOM
        ]
        missed = self._count_missed_messages(injector.daemon.messages)
        injector.daemon.messages.clear()
        injector.daemon.skip_received()
        files = min(time.sleep(0.02) or count_open_files(pid) for _ in range(FILE_COUNT_SAMPLES))
        resources = (
            read_memory_mb(pid, "Anonymous"),
            files,
            count_threads(pid),
            read_cpu_s(pid) - start_cpu_s,
        )
        return HourReport(hour, *resources, len(reference), *score_turns(reference, turns), missed)

    def _count_missed_messages(self, messages: Sequence[Message]) -> int:
        missed = 0
        for message in messages:
            missed += message.seq - self._next_seq.get(message.topic, message.seq)
            self._next_seq[message.topic] = message.seq + 1
        return missed

    def _send_audio(self, audio: FloatArray) -> None:
        self._injector.daemon.send_audio(audio)
        self._injector.daemon.skip_received()
        self._sample_count += len(audio)


def run_soak(corpus: Path, model: Path, hours: int) -> None:
    household = Household(corpus)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        installation = stack.enter_context(Installation(directory, model.resolve()))
        installation.enrol(household.enrolments)
        injector = FaultInjector(installation, stack)
        run = SoakRun(injector, household)
        print(*HourReport._fields, sep="\t")
        for hour in range(1, hours + 1):
            # The last hour repeats the first, so that the two differ only in the daemon's age.
            row = run.run_hour(hour, seed=1 if hour == hours else hour)
            print(*(round(value, 1) for value in row), sep="\t", flush=True)
        injector.daemon.stop()
        for name, detection_times_s in injector.detection_times_s.items():
            print(
                f"{name}, {len(detection_times_s)} times: "
                f"no-audio within {max(detection_times_s):.1f} s, "
                f"listening again within {max(injector.recovery_times_s[name]):.1f} s"
            )
        print(injector.daemon.log, file=sys.stderr)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--hours", type=int, default=24)
    run_soak(**vars(parser.parse_args()))


if __name__ == "__main__":
    run_main(main)
