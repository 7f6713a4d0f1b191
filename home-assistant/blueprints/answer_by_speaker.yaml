blueprint:
  name: Answer by speaker
  description: >-
    Answers a sentence according to who said it. A recording of a voice is recognised too, so guard
    nothing valuable with this.
  domain: automation
  homeassistant:
    min_version: 2025.10.0
  input:
    sentences:
      name: Sentences
      default: [who am I]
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
    answers:
      name: Answers
      description: >-
        One line for each person, as in `Ada: Hello, Ada.` A line keeps working after that person
        is renamed.
      selector:
        object:
    otherwise:
      name: For anyone else
      default: I don't know who is speaking.
      selector:
        text:

mode: parallel

variables:
  satellite: !input satellite
  speaker: !input speaker
  answers: !input answers
  otherwise: !input otherwise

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
  # A former name is still in the entity id of that person's Room sensor.
  - set_conversation_response: >-
      {% set key = state_attr(speaker, 'person_key') %}
      {% set result = namespace(answer=otherwise) %}
      {% for name, answer in answers.items() if key and name not in state_attr(speaker, 'options') %}
        {% if is_state_attr('sensor.spkstream_' ~ name | slugify ~ '_room', 'person_key', key) %}
          {% set result.answer = answer %}
        {% endif %}
      {% endfor %}
      {{ answers.get(states(speaker), result.answer) }}
