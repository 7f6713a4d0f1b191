"""CURVE keys for a household: one for its daemons, and one for its subscribers.

Each is one line: its role, its own secret key, and the other role's public key.
"""

import re
import struct
from typing import NamedTuple, Self

import zmq
from zmq.utils import z85

from spkstream.errors import SpkstreamError

DAEMON, SUBSCRIBER = "daemon", "subscriber"
_Z85 = f"([{re.escape(z85.Z85CHARS.decode())}]{{40}})"
_KEY_LINE = re.compile(f"spkstream-({DAEMON}|{SUBSCRIBER}) {_Z85} {_Z85}")


def generate_keys() -> dict[str, str]:
    """Return a matching pair of key lines, by role."""
    (daemon_public, daemon_secret), (public, secret) = zmq.curve_keypair(), zmq.curve_keypair()
    pairs = {DAEMON: (daemon_secret, public), SUBSCRIBER: (secret, daemon_public)}
    return {role: f"spkstream-{role} {b' '.join(pair).decode()}" for role, pair in pairs.items()}


class CurveKey(NamedTuple):
    role: str
    secret: bytes
    public: bytes
    other_public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if match := _KEY_LINE.fullmatch(text.lstrip("\ufeff").strip()):
                secret, other_public = (
                    z85.encode(z85.decode(encoded)) for encoded in match.groups()[1:]
                )
                return cls(match[1], secret, zmq.curve_public(secret), other_public)
        except struct.error:  # five Z85 characters can encode a value above 32 bits
            pass
        raise SpkstreamError(
            "The key is not the content of a file from `spkstream keys`. Copy the file again."
        )

    def configure_client(self, socket: "zmq.Socket[bytes]") -> None:
        """Configure a subscriber before it connects. A daemon's key also admits its holder."""
        socket.curve_secretkey, socket.curve_publickey = self.secret, self.public
        socket.curve_serverkey = self.public if self.role == DAEMON else self.other_public

    def callback(self, domain: str, public: bytes) -> bool:
        """Whether to admit a subscriber. pyzmq's authenticator calls it by this name."""
        return public in (self.public, self.other_public)
