"""`rooms`, `mqtt` and `init --force`, as a user runs them."""

import socket

from harness.servers import PASSWORD, USER
from harness.waiting import reserve_port
from spkstream.config.loading import load_config


def list_running_rooms(installation):
    return [room["room"] for room in installation.send_request("status")]


def test_rooms_and_a_broker_are_added_to_a_running_daemon(installation, broker):
    original = f'# Ours\n[rooms.hall]\ninput = "udp://127.0.0.1:{reserve_port()}"\n'
    path = installation.write_config(original)
    installation.start_daemon()
    installation.run("rooms", "add", "Living Room", "--input", f"udp://127.0.0.1:{reserve_port()}")
    assert list_running_rooms(installation) == ["hall", "living_room"]

    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        taken_input = f"udp://127.0.0.1:{taken.getsockname()[1]}"
        errors = installation.run_failing("rooms", "add", "attic", "--input", taken_input)
    assert "Cannot listen" in errors
    assert "attic" not in path.read_text()

    command = "mqtt", "set", f"127.0.0.1:{broker.port}", "--username", USER, "--password-stdin"
    status, _, errors = installation.run_unchecked(*command, stdin=b"typo\n")
    assert (status, "Nothing was saved" in errors) == (1, True)
    installation.run(*command, stdin=f"{PASSWORD}\r\n".encode())
    assert installation.send_request("get_setup")["mqtt"]["has_password"]

    setup = installation.send_request("remove_room", name="living_room")
    assert [room["name"] for room in setup["rooms"]] == ["hall"]
    assert path.read_text().startswith(original)


def test_a_microphone_is_chosen_by_its_level_with_no_daemon_and_no_file(installation, microphone):
    installation.env |= microphone.env
    output = installation.run("rooms", "add", "Küche", stdin=b"\ny\n")
    assert "It gives pure silence" in output
    assert [(room["name"], room["input"]) for room in installation.run_json("rooms")] == [
        ("kuche", "mic")
    ]


def test_init_with_force_keeps_comments_sections_and_the_data_directory(installation):
    del installation.env["SPKSTREAM_MODEL"], installation.env["SPKSTREAM_HOME"]
    original = (
        f'# Ours\nhome = "{installation.home.path}"\n\n[rooms.porch]  # outside\n'
        f'input = "rtsp://127.0.0.1/porch"\n\n# Slowly\n[presence]\nfade_s = 900\n'
    )
    path = installation.write_config(original)
    output = installation.run("init", "--yes", "--force", "--network")
    assert "#token=" in output
    assert path.with_name("config.toml.1.old").read_text() == original
    assert path.read_text().startswith(original)
    assert load_config(path).web.address.host == "0.0.0.0"


def test_init_with_force_moves_a_microphone_and_keeps_other_rooms(installation, microphone):
    installation.env |= microphone.env
    path = installation.write_config(
        '[rooms.hall]\ninput = "mic"\n\n# Outside\n[rooms.porch]\ninput = "rtsp://127.0.0.1/"\n'
    )
    output = installation.run("init", "--force", "--no-network", stdin=b"\ny\nStudy\nn\n")
    assert "Removed the room hall" in output
    assert list(load_config(path).rooms) == ["porch", "study"]
    assert "# Outside\n[rooms.porch]" in path.read_text()


def test_init_with_force_repairs_an_invalid_file_and_keeps_its_data_directory(installation):
    path = installation.write_config('home = "/srv/voices"\ntypo = 1\n')
    installation.run("init", "--force", "--yes")
    assert 'home = "/srv/voices"' in path.read_text()
    assert list(load_config(path).rooms) == ["home"]
