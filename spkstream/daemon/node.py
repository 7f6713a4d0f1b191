"""The name that tells this daemon from others on the network, and slugs for such identifiers."""

import hashlib
import re
import secrets
import unicodedata

from spkstream.config.settings import Config
from spkstream.runtime.files import write_atomically
from spkstream.voices.data_directory import DataDirectory

NODE_PATTERN = r"[a-z0-9_-]{1,64}"


def slugify(text: str) -> str:
    """Returns up to 32 lower-case letters, digits and `_`; empty for a non-Latin script."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[a-z0-9]+", plain.lower()))[:32].strip("_")


def make_unique_slug(text: str) -> str:
    """Returns the slug of `text` with a hash suffix, which differs for different texts."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{slugify(text)}-{digest}".lstrip("-")


def resolve_node_name(config: Config, data_directory: DataDirectory) -> str:
    """Returns `config.instance`, as a slug, if it is set.

    Otherwise a name is generated once and stored, because host names repeat and change.
    """
    name = config.instance
    if "instance" in config.model_fields_set:
        return name if re.fullmatch(r"[a-z0-9_-]{1,48}", name) else make_unique_slug(name)
    path = data_directory.path / "mqtt-node"
    with data_directory.lock_for_writing():
        node = path.read_text(errors="replace").strip() if path.exists() else ""
        if not re.fullmatch(NODE_PATTERN, node):
            node = f"{slugify(name) or 'node'}-{secrets.token_hex(3)}"
            write_atomically(path, f"{node}\n".encode())
    return node
