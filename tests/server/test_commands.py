"""`correct`, `history` and `reload`, against a daemon in its own process."""

import csv
import io
import socket

from harness.audio import join_with_pauses, read_demo_voice
from harness.waiting import reserve_port

CONFIG = '[web]\nlisten = false\n[rooms.hall]\ninput = "-"\n'


def test_a_correction_shows_in_the_history_with_and_without_the_daemon(synthetic_installation):
    installation = synthetic_installation
    installation.write_config(CONFIG)
    assert "history on" in installation.run_failing("history")
    assert "Retention, in days: 7" in installation.run("history", "on", "--days", "7")
    daemon = installation.start_daemon()
    daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 3)))
    turn = daemon.wait_for("turn")
    output = installation.run("correct", "=Cy", "--new", "--yes", "--turn", turn.turn_id)
    assert f"Turn {turn.turn_id} in hall is now =Cy" in output
    row, *_ = installation.run_json("history", "--since", "1h")
    assert (row["room"], row["speaker"], row["corrected"]) == ("hall", "=Cy", True)
    ada_id = installation.send_request("people")[0]["id"]
    daemon.send_audio(join_with_pauses(read_demo_voice("Ben", 2)))
    installation.run(
        "correct",
        "Ada",
        "--turn",
        daemon.wait_for("turn", lambda later: later.start > turn.end).turn_id,
    )
    database_path = installation.home.path / "history.sqlite"
    installation.send_request("remove", name="Ada", undoable=True)
    assert ada_id.encode() in database_path.read_bytes()
    daemon.stop()
    assert ada_id.encode() not in database_path.read_bytes()
    text = installation.run("history", "--csv").removeprefix("\ufeff")
    assert next(csv.DictReader(io.StringIO(text)))["speaker"] == "'=Cy"


def test_reload_reports_a_taken_port_and_keeps_the_recent_turns(synthetic_installation):
    installation = synthetic_installation
    installation.write_config(CONFIG)
    daemon = installation.start_daemon()
    daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 2)))
    turn = daemon.wait_for("turn")
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{udp_socket.getsockname()[1]}"
        udp_room = f'[rooms.porch]\ninput = "udp://{address}"\n'
        installation.write_config(CONFIG + udp_room)
        error = installation.run_failing("reload")
    assert f"The old configuration stays. Cannot listen on {address}" in error
    assert installation.send_request("reload_status")["boot"] == turn.boot
    for _ in range(2):  # the second time, the daemon itself holds the port
        assert installation.run("reload") == "Reloaded. Rooms: hall, porch.\n"
    with socket.create_server(("127.0.0.1", port := reserve_port())):
        installation.write_config(CONFIG.replace("false", f'"127.0.0.1:{port}"'))
        assert "The old configuration stays" in installation.run_failing("reload")
    assert [room["room"] for room in installation.send_request("status")] == ["hall", "porch"]
    first_turn = installation.send_request("turns")[0]
    assert (first_turn["time"], first_turn["correctable"]) == (turn.time, True)
    daemon.stop()
