"""The HTTP server's limits. docs/web.md states each."""

MAX_CONNECTIONS = 64
MAX_STREAMS = 24
MAX_UPLOADS = 2
MAX_IDENTIFICATIONS = 4
MAX_FILES = 100
MAX_UPLOAD_BYTES = 64_000_000
MAX_UPLOAD_S = 300
MAX_COMMAND_BYTES = 25_000_000
MAX_COMMAND_S = 60
"""A longer transcription is passed on without identifying its speaker."""
MAX_TRANSCRIPT_BYTES = 8_000_000
MAX_JSON_BYTES = 64_000
MAX_WEBSOCKET_MESSAGE_BYTES = 1 << 18
IDLE_TIMEOUT_S = 20.0
"""How long a client may send nothing, or read nothing."""
TRANSCRIPTION_TIMEOUT_S = 120.0
