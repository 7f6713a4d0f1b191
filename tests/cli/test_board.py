from spkstream.cli.board import Board
from spkstream.daemon.bus import MessageBus
from spkstream.protocol.messages import Posterior, Turn

COMMON_FIELDS = {"room": "hall", "t": 3.0, "level_db": -30.0, "snr_db": 20.0}


def test_overlapping_speakers_are_shown_until_the_main_turn_ends():
    board, bus = Board(), MessageBus("test")
    ada = {"speaker": "Ada", "posteriors": {"Ada": 0.9, "guest": 0.1}, "turn_id": 1}
    guest = {"speaker": "guest", "posteriors": {"Ada": 0.2, "guest": 0.8}, "turn_id": 2}
    overlap = {"overlap": True, "speakers": ["Ada", "guest"], "activity": {"Ada": 1, "guest": 0.7}}
    board.update(bus.publish(Posterior, **COMMON_FIELDS, **ada, **overlap))
    heading, *bars = board.format_rooms().splitlines()
    assert heading == "hall  speaking: Ada, guest"
    assert [bar.split()[1:] for bar in bars] == [["100%", "Ada"], ["70%", "guest"]]
    guest_turn = bus.publish(Turn, **COMMON_FIELDS, **guest, start=1.0, end=2.0, guest_id="guest-2")
    assert board.update(guest_turn).endswith("guest-2 80%")
    assert "speaking: Ada" in board.format_rooms()
    board.update(bus.publish(Turn, **COMMON_FIELDS, **ada, start=0.0, end=3.0))
    assert "speaking" not in board.format_rooms()
