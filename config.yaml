# The Home Assistant add-on's manifest. spkstream's own configuration is in config/.
# The Supervisor builds an add-on from its manifest's directory alone, so the manifest is beside the
# source.
name: spkstream
version: "0.5.6"
slug: spkstream
description: Tells Home Assistant who is speaking in each room, and who gave a command
arch: [aarch64, amd64]
audio: true
hassio_api: true
homeassistant_api: true # to list the administrators
services: ["mqtt:want"]
ingress: true
ingress_port: 8599
ingress_stream: true
panel_icon: mdi:account-voice
watchdog: tcp://[HOST]:[PORT:8599]
timeout: 20
backup_exclude: ["*/cache"]
ports:
  5005/udp: null
  5006/udp: null
  5007/udp: null
  5008/udp: null
ports_description:
  5005/udp: For a room whose input is udp://0.0.0.0:5005
  5006/udp: For a room whose input is udp://0.0.0.0:5006
  5007/udp: For a room whose input is udp://0.0.0.0:5007
  5008/udp: For a room whose input is udp://0.0.0.0:5008
options:
  rooms:
    - name: home
      input: mic
schema:
  rooms:
    - name: match(^[a-z0-9_-]{1,64}$)
      input: str?
      password: password?
      verify_certificate: bool?
      allow: str?
      channel: int(1,64)?
      channels: int(1,64)?
      rate: int(8000,192000)?
      location_bias_db: float(-40,40)?
      proxy_port: port?
      drop_commands: str?
      drop_people: str?
  speech_to_text: str?
  name_prefix: bool?
  strictness: float(-3,3)?
  fade_s: int(1,)?
  mqtt_url: str?
  mqtt_username: str?
  mqtt_password: password?
