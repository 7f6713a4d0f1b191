import pytest

from spkstream.config.rooms import RoomSettings
from spkstream.daemon.command_policy import CommandPolicy
from spkstream.daemon.person_index import PersonIndex
from spkstream.events import Answer
from spkstream.voices.manifest import Person

ANSWERS = {
    "Ada": Answer(speaker="Ada", posteriors={"Ada": 0.99, "guest": 0.01}),
    "Ben": Answer(speaker="Ben", posteriors={"Ben": 0.99, "guest": 0.01}),
    "guest": Answer(speaker="guest", posteriors={"guest": 0.99}),
    "ignored": Answer(speaker="guest", posteriors={"guest": 0.99}, ignored=True),
    "possibly ignored": Answer(speaker="guest", posteriors={"guest": 0.7}, ignored=True),
    "unsure": Answer(speaker=None, posteriors={"Ada": 0.5, "guest": 0.5}),
}


def make_people(*names):
    """Ids follow the order of `names`. `TV` is an ignored voice."""
    return [
        Person(id=f"{index:016x}", name=name, ignored=name == "TV")
        for index, name in enumerate(names)
    ]


@pytest.fixture
def create_policy(tmp_path):
    def create_policy(people, **settings):
        index = PersonIndex(tmp_path / "policy.json")
        policy = CommandPolicy({"hall": RoomSettings(**settings)}, index)
        policy.update_people(people)
        return policy

    return create_policy


def list_dropped(policy, room="hall"):
    return [label for label, answer in ANSWERS.items() if policy.should_drop(room, answer)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["ignored"]),
        ({"drop_commands": []}, []),
        ({"drop_commands": ["guest"]}, ["guest", "ignored", "possibly ignored"]),
        ({"drop_commands": ["unsure"]}, ["unsure"]),
        ({"drop_people": [" BEN"]}, ["Ben", "ignored"]),
    ],
)
def test_only_the_listed_voices_are_dropped(create_policy, settings, expected):
    policy = create_policy(make_people("Ada", "Ben", "TV"), **settings)
    assert list_dropped(policy) == expected
    assert policy.can_drop("hall") == bool(expected)
    assert list_dropped(policy, room=None) == ["ignored"]


def test_the_default_cannot_drop_without_an_ignored_voice(create_policy):
    assert not create_policy(make_people("Ada")).can_drop("hall")


def test_a_renamed_person_stays_listed_until_the_name_is_reused(create_policy, caplog):
    settings = {"drop_commands": [], "drop_people": ["Junior"]}
    policy = create_policy(make_people("Ada", "Junior"), **settings)
    policy.update_people(make_people("Ada", "Ben"))
    assert list_dropped(policy) == ["Ben"]
    assert list_dropped(create_policy(make_people("Ada", "Ben"), **settings)) == ["Ben"]
    assert list_dropped(create_policy(make_people("Ada", "Ben", "Junior"), **settings)) == []
    assert not caplog.records


def test_an_unknown_name_is_logged_once_and_matches_a_later_enrolment(create_policy, caplog):
    policy = create_policy(make_people("Ada"), drop_commands=[], drop_people=["Ben"])
    policy.update_people(make_people("Ada", "TV"))
    assert caplog.text.count("drop_people lists 'Ben'") == 1
    policy.update_people(make_people("Ada", "TV", "Ben"))
    assert list_dropped(policy) == ["Ben"]
