"""The writes, opens, binds and connects of a process tree, recorded with strace."""

import codecs
import re
from collections import defaultdict

from harness.waiting import wait_until

_WRITES = "write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg".split()  # noqa: SIM905
_UNTRACEABLE_WRITES = "sendfile", "splice", "vmsplice", "copy_file_range", "io_uring_setup"
_STRING = re.compile(r'"((?:[^"\\]+|\\.)*+)"')


def build_strace_command(log):
    """Return a command prefix. The traced command keeps the pid of the started process."""
    calls = ",".join([*_WRITES, *_UNTRACEABLE_WRITES, "openat", "bind", "connect"])
    return "strace", "-Df", "--seccomp-bpf", "-xyy", "-s9999999", f"-etrace={calls}", f"-o{log}"


class Trace:
    def __init__(self, log, pid):
        wait_until(lambda: re.search(rf"^{pid} +\+\+\+ exited", log.read_text(), re.M), "the trace")
        self.written = defaultdict(bytes)
        """By path, or by socket as in `TCP:[127.0.0.1:1->127.0.0.1:2]`."""
        self.opened_to_write, self.bound, self.connected = set(), set(), set()
        peers = {}  # strace keeps printing the address that a socket had before connect()
        for call, arguments in re.findall(r"^\d+ +(\w+)\((.*)", log.read_text(), re.M):
            assert call not in _UNTRACEABLE_WRITES
            strings = _STRING.findall(arguments)
            target = re.match(r"\w+<(.*?)>(?:\(deleted\))?, ", arguments)[1]
            if call in _WRITES:
                self.written[peers.get(target, target)] += codecs.escape_decode("".join(strings))[0]
            elif call == "openat" and re.search("O_WRONLY|O_RDWR", arguments):
                self.opened_to_write.add(strings[0])
            elif port := re.search(r"port=htons\((\d+)\)", arguments):
                (self.bound if call == "bind" else self.connected).add((strings[0], int(port[1])))
                if call == "connect":
                    peers[target] = f"{target}->[{strings[0]}:{port[1]}]"
