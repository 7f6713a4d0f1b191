blueprint:
  name: Limits for a child
  description: >-
    Runs a voice command for adults at any time, and for children only between two times. A
    recording of an adult's voice is recognised too, so guard nothing valuable with this.
  domain: automation
  homeassistant:
    min_version: 2025.10.0
  input:
    sentences:
      name: Sentences
      description: They take precedence over Home Assistant's own, on every satellite.
      default: ["turn on the (TV|television)"]
      selector:
        text:
          multiple: true
    satellite:
      name: Satellite
      description: The device that hears them. Make one automation for each.
      selector:
        device:
    speaker:
      name: Speaker
      description: The Command speaker sensor of the room whose port that satellite uses.
      selector:
        entity:
          filter: {integration: mqtt, domain: sensor}
    children:
      name: Children
      description: Each child's Room sensor.
      selector:
        entity:
          multiple: true
          filter: {integration: mqtt, domain: sensor}
    allowed_from:
      name: Allowed from
      default: "16:00:00"
      selector:
        time:
    allowed_until:
      name: Allowed until
      default: "19:00:00"
      selector:
        time:
    limit_unidentified:
      name: Limit guests and unidentified voices too
      description: If this is off, a child who is not recognised has no limit.
      default: true
      selector:
        boolean:
    command:
      name: Command
      description: What the sentences do when they are allowed.
      selector:
        action:
    confirmation:
      name: Confirmation
      default: Done.
      selector:
        text:
    refusal:
      name: Refusal
      default: Not now. Ask an adult.
      selector:
        text:

mode: parallel

variables:
  satellite: !input satellite
  speaker: !input speaker
  children: !input children
  limit_unidentified: !input limit_unidentified

triggers:
  - trigger: conversation
    command: !input sentences

conditions:
  # A sentence that was typed, or said elsewhere, must not inherit this room's last name.
  - "{{ trigger.device_id == satellite }}"

actions:
  # spkstream sends the name before the transcript, but through the broker.
  - wait_template: "{{ state_attr(speaker, 'command_id') is not none }}"
    timeout: {milliseconds: 300}
  - variables:
      is_limited: >-
        {% set key = state_attr(speaker, 'person_key') %}
        {{ key in children | map('state_attr', 'person_key') if key else limit_unidentified }}
  - if:
      - or:
          - "{{ not is_limited }}"
          - condition: time
            after: !input allowed_from
            before: !input allowed_until
    then:
      - sequence: !input command
      - set_conversation_response: !input confirmation
    else:
      - set_conversation_response: !input refusal
