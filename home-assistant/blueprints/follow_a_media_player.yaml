blueprint:
  name: Follow a media player
  description: >-
    Suspends guest presence and adaptation in a room while a television or speaker plays there.
    Members who are clearly recognised are still placed.
  domain: automation
  homeassistant:
    min_version: 2025.10.0
  input:
    players:
      name: Media players
      selector:
        entity:
          multiple: true
          filter: {domain: media_player}
    switch:
      name: Room
      description: The room's Media playing switch.
      selector:
        entity:
          filter: {integration: mqtt, domain: switch}

mode: restart

variables:
  players: !input players
  switch: !input switch

triggers:
  - trigger: state
    entity_id: !input players
    to: null
  # The switch is off after the daemon restarts.
  - trigger: state
    entity_id: !input switch
    not_from: ["on", "off"]
  - trigger: homeassistant
    event: start

conditions:
  - "{{ has_value(switch) }}"

actions:
  # Many televisions report only "on" while they play.
  - if: "{{ players | map('states') | select('in', ['playing', 'buffering', 'on']) | list != [] }}"
    then:
      - action: switch.turn_on
        target: {entity_id: !input switch}
    else:
      - action: switch.turn_off
        target: {entity_id: !input switch}
