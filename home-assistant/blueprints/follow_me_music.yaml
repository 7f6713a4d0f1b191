blueprint:
  name: Follow-me music
  description: >-
    Moves what is playing to the room in which a person is heard. Each player must be in the area of
    its room. Also use Follow a media player in each room, so that singers do not count as guests.
  domain: automation
  homeassistant:
    min_version: 2025.10.0
  input:
    person:
      name: Person
      description: The person's Room sensor.
      selector:
        entity:
          filter: {integration: mqtt, domain: sensor}
    players:
      name: Media players
      description: One for each room.
      selector:
        entity:
          multiple: true
          filter: {domain: media_player}
    transfer:
      name: Transfer
      description: >-
        How to move the music. Templates can use `source_player` and `target_player`. The default
        starts the same item in the new room, and pauses the old one. With Music Assistant, use
        `music_assistant.transfer_queue`.
      default:
        - action: media_player.play_media
          target: {entity_id: "{{ target_player }}"}
          data:
            media_content_id: "{{ state_attr(source_player, 'media_content_id') }}"
            media_content_type: "{{ state_attr(source_player, 'media_content_type') or 'music' }}"
        - action: media_player.media_pause
          target: {entity_id: "{{ source_player }}"}
      selector:
        action:

mode: queued

triggers:
  - trigger: state
    entity_id: !input person
    not_from: [unavailable, unknown]
    not_to: [unavailable, unknown, "none"]

variables:
  players: !input players
  # The area of a room's device, which the user can change; otherwise the area with its name.
  old_area: >-
    {% set room = trigger.from_state.state | slugify %}
    {{ area_id('sensor.spkstream_' ~ room ~ '_speaker') or room }}
  new_area: >-
    {% set room = trigger.to_state.state | slugify %}
    {{ area_id('sensor.spkstream_' ~ room ~ '_speaker') or room }}
  target_player: "{{ players | select('in', area_entities(new_area | string)) | first | default('') }}"
  # After the person's presence has expired, their room is not known: take the only one that plays.
  source_player: >-
    {% set playing = players | select('is_state', 'playing') | list %}
    {% if trigger.from_state.state == 'none' %}
      {{ playing[0] if playing | length == 1 else '' }}
    {% else %}
      {{ playing | select('in', area_entities(old_area | string)) | first | default('') }}
    {% endif %}

conditions:
  - "{{ source_player != '' and target_player != '' and not is_state(target_player, 'playing') }}"

actions:
  - sequence: !input transfer
