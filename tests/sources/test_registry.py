import pytest

from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.sources.capture_process import choose_channel_count, find_device
from spkstream.sources.devices import Device, find_room, format_input
from spkstream.sources.registry import open_source, parse_scheme

DEVICES = [
    {"name": name, "max_input_channels": channels}
    for name, channels in [("USB Audio 2", 1), ("USB Audio", 2), ("HDMI", 0), ("Webcam", 1)]
]


def test_the_scheme_of_an_input_is_parsed():
    inputs = "mic", "mic:USB", "-", "RTSP://camera/a", "mic.wav", "take:1.wav"
    assert list(map(parse_scheme, inputs)) == ["mic", "mic", "-", "rtsp", None, None]


def test_an_unknown_scheme_is_named_without_the_password():
    with pytest.raises(SpkstreamError, match="gopher") as error:
        open_source(RoomSettings(input="gopher://me:secret@localhost"))
    assert "secret" not in str(error.value)


def test_a_microphone_is_found_by_part_of_its_name_and_never_guessed():
    assert find_device(DEVICES, "web")["name"] == "Webcam"
    assert find_device(DEVICES, "usb\u00a0audio")["name"] == "USB Audio"
    with pytest.raises(SpkstreamError, match="fits several"):
        find_device(DEVICES, "USB")
    with pytest.raises(SpkstreamError, match=r"Available: .*Webcam"):
        find_device(DEVICES, "HDMI")


def test_a_device_is_configured_without_its_card_number_unless_that_is_ambiguous():
    names = "USB: Audio (hw:1,0)", "Twin: Audio (hw:2,0)", "Twin: Audio (hw:3,0)"
    devices = [Device(name, 1, 48_000, False) for name in names]
    inputs = [format_input(device, devices) for device in devices]
    assert inputs == ["mic:USB: Audio", f"mic:{names[1]}", f"mic:{names[2]}"]
    rooms = {"hall": RoomSettings(input="mic:usb"), "attic": RoomSettings(input=inputs[2])}
    assert [find_room(device, devices, rooms) for device in devices] == ["hall", None, "attic"]


@pytest.mark.parametrize(
    ("max_channels", "channel", "server_channels", "expected"),
    [(1, 0, 0, 1), (6, 0, 0, 6), (32, 0, 4, 4), (32, 0, 1, 1), (128, 0, 0, 2), (6, 1, 0, 2)],
)
def test_every_channel_of_a_microphone_is_captured(
    max_channels, channel, server_channels, expected
):
    assert choose_channel_count(max_channels, channel, server_channels) == expected
