blueprint:
  name: Guest while nobody is home
  description: >-
    Acts when an unknown voice is heard while every resident is away. Ignored voices, and rooms whose
    Media playing switch is on, do not count. It is no substitute for an intruder alarm.
  domain: automation
  homeassistant:
    min_version: 2025.10.0
  input:
    rooms:
      name: Rooms
      description: The Guest present sensor of each room.
      selector:
        entity:
          multiple: true
          filter: {integration: mqtt, domain: binary_sensor, device_class: occupancy}
    residents:
      name: Residents
      description: Nobody is home when each of these has a known state other than `home`.
      selector:
        entity:
          multiple: true
          filter: {domain: [person, device_tracker]}
    alert:
      name: Alert
      description: What to do. Templates can use `room`.
      selector:
        action:

mode: queued

variables:
  residents: !input residents

triggers:
  - trigger: state
    entity_id: !input rooms
    from: "off"
    to: "on"

conditions:
  - "{{ residents | map('states') | select('in', ['home', 'unknown', 'unavailable']) | list == [] }}"

actions:
  - variables:
      room: "{{ area_name(trigger.entity_id) or device_name(trigger.entity_id) }}"
  - sequence: !input alert
