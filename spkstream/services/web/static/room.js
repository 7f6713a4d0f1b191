// One room's card.

import { postAction, serialiseCalls, session } from "./api.js";
import { ProbabilityBars } from "./bars.js";
import { cloneTemplate, getById, parseMessage, setText, showLevel } from "./dom.js";
import { formatList, formatRoom, formatTime } from "./format.js";
import { createAvatar, formatSpeaker, getSpeaker, GUEST, listMembers } from "./speakers.js";
import { Timeline } from "./timeline.js";
import { showError } from "./toast.js";
import { openTurnDialog } from "./turn.js";

const POSTERIOR_TIMEOUT_S = 2;
const STATES = {
  listening: { label: "Listening", tone: "good", headline: "Quiet" },
  muted: { label: "Muted", tone: "warning", headline: "Muted" },
  "no-audio": { label: "No audio", tone: "error", headline: "No audio" },
  disconnected: { label: "Unknown", tone: "", headline: "No connection" },
};
const OVERLOADED = {
  label: "Behind",
  tone: "warning",
  title: "This machine is behind, so it is doing less work.",
};
const MEDIA_PLAYING = {
  label: "Media playing",
  tone: "good",
  title: "Listening, but guests are not marked as present, and nothing is learnt.",
};
const UNSAVED_MUTE_MESSAGE = "This mute could not be saved, so a restart may end it.";

/** `RoomCard` by room name. */
export const rooms = new Map();

/** Dispatches `status` when a room's state has changed. */
export const roomEvents = new EventTarget();

const isKnownSpeaker = (name) =>
  name === null || name === GUEST || listMembers().some((person) => person.name === name);

/** Shows one card for each of `statuses`, the result of `api/status`. */
export function setRooms(statuses) {
  const names = statuses.map((status) => status.room);
  if (names.join() !== [...rooms.keys()].join()) {
    rooms.clear();
    for (const name of names) rooms.set(name, new RoomCard(name));
    getById("rooms").replaceChildren(...[...rooms.values()].map((room) => room.element));
  }
  for (const status of statuses) rooms.get(status.room).handleMessage(status);
}

class RoomCard {
  #posterior = null; // the latest, while someone speaks
  #presence = { people: {}, guest: null };
  #timeline;
  #bars;
  #clock = {};
  #avatarKey;
  #isMuteUnsaved = false;
  state = "disconnected";

