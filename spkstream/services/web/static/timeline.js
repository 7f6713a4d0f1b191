// A room's recent turns and commands, each a button. Those that overlap share the height.

import { session } from "./api.js";
import { createElement, setText, setVariables } from "./dom.js";
import { formatTime } from "./format.js";
import { formatSpeaker, getColour, getSpeaker, GUEST } from "./speakers.js";

const SPAN_S = 600;
const MIN_SPAN_S = 40;
const TICK_INTERVAL_S = 10;
const FIRST_POSTERIOR_DELAY_S = 0.3; // about how far into a turn its first posterior comes
const MIN_LABELLED_S = 1.2;
const MIN_GUEST_LABEL_S = 4.5; // below it, "Guest 2" would lose its number
const MIN_OVERLAP_S = 0.35; // less is the uncertainty of a boundary
const COMMAND_WIDTH_S = 4; // a command's message has no start
const LIVE_TIMEOUT_S = 3;

export const getEntryKey = (message) => message.command_id ?? message.turn_id;

function formatAge(seconds) {
  if (seconds < 60) return seconds ? `${seconds} s ago` : "now";
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

/** Sets `lane` and `laneCount` on each of `blocks`, which are sorted by `start`. */
function assignLanes(blocks) {
  let cluster = [];
  let laneEnds = [];
  const closeCluster = () => {
    for (const block of cluster) block.laneCount = laneEnds.length;
    [cluster, laneEnds] = [[], []];
  };
  for (const block of blocks) {
    const isFree = (end) => end - block.start < MIN_OVERLAP_S;
    if (laneEnds.every(isFree)) closeCluster();
    const freeLane = laneEnds.findIndex(isFree);
    block.lane = freeLane < 0 ? laneEnds.length : freeLane;
    laneEnds[block.lane] = block.end;
    cluster.push(block);
  }
  closeCluster();
}

export class Timeline {
  #strip;
  #onSelect;
  #entries = new Map(); // closed turns and commands, by `getEntryKey`
  #liveBlocks = new Map(); // speech whose turn is still open, by speaker
  #tickCount = 0;
  #nowS = 0; // on the room's clock, as are the blocks' `start` and `end`
  #isPaused = false;

  constructor(element, onSelect) {
    this.#strip = element.firstElementChild;
    this.#onSelect = onSelect;
    element.onkeydown = (event) => this.#moveFocus(event);
    // A button must not move from under a mouse pointer.
    element.onpointermove = ({ pointerType }) => (this.#isPaused = pointerType === "mouse");
    element.onpointerleave = () => (this.#isPaused = false);
  }

  /** The `turn` and `command` messages, by their end. */
  get messages() {
    return [...this.#entries.values()].sort((a, b) => a.end - b.end).map(({ message }) => message);
  }

  /** Shows exactly `messages`. Buttons that stay keep their focus. */
  setMessages(messages) {
    const keys = new Set(messages.map(getEntryKey));
    this.#removeBlocks(this.#entries, (block, key) => !keys.has(key));
    this.#removeBlocks(this.#liveBlocks, () => true);
    for (const message of messages) this.#setEntry(message);
    this.#layOut();
  }

  /** For a `turn` or `command` message that has just been published. */
  addMessage(message) {
    if (!this.#entries.has(getEntryKey(message))) this.#setEntry(message);
    const isClosed = (block, speaker) =>
      block.turnId === message.turn_id || speaker === message.speaker;
    if (message.type === "turn") this.#removeBlocks(this.#liveBlocks, isClosed);
    this.#layOut();
  }

  addPosterior(posterior) {
    const { t, turn_id, speaker, speakers } = posterior;
    if (this.#entries.has(turn_id)) return;
    // The open turn's name can change, and its block goes with it.
    const [previousName, mainBlock] =
      [...this.#liveBlocks].find(([, block]) => block.turnId === turn_id) ?? [];
    if (mainBlock && previousName !== speaker) {
      this.#removeBlocks(this.#liveBlocks, (block, name) => name === speaker);
      this.#liveBlocks.delete(previousName);
      this.#liveBlocks.set(speaker, mainBlock);
    }
    for (const name of new Set([speaker, ...speakers])) {
      const block = this.#liveBlocks.get(name) ?? this.#createBlock();
      this.#liveBlocks.set(name, block);
      block.start ??= t - FIRST_POSTERIOR_DELAY_S;
      block.end = t;
      if (name === speaker) block.turnId = turn_id;
      this.#renderBlock(
        block,
        name === speaker ? posterior : { speaker: name, time: posterior.time },
      );
    }
    this.#layOut();
    this.setClock(t);
  }

  /** `t` is the room's clock in seconds. It steps back when the daemon restarts. */
  setClock(t) {
    this.#nowS = t < this.#nowS - LIVE_TIMEOUT_S ? t : Math.max(this.#nowS, t);
    this.#removeBlocks(this.#entries, (block) => this.#nowS - block.end > SPAN_S);
    this.#removeBlocks(this.#liveBlocks, (block) => this.#nowS - block.end > LIVE_TIMEOUT_S);
    if (this.#isPaused) return;
    const starts = [...this.#entries.values()].map((block) => block.start);
    const spanS = Math.min(SPAN_S, this.#nowS - Math.min(this.#nowS, ...starts));
    setVariables(this.#strip, { now: this.#nowS, span: spanS + 1 });
    while (this.#tickCount * TICK_INTERVAL_S <= Math.max(spanS, MIN_SPAN_S)) {
      const age = TICK_INTERVAL_S * this.#tickCount++;
      const tick = createElement("span", { className: "tick", ariaHidden: "true" }, formatAge(age));
      this.#strip.prepend(setVariables(tick, { age }));
    }
  }

  #createBlock() {
    const button = createElement("button", { className: "turn", tabIndex: -1, disabled: true });
    const block = { button };
    button.onclick = () => this.#onSelect(block.message);
    this.#strip.append(button);
    return block;
  }

  #setEntry(message) {
    const isNew = !this.#entries.has(getEntryKey(message));
    const block = this.#entries.get(getEntryKey(message)) ?? this.#createBlock();
    const { start = message.t - COMMAND_WIDTH_S, end = message.t } = message;
    this.#entries.set(getEntryKey(message), Object.assign(block, { message, start, end }));
    block.button.disabled = !session.unlocked;
    this.#renderBlock(block, message);
    if (isNew && !this.#strip.contains(document.activeElement)) this.#setTabStop(block.button);
  }

  #renderBlock({ button, start, end }, message) {
    const isCommand = message.type === "command";
    const speaker = getSpeaker(message);
    const label = formatSpeaker(message);
    button.classList.toggle("unsure", speaker === null);
    button.classList.toggle("command", isCommand);
    button.classList.toggle("corrected", Boolean(message.corrected_to));
    const description = isCommand ? `Command: ${label}` : label;
    button.ariaLabel = button.title = `${description} at ${formatTime(message.time, "medium")}`;
    const isNarrowGuest = speaker === GUEST && end - start < MIN_GUEST_LABEL_S;
    const text = speaker === null ? "?" : isNarrowGuest ? label.replace("Guest ", "G") : label;
    setText(button, end - start < MIN_LABELLED_S ? "" : text);
    setVariables(button, { colour: getColour(speaker), end, duration: end - start });
  }

  #layOut() {
    const blocks = [...this.#entries.values(), ...this.#liveBlocks.values()];
    assignLanes(blocks.sort((a, b) => a.start - b.start));
    for (const { button, lane, laneCount } of blocks)
      setVariables(button, { lane, lanes: laneCount });
  }

  #removeBlocks(blocks, predicate) {
    for (const [key, block] of blocks) {
      if (!predicate(block, key)) continue;
      block.button.remove();
      blocks.delete(key);
    }
  }

  #setTabStop(button) {
    for (const block of this.#entries.values()) block.button.tabIndex = -1;
    button.tabIndex = 0;
  }

  #moveFocus(event) {
    const buttons = this.messages.map((message) => this.#entries.get(getEntryKey(message)).button);
    const index = buttons.indexOf(event.target);
    const targets = {
      ArrowLeft: index - 1,
      ArrowRight: index + 1,
      Home: 0,
      End: buttons.length - 1,
    };
    const target = buttons[targets[event.key]];
    if (!target) return;
    event.preventDefault();
    this.#setTabStop(target);
    target.focus();
  }
}
