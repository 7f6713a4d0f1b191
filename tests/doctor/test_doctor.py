import socket

from harness.waiting import reserve_port
from spkstream.config.loading import load_config


def index_findings(output):
    return {(line["check"], line["verdict"]): line["text"] for line in output}


def test_init_sets_up_what_run_and_doctor_then_use(installation, microphone):
    installation.env |= microphone.env
    answers = b"9\n1\ny\n!!\nLiving Room\nn\ny\n"
    output = installation.run("init", stdin=answers)
    assert "It gives pure silence" in output
    config = load_config(installation.config_path)
    assert (list(config.rooms), config.web.address.host) == (["living_room"], "0.0.0.0")
    assert "exists" in installation.run_failing("init", "--yes")

    # Another test's daemon may have taken the chosen port by now.
    chosen, reserved = f":{config.web.address.port}", f":{reserve_port()}"
    installation.write_config(installation.config_path.read_text().replace(chosen, reserved))
    installation.start_daemon().wait_for("status", state="listening")
    assert installation.send_request("page_links")["links"][0].replace(reserved, chosen) in output
    findings = index_findings(installation.run_json("doctor"))
    assert "Listening" in findings["room living_room", "ok"]
    assert "Nobody is enrolled" in findings["voices", "warning"]
    assert "mic:" in findings["microphones", "ok"]
    assert any("rooms with talk" in text for text in findings.values())


def test_doctor_names_every_fault_and_no_password(synthetic_installation):
    next(synthetic_installation.home.audio.rglob("*.flac")).write_bytes(b"")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        synthetic_installation.write_config(
            f'[rooms.hall]\ninput = "lost.wav"\nproxy = "{address}"\n'
            f'[zeromq]\npublish = "tcp://{address}"\n[web]\nlisten = "{address}"\n'
            f'[mqtt]\nurl = "mqtt://me:hunter2@127.0.0.1:{reserve_port()}"\n'
            f'[wyoming]\nupstream = "tcp://127.0.0.1:{reserve_port()}"'
        )
        status, output, errors = synthetic_installation.run_unchecked("doctor")
    faults = [line.split()[1] for line in output.splitlines() if line.startswith("fault")]
    assert status == 1
    assert {"room", "zeromq", "page", "broker", "wyoming"} <= set(faults)
    assert "is damaged. Enrol them again" in output
    assert "hunter2" not in output + errors