  constructor(name) {
    this.element = cloneTemplate("room-template");
    this.element.ariaLabel = this.#find("h2").textContent = formatRoom(name);
    const openEntry = (message) => openTurnDialog(message, this.#timeline);
    this.#timeline = new Timeline(this.#find(".timeline"), openEntry);
    this.#bars = new ProbabilityBars(this.#find(".bars"));
    this.#find(".why").onclick = () => openEntry(this.#timeline.messages.at(-1));
    // The new state can show before the daemon answers, so every press is sent, in order.
    const setMuted = serialiseCalls((muted) => postAction("mute", { room: name, muted }));
    this.#find(".mute").onclick = () => setMuted(this.state !== "muted").catch(showError);
  }

  handleMessage(message) {
    if (message.type === "status") this.#showStatus(message);
    else if (message.type === "presence") this.#presence = message;
    else if (!message.posteriors || !isKnownSpeaker(message.speaker))
      return; // renamed or removed
    else if (message.type === "posterior") this.#timeline.addPosterior((this.#posterior = message));
    else {
      if (message.turn_id === this.#posterior?.turn_id) this.#posterior = null;
      this.#timeline.addMessage(message);
    }
    this.#render();
  }

  handleLevel({ t, level_db }) {
    showLevel(this.#find(".level"), level_db);
    // A room's clock stands still while it has no audio, but its turns go on ageing.
    const nowS = performance.now() / 1000;
    if (t !== this.#clock.t || this.state === "listening") this.#clock = { t, receivedS: nowS };
    this.#timeline.setClock(t + nowS - this.#clock.receivedS);
    if (t - this.#posterior?.t > POSTERIOR_TIMEOUT_S) {
      this.#posterior = null;
      this.#render();
    }
  }

  /** After a change of the enrolled people. */
  resetSpeakers() {
    this.#posterior = null;
    this.#bars.reset();
    this.#bars.update({}, []);
  }

  /** `messages` are the room's recent turns and commands. */
  setRecent(messages) {
    this.#timeline.setMessages(messages);
    this.#render();
  }

  /** A name that stayed up with no daemon behind it would be a wrong name. */
  showDisconnected(reason) {
    this.#showStatus({ state: "disconnected", reason });
    showLevel(this.#find(".level"), -Infinity);
    this.#presence = { people: {}, guest: null };
    this.setRecent([]);
  }

  #find(selector) {
    return this.element.querySelector(selector);
  }

  #showStatus({ state, reason, economy, media_playing, mute_unsaved }) {
    const hasChanged = state !== this.state;
    this.state = state;
    if (state !== "listening") this.#posterior = null;
    const {
      label,
      tone,
      title = "",
    } = (state === "listening" && ((economy && OVERLOADED) || (media_playing && MEDIA_PLAYING))) ||
    STATES[state];
    setText(this.#find(".state"), label);
    Object.assign(this.#find(".state"), { className: `pill state ${tone}`, title });
    setText(this.#find(".mute"), state === "muted" ? "Unmute" : "Mute");
    // Only `api/status` has `mute_unsaved`, so it holds through the `status` messages that follow.
    this.#isMuteUnsaved = state === "muted" && (mute_unsaved ?? this.#isMuteUnsaved);
    const note = this.#isMuteUnsaved ? UNSAVED_MUTE_MESSAGE : (reason ?? "");
    this.#find(".reason").hidden = !note;
    this.#find(".reason").replaceChildren(...parseMessage(note));
    if (hasChanged) roomEvents.dispatchEvent(new Event("status"));
  }

  #render() {
    const posterior = this.#posterior;
    const latest = this.#timeline.messages.at(-1);
    this.element.classList.toggle("speaking", posterior !== null);
    this.#find(".why").disabled = !(session.unlocked && latest);
    if (posterior) this.#showSpeaking(posterior);
    else this.#showIdle(latest);
  }

  #showSpeaking(posterior) {
    const { speaker, speakers, activity, overlap, snr_db } = posterior;
    // In the order of enrolment, so that two names do not swap when the main speaker changes.
    const known = [...listMembers().map((person) => person.name), GUEST];
    const names = known.filter((name) => name === speaker || speakers.includes(name));
    const labels = names.map((name) => formatSpeaker({ ...posterior, speaker: name }));
    const isOverlap = overlap || names.length > 1;
    const detail = isOverlap ? "Several voices at once" : `${Math.round(snr_db)} dB over the noise`;
    this.#showHeadline(names.length ? names : [null], formatList(labels) || "Not sure", detail);
    this.#bars.update(activity, names);
    this.#showPresence(names.filter((name) => name !== GUEST || !posterior.ignored));
  }

  #showIdle(latest) {
    const detail = latest ? `Last: ${formatSpeaker(latest)}, at ${formatTime(latest.time)}` : "";
    const names = latest && getSpeaker(latest) !== null ? [getSpeaker(latest)] : [];
    this.#showHeadline([], STATES[this.state].headline, detail);
    this.#bars.update(latest?.posteriors ?? {}, names);
    this.#showPresence(latest?.ignored && !latest.corrected_to ? [] : names);
  }

  #showHeadline(names, headline, detail) {
    const avatarKey = JSON.stringify(names);
    if (avatarKey !== this.#avatarKey) {
      this.#avatarKey = avatarKey;
      const avatars = names.length ? names.map(createAvatar) : [createAvatar("–")];
      this.#find(".avatars").replaceChildren(...avatars);
    }
    setText(this.#find(".speaker"), headline);
    this.#find(".speaker").classList.toggle("several", names.length > 1);
    setText(this.#find(".detail"), detail);
  }

  /** Presence needs more evidence than a name does, so `shownNames`, the card's own, come first. */
  #showPresence(shownNames) {
    const { people, guest } = this.#presence;
    const names = new Set([...shownNames, ...Object.keys(people), ...(guest ? [GUEST] : [])]);
    const labels = [...names].map((name) => (name === GUEST ? "a guest" : name));
    setText(this.#find(".present"), labels.length ? `Here lately: ${labels.join(", ")}` : "");
  }
}
