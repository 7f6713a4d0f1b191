blueprint:
  name: Greet a person
  description: Acts when spkstream places a person in a room after they were heard in none.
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
    room:
      name: Only in this room
      description: Its name or its area's, such as Living Room. Leave it empty for any room.
      default: ""
      selector:
        text:
    greeting:
      name: Greeting
      description: What to do. Templates can use `name` and `room`.
      selector:
        action:

variables:
  expected_room: !input room

triggers:
  # Not from unavailable, which would greet everyone at each restart.
  - trigger: state
    entity_id: !input person
    from: "none"
    not_to: [unavailable, unknown]

conditions:
  # Slugs make Living Room, living-room and living_room equal.
  - >-
    {% set expected = expected_room | string | trim %}
    {{ not expected or expected | slugify == trigger.to_state.state | slugify }}

actions:
  - variables:
      name: "{{ trigger.to_state.attributes.name }}"
      room: "{{ trigger.to_state.state }}"
  - sequence: !input greeting
