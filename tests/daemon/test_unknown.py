import numpy as np
import pytest

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    encode_wav,
    join_with_pauses,
    make_white_noise,
    read_corpus_audio,
    read_demo_voice,
)
from harness.waiting import reserve_port, wait_until
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.daemon.unknown_voices import UNKNOWN_RETENTION_S
from spkstream.voices import unknown
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.requests import EnrolmentRequest
from spkstream.voices.unknown import Clip, GuestKey, SpeakerCluster
from tests.daemon.harness import run_daemon, wait_until_async


def make_clip(corpus, reader, index, room, guest_id=None, time=None):
    """Return the reader's 5 s turn number `index`, after 1 s of noise."""
    audio = read_corpus_audio(corpus, READERS[reader], ENROLMENT_RECORDING, 15)
    speech = audio[index * 5 * SAMPLE_RATE :][: 5 * SAMPLE_RATE] + make_white_noise(5)
    audio = np.concatenate([make_white_noise(1), speech])
    guest_key = guest_id and GuestKey(room, guest_id)
    return Clip(room, index if time is None else time, audio, 1.0, guest_key=guest_key)


def cluster_clips(installation, clips):
    snapshot, clusters = RecogniserLoader(installation.build_config()).load(), []
    for clip in clips:
        clusters = unknown.add_clip(clusters, clip, snapshot)
    return sorted((cluster.summarise()["rooms"], cluster.turn_count) for cluster in clusters)


async def wait_for_voices(daemon, count):
    async def list_voices():
        voices = (await daemon.perform("unknown_voices"))["voices"]
        return len(voices) == count and [voices]

    return (await wait_until_async(list_voices))[0]


@pytest.mark.parametrize("with_model", [True, False])
def test_guests_without_an_id_are_clustered_by_voice(installation, corpus, model, with_model):
    installation.model = str(model) if with_model else "none"
    clips = [make_clip(corpus, name, index, name) for index in range(3) for name in ("Ada", "Ben")]
    assert cluster_clips(installation, clips) == [(["Ada"], 3), (["Ben"], 3)]


@pytest.mark.parametrize(
    ("clip_arguments", "expected"),
    [
        ([("Ada", 0, "hall", "guest-1"), ("Ben", 1, "hall", "guest-1")], [(["hall"], 2)]),
        ([("Ada", 0, "hall", "guest-1"), ("Ada", 1, "hall", "guest-2")], [(["hall"], 1)] * 2),
        ([("Ada", 0, "hall", "guest-1"), ("Ada", 1, "den", "guest-2")], [(["den", "hall"], 2)]),
        ([("Ada", 0, "hall", "guest-1"), ("Ben", 1, "hall", "guest-1", 700)], [(["hall"], 1)] * 2),
        (
            [
                ("Ada", 0, "den", "guest-1"),
                ("Ben", 1, "hall", "guest-1"),
                ("Ada", 2, "hall", "guest-1"),
            ],
            [(["den", "hall"], 3)],
        ),
    ],
    ids=["one id", "two ids", "two rooms", "expired id", "id and voice merge"],
)
def test_the_guest_id_decides_within_a_room_and_the_voice_across_rooms(
    installation, corpus, model, clip_arguments, expected
):
    installation.model = str(model)
    clips = [make_clip(corpus, *arguments) for arguments in clip_arguments]
    assert cluster_clips(installation, clips) == expected


async def test_a_recurring_voice_survives_eviction_but_not_expiry_or_a_mute(installation):
    async with run_daemon(installation, ("hall", "den")) as daemon:
        voices, noise = daemon.application._unknown_voices, make_white_noise(1)
        clips = Clip("hall", 0, noise, 0), Clip("den", 60, noise, 0)
        transient = [SpeakerCluster(str(index), None, clips[:1]) for index in range(20)]
        for cluster in (SpeakerCluster("recurring", None, clips, 2), *transient):
            voices.clusters = unknown.insert_cluster(voices.clusters, cluster)
        assert len(voices.clusters) == unknown.MAX_CLUSTERS
        voices.expire_clips(UNKNOWN_RETENTION_S + 30)
        assert [(cluster.id, cluster.audio_s) for cluster in voices.clusters] == [("recurring", 1)]
        daemon.application.context.recent.forget_audio("den")
        assert voices.clusters == []


async def test_unknown_voices_survive_a_reload_and_an_enrolled_one_leaves(
    installation, corpus, model
):
    installation.model = str(model)
    speech = {
        name: read_corpus_audio(corpus, READERS[name], ENROLMENT_RECORDING, 15)
        for name in ("Ada", "Ben")
    }
    async with run_daemon(installation) as first:
        await first.perform("collect_unknown", on=True)
        await first.inject_turn("guest", speech["Ada"][: 5 * SAMPLE_RATE], guest_id="guest-1")
        (ada,) = await wait_for_voices(first, 1)
        await first.inject_turn("guest", speech["Ben"][: 5 * SAMPLE_RATE], guest_id="guest-2")
        voices = await wait_for_voices(first, 2)
    async with run_daemon(installation, previous=first) as second:
        assert await second.perform("unknown_voices") == {"collecting": True, "voices": voices}
        recording = encode_wav(speech["Ben"][5 * SAMPLE_RATE :])
        await second.perform("enrol", enrolments=[EnrolmentRequest("Ben", [("it", recording)])])
        assert await wait_for_voices(second, 1) == [ada]


async def test_a_guests_command_in_a_proxy_only_room_is_collected_once(installation):
    rooms = {"porch": {"proxy": f"127.0.0.1:{reserve_port()}"}}
    wyoming = {"upstream": f"tcp://127.0.0.1:{reserve_port()}"}
    async with run_daemon(installation, rooms, wyoming=wyoming) as daemon:
        await daemon.perform("collect_unknown", on=True)
        await daemon.send_command(read_demo_voice("Ada", 3), "guest", "porch")
        (voice,) = await wait_for_voices(daemon, 1)
        assert (voice["rooms"], voice["turns"], voice["audio_s"]) == (["porch"], 1, 3)


def test_the_command_line_ignores_an_unknown_voice_and_turning_off_deletes_the_rest(installation):
    daemon = installation.start_daemon("--input", "-")
    installation.run("unknown", "on")
    daemon.send_audio(join_with_pauses(read_demo_voice("Ada"), read_demo_voice("Ben")))
    wait_until(lambda: len(installation.send_request("unknown_voices")["voices"]) >= 2)
    first, *_ = installation.run_json("unknown")
    assert "Ignored voice 1" in installation.run("unknown", "ignore", first["id"])
    remaining = installation.send_request("unknown_voices")["voices"]
    assert remaining
    assert first["id"] not in [voice["id"] for voice in remaining]
    assert installation.send_request("collect_unknown", on=False)["voices"] == []
