"""Keeps a file of the user ids of Home Assistant's administrators, one on each line.

Ingress admits every Home Assistant user, and tells the add-on only their id.
"""

import asyncio
import sys
from pathlib import Path

import aiohttp

from spkstream.runtime.files import write_atomically

POLL_INTERVAL_S = 30.0
RETRY_INTERVAL_S = 3.0
REQUEST_TIMEOUT_S = 10.0


async def fetch_administrator_ids(websocket_url: str, token: str) -> list[str]:
    """Asks Home Assistant's WebSocket API. Raises `PermissionError` if it refuses."""
    async with (
        asyncio.timeout(REQUEST_TIMEOUT_S),
        aiohttp.ClientSession() as session,
        session.ws_connect(websocket_url) as websocket,
    ):
        await websocket.receive_json()  # auth_required
        await websocket.send_json({"type": "auth", "access_token": token})
        if (await websocket.receive_json())["type"] != "auth_ok":
            raise PermissionError("the token is not accepted")
        await websocket.send_json({"id": 1, "type": "config/auth/list"})
        reply = await websocket.receive_json()
    if not reply["success"]:
        raise PermissionError(reply["error"]["message"])
    return [
        user["id"]
        for user in reply["result"]
        if user["is_active"] and (user["is_owner"] or "system-admin" in user["group_ids"])
    ]


async def maintain_administrators_file(path: Path, websocket_url: str, token: str) -> None:
    """Runs until cancelled. While Home Assistant does not answer, the file lists nobody."""
    written_ids, is_failing = None, False
    while True:
        try:
            user_ids, is_failing = await fetch_administrator_ids(websocket_url, token), False
        except (aiohttp.ClientError, OSError, KeyError, TypeError, ValueError) as error:
            if not is_failing:
                print(
                    f"Cannot list Home Assistant's administrators: {type(error).__name__}: {error}"
                    ". The page is read-only until a retry succeeds.",
                    file=sys.stderr,
                )
            user_ids, is_failing = [], True
        if user_ids != written_ids:
            write_atomically(path, "".join(f"{user_id}\n" for user_id in user_ids).encode())
            written_ids = user_ids
        await asyncio.sleep(RETRY_INTERVAL_S if is_failing else POLL_INTERVAL_S)
