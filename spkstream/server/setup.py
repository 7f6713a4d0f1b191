"""Connects the setup actions to the supervisor's reload and to the MQTT service."""

from collections.abc import Mapping
from typing import Any

from spkstream.config.loading import get_default_config_path, resolve_config_path
from spkstream.config.mqtt import MqttSettings
from spkstream.daemon.action_registry import Action
from spkstream.daemon.context import ServiceContext
from spkstream.daemon.setup import Reload, SetupActions


def create_setup_actions(context: ServiceContext, reload: Reload) -> Mapping[str, Action]:
    """Return the setup actions by name.

    If flags replace the configured rooms, an edit of the file would have no effect. There is then
    only `get_setup`, whose `path` is None.
    """
    setup = SetupActions(
        resolve_config_path() or get_default_config_path(),
        lambda: context.config,
        lambda room: context.rooms[room].muted,
        reload,
        _check_broker,
    )

    async def get_read_only_setup() -> dict[str, Any]:
        return await setup.get_setup() | {"path": None, "writable": False}

    if context.options.overrides_rooms:
        return {"get_setup": get_read_only_setup}
    return setup.get_actions()


async def _check_broker(settings: MqttSettings) -> str:
    from spkstream.services.mqtt.connection import check_broker

    return await check_broker(settings)
