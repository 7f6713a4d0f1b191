"""Turns each room's evidence into presence, so that a person is in one room at a time."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from spkstream.daemon.bus import MessageBus
from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.listeners import Listeners
from spkstream.daemon.location.observations import (
    LOCAL_NODE,
    MAX_SKEW_S,
    ObservationIndex,
    RoomAddress,
    TurnObservation,
    compute_nearness_db,
    get_likely_speaker,
)
from spkstream.daemon.room_controller import RoomController
from spkstream.daemon.speaker_names import index_member_ids, map_renames
from spkstream.events import GUEST, Present
from spkstream.protocol.messages import Location, Message, Posterior, Status, Turn
from spkstream.voices.loading import EnrolmentSnapshot

CLAIM_DELAY_S = 0.4  # lets the other rooms process the same speech first
POLL_INTERVAL_S = 0.1
MESSAGE_TYPES = Posterior.type, Turn.type, Status.type


class Placement(NamedTuple):
    site: RoomAddress | None
    """None once it has expired."""
    last_heard: float
    """Unix time."""
    expires_at: float
    """Monotonic time."""


class _Claim(NamedTuple):
    """One room's assertion that it heard `speaker`, pending comparison with the other rooms."""

    time_s: float
    room: str
    turn_id: int
    speaker: str
    is_confident: bool
    """There was enough evidence for presence. A name alone only moves someone already placed."""


