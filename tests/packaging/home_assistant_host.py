"""Runs Home Assistant's core in its own Python, with MQTT, Wyoming, Assist and automations.

Each line of standard input is a JSON list: a method of `Host` and its arguments. Each line of
standard output is the result. Home Assistant's own HTTP server is not started.
"""

import asyncio
import base64
import json
import logging
import sys
from types import MappingProxyType
from unittest.mock import AsyncMock, MagicMock

from aiohttp import web
from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components import assist_pipeline, conversation, media_player, stt
from homeassistant.components.config import auth as auth_commands
from homeassistant.components.websocket_api.http import WebSocketHandler
from homeassistant.helpers import area_registry, entity_registry
from homeassistant.helpers.http import KEY_HASS
from homeassistant.setup import async_setup_component

DOMAINS = "homeassistant", "websocket_api", "conversation", "media_player", "automation"
CHUNK_BYTES = 2048


class Player(media_player.MediaPlayerEntity):
    _attr_should_poll = False
    _attr_state = "idle"
    _attr_supported_features = (
        media_player.MediaPlayerEntityFeature.PLAY_MEDIA
        | media_player.MediaPlayerEntityFeature.PAUSE
    )

    def __init__(self, name):
        self._attr_unique_id, self.entity_id = name, f"media_player.{name}"

    async def async_play_media(self, media_type, media_id, **_):
        self._attr_media_content_type, self._attr_media_content_id = media_type, media_id
        self._attr_state = "playing"
        self.async_write_ha_state()

    async def async_media_pause(self):
        self._attr_state = "paused"
        self.async_write_ha_state()


class Host:
    async def start(self, config_directory, broker, automations):
        self._hass = hass = core.HomeAssistant(config_directory)
        self._events = []
        hass.config.skip_pip = True
        loader.async_setup(hass)
        hass.config_entries = config_entries.ConfigEntries(hass, {})
        assert await bootstrap.async_load_base_functionality(hass)
        hass.auth = await auth.auth_manager_from_config(hass, [], [])
        hass.http = MagicMock(
            async_register_static_paths=AsyncMock(), supervisor_unix_socket_path=None
        )
        hass.config.components.add("http")
        for domain in DOMAINS:
            assert await async_setup_component(hass, domain, {"automation": automations})
        entry = config_entries.ConfigEntry(
            domain="mqtt",
            title="Broker",
            data=broker,
            options={},
            source="user",
            version=2,
            minor_version=1,
            unique_id=None,
            discovery_keys=MappingProxyType({}),
            subentries_data=None,
        )
        await hass.config_entries.async_add(entry)
        hass.bus.async_listen("test", core.callback(lambda event: self._events.append(event.data)))
        await hass.async_start()

    async def get_states(self):
        return {
            state.entity_id: {**state.attributes, "state": state.state}
            for state in self._hass.states.async_all()
        }

    async def set_state(self, entity_id, state):
        self._hass.states.async_set(entity_id, state)

    async def call_service(self, domain, service, data):
        await self._hass.services.async_call(domain, service, data, blocking=True)

    async def pop_events(self):
        """Returns the data of the `test` events since the last call."""
        await self._hass.async_block_till_done()
        events, self._events = self._events, []
        return events

    async def add_player(self, name, area_name):
        await self._hass.data[media_player.DATA_COMPONENT].async_add_entities([Player(name)])
        area = area_registry.async_get(self._hass).async_get_or_create(area_name)
        registry = entity_registry.async_get(self._hass)
        registry.async_update_entity(f"media_player.{name}", area_id=area.id)

    async def converse(self, text, device_id):
        result = await conversation.async_converse(
            self._hass, text, None, core.Context(), device_id=device_id
        )
        return result.response.speech["plain"]["speech"]

    async def remove_wyoming_entries(self):
        """Or the integration keeps polling a closed port, and logs errors during later tests."""
        for entry in self._hass.config_entries.async_entries("wyoming"):
            await self._hass.config_entries.async_remove(entry.entry_id)

    async def add_assistant(self, port):
        """Adds a Wyoming integration as the user does, for the pipeline. Returns its title."""
        hass = self._hass
        result = await hass.config_entries.flow.async_init(
            "wyoming", context={"source": "user"}, data={"host": "127.0.0.1", "port": port}
        )
        await hass.async_block_till_done()
        entry_id = result["result"].entry_id
        (entity,) = entity_registry.async_entries_for_config_entry(
            entity_registry.async_get(hass), entry_id
        )
        await assist_pipeline.async_update_pipeline(
            hass,
            assist_pipeline.async_get_pipeline(hass),
            stt_engine=entity.entity_id,
            stt_language="en",
        )
        return result["title"]

    async def run_pipeline(self, pcm_base64, device_id):
        """Runs Assist from speech to intent. Returns its reply, or its error code."""
        pcm, events = base64.b64decode(pcm_base64), []

        async def iter_chunks():
            for offset in range(0, len(pcm), CHUNK_BYTES):
                yield pcm[offset : offset + CHUNK_BYTES]

        await assist_pipeline.async_pipeline_from_audio_stream(
            self._hass,
            context=core.Context(),
            event_callback=events.append,
            stt_metadata=stt.SpeechMetadata(
                language="en",
                format=stt.AudioFormats.WAV,
                codec=stt.AudioCodecs.PCM,
                bit_rate=stt.AudioBitRates.BITRATE_16,
                sample_rate=stt.AudioSampleRates.SAMPLERATE_16000,
                channel=stt.AudioChannels.CHANNEL_MONO,
            ),
            stt_stream=iter_chunks(),
            device_id=device_id,
            end_stage=assist_pipeline.PipelineStage.INTENT,
        )
        data = {event.type: event.data for event in events}
        if "error" in data:
            return data["error"]["code"]
        return data["intent-end"]["intent_output"]["response"]["speech"]["plain"]["speech"]

    async def add_user(self, name, group_id):
        return (await self._hass.auth.async_create_user(name, group_ids=[group_id])).id

    async def serve_websocket_api(self, port):
        """Serves the WebSocket API at the Supervisor's path. Returns a token like its own."""
        hass = self._hass
        auth_commands.async_setup(hass)

        async def handle_request(request):
            return await WebSocketHandler(hass, request).async_handle()

        application = web.Application()
        application[KEY_HASS] = hass
        application.router.add_get("/core/websocket", handle_request)
        runner = web.AppRunner(application)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        user = await hass.auth.async_create_system_user("Supervisor", group_ids=["system-admin"])
        return hass.auth.async_create_access_token(await hass.auth.async_create_refresh_token(user))


async def main():
    logging.basicConfig(level=logging.WARNING)
    host = Host()
    while line := await asyncio.to_thread(sys.stdin.readline):
        method, *arguments = json.loads(line)
        print(json.dumps(await getattr(host, method)(*arguments), default=str), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
