// A room's probability bars. A bar keeps its position, whatever the probabilities do.

import { createBar, createElement, setText, setVariables } from "./dom.js";
import { formatPercent } from "./format.js";
import { formatSpeaker, getColour, GUEST, listMembers } from "./speakers.js";

const MAX_MEMBER_BARS = 15;
const MAX_SINGLE_COLUMN_BARS = 6;

export class ProbabilityBars {
  #list;
  #names = []; // by position
  #lastSpoken = new Map(); // name to a timestamp

  constructor(list) {
    this.#list = list;
  }

  /** Takes the bars from the enrolled people. */
  reset() {
    this.#names = listMembers()
      .slice(0, MAX_MEMBER_BARS)
      .map((person) => person.name);
    const createRow = () =>
      createElement("li", {}, createElement("bdi"), createBar(), createElement("span"));
    this.#list.replaceChildren(...[...this.#names, GUEST].map(createRow));
    this.#list.classList.toggle("dense", this.#list.children.length > MAX_SINGLE_COLUMN_BARS);
  }

  /** `probabilities` maps names to 0..1. Each of `speakers` is given a bar. */
  update(probabilities, speakers) {
    for (const name of speakers) if (name !== GUEST) this.#ensureBar(name);
    const byName = new Map(Object.entries(probabilities));
    [...this.#list.children].forEach((row, index) => {
      const name = this.#names[index] ?? GUEST;
      const [label, bar, figure] = setVariables(row, { colour: getColour(name) }).children;
      setText(label, formatSpeaker({ speaker: name }));
      setVariables(bar, { fraction: byName.get(name) ?? 0 });
      setText(figure, byName.size ? formatPercent(byName.get(name) ?? 0) : "");
    });
  }

  /** With more people than bars, a speaker takes the bar of whoever spoke least recently. */
  #ensureBar(name) {
    this.#lastSpoken.set(name, performance.now());
    if (this.#names.includes(name) || this.#names.length < MAX_MEMBER_BARS) return;
    const timestamps = this.#names.map((other) => this.#lastSpoken.get(other) ?? 0);
    this.#names[timestamps.lastIndexOf(Math.min(...timestamps))] = name;
  }
}