class Locator:
    def __init__(
        self,
        rooms: Mapping[str, RoomController],
        enrolments: EnrolmentManager,
        bus: MessageBus,
        *,
        fade_s: float,
        fast: bool,
    ) -> None:
        """With `fast`, rooms are compared on their own clocks, since their files start together."""
        self.placements: dict[str, Placement] = {}
        self.observations = ObservationIndex()
        self.has_peers = False
        self.placement_listeners: Listeners[[str]] = Listeners()
        """Called with a name when this daemon places that person, or their placement expires."""
        self.observation_listeners: Listeners[[TurnObservation, bool]] = Listeners()
        """Called with each local observation, and whether its turn has ended."""
        self._rooms, self._bus, self._fade_s, self._fast = rooms, bus, fade_s, fast
        self._member_ids = index_member_ids(enrolments.snapshot.people)
        self._claims: list[_Claim] = []
        self._claim_added = asyncio.Event()
        self._latest_observations: dict[str, TurnObservation] = {}
        enrolments.listeners.append(self._apply_renames)
        for room in rooms.values():
            room.present_listeners.append(partial(self._on_present, room))

    def restore_placements(self) -> None:
        """Rebuild `placements` from the presence that the rooms inherited at a reload."""
        for room in self._rooms.values():
            for name, last_heard in room.presence.get_last_heard().items():
                if name != GUEST:
                    site = RoomAddress(LOCAL_NODE, room.name)
                    self.adopt_placement(name, site, last_heard, time.time() - last_heard)

    def adopt_placement(
        self, name: str, site: RoomAddress | None, last_heard: float, age_s: float
    ) -> None:
        """Record a placement that another daemon, or an earlier run, made `age_s` ago."""
        self.placements[name] = Placement(site, last_heard, time.monotonic() + self._fade_s - age_s)
        if site:
            self._remove_presence(name, except_site=site)

    async def handle_messages(self, messages: list[Message]) -> None:
        """Consume messages of `MESSAGE_TYPES`. The periodic statuses drive expiry."""
        for message in messages:
            if not isinstance(message, Posterior | Turn):
                self._expire_placements()
            elif not self._is_only_room:
                self._observe(self._rooms[message.room], message)

    async def resolve_claims_forever(self) -> None:
        while True:
            if not self._claims:
                self._claim_added.clear()
                await self._claim_added.wait()
            listening_rooms = [room for room in self._rooms.values() if room.state == "listening"]
            processed_until_s = min(map(self._get_now_s, listening_rooms), default=float("inf"))
            await asyncio.sleep(POLL_INTERVAL_S)  # lets their messages reach `handle_messages`
            self.resolve_claims(processed_until_s - CLAIM_DELAY_S)

    def resolve_claims(self, until_s: float = float("inf")) -> None:
        """Place the speakers of the claims made up to `until_s`, on the shared clock."""
        for claim in sorted(claim for claim in self._claims if claim.time_s <= until_s):
            self._claims.remove(claim)
            site = self._choose_site(claim)
            if site and site.node == LOCAL_NODE:
                self._place_speaker(self._rooms[site.room], claim.speaker)

    @property
    def _is_only_room(self) -> bool:
        return len(self._rooms) == 1 and not self.has_peers

    def _get_now_s(self, room: RoomController) -> float:
        """Return the shared-clock time at which the room's latest processed audio was spoken."""
        return room.worker.t if self._fast else time.monotonic() - room.worker.lag_s

    def _to_shared_time_s(self, room: RoomController, t: float) -> float:
        return t if self._fast else self._get_now_s(room) - room.worker.t + t

    def _on_present(self, room: RoomController, present: Present) -> None:
        if self._is_only_room:
            self._place_speaker(room, present.speaker, present.t)
        else:
            self._add_claim(room, present, present.speaker)

    def _add_claim(self, room: RoomController, cause: Present | Turn, speaker: str) -> None:
        time_s, is_confident = self._to_shared_time_s(room, cause.t), isinstance(cause, Present)
        self._claims.append(_Claim(time_s, room.name, cause.turn_id, speaker, is_confident))
        self._claim_added.set()

    def _observe(self, room: RoomController, message: Posterior | Turn) -> None:
        site, origin_s = RoomAddress(LOCAL_NODE, room.name), self._to_shared_time_s(room, 0)
        if isinstance(message, Turn):
            start_s, end_s = origin_s + message.start, origin_s + message.end
            if message.speaker and message.speaker != GUEST:
                self._add_claim(room, message, message.speaker)
        else:
            previous, end_s = self.observations.get(site, message.turn_id), origin_s + message.t
            start_s = previous.start_s if previous else end_s
        observation = self._latest_observations[room.name] = TurnObservation(
            site,
            message.turn_id,
            get_likely_speaker(message),
            start_s,
            end_s,
            compute_nearness_db(message) + room.settings.location_bias_db,
            room.media_playing,
        )
        self.observations.add(observation)
        self.observation_listeners.emit(observation, isinstance(message, Turn))

    def _choose_site(self, claim: _Claim) -> RoomAddress | None:
        """Return the room that heard the claimed speech best, or None to reject the claim.

        Speech through a wall can be scored as a guest, or weakly as another member, and so can
        media. Such a claim is rejected if the best room heard someone else, or is playing media.
        """
        site, placement = RoomAddress(LOCAL_NODE, claim.room), self.placements.get(claim.speaker)
        previous_site = placement.site if placement else None
        is_known = claim.speaker == GUEST or claim.speaker in self._member_ids
        if not (is_known and (claim.is_confident or previous_site)):
            return None
        observation = self.observations.get(site, claim.turn_id)
        if observation is None:
            # Posteriors describe the main turn only. An overlapping one is compared by its level.
            main_observation = self._latest_observations.get(claim.room)
            if main_observation is None or main_observation.end_s < claim.time_s - MAX_SKEW_S:
                return site
            observation = main_observation._replace(speaker=claim.speaker)
        is_sure_member = claim.is_confident and claim.speaker != GUEST
        nearest = self.observations.find_nearest(
            observation, claim.speaker if is_sure_member else None, claim.time_s, previous_site
        )
        if nearest.media_playing and not is_sure_member:
            return None
        return nearest.site if nearest is observation or nearest.speaker == claim.speaker else None

    def _place_speaker(self, room: RoomController, name: str, t: float | None = None) -> None:
        site = RoomAddress(LOCAL_NODE, room.name)
        is_arrival = name not in room.presence.get_last_heard()
        self._remove_presence(name, except_site=site)
        room.presence.mark_heard(name)
        presence = room.publish_presence(t)
        if name == GUEST:
            return
        if is_arrival:
            self._bus.publish(Location, room=room.name, t=presence.t, speaker=name)
        self.placements[name] = Placement(site, time.time(), time.monotonic() + self._fade_s)
        self.placement_listeners.emit(name)

    def _remove_presence(self, name: str, *, except_site: RoomAddress) -> None:
        if name == GUEST:  # there may be several, in different rooms
            return
        for room in self._rooms.values():
            if (LOCAL_NODE, room.name) != except_site and name in room.presence.get_last_heard():
                room.presence.rename({name: None})
                room.publish_presence()

    def _expire_placements(self) -> None:
        now = time.monotonic()
        for name, placement in self.placements.items():
            if placement.site and placement.expires_at < now:
                self.placements[name] = placement._replace(site=None)
                self.placement_listeners.emit(name)

    def _apply_renames(self, snapshot: EnrolmentSnapshot) -> None:
        new_names = map_renames(self._member_ids, snapshot.people)
        self._member_ids = index_member_ids(snapshot.people)
        oldest_first = sorted(self.placements.items(), key=lambda entry: entry[1].last_heard)
        self.placements = {
            new_name: placement
            for name, placement in oldest_first
            if (new_name := new_names.get(name))
        }
        for name, placement in self.placements.items():  # a merge can join two rooms' entries
            if placement.site:
                self._remove_presence(name, except_site=placement.site)
