"""MQTT, with Home Assistant's discovery. docs/smart-home/mqtt.md lists the topics."""
