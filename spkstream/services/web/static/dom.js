// DOM construction. Strings only ever become text nodes, so a name cannot become markup.

const LEVEL_FLOOR_DB = -70;
const LOUD_LEVEL_DB = -6;

export const getById = (id) => document.getElementById(id);

/** Children that are false, null or empty are left out. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const cloneTemplate = (id) => getById(id).content.firstElementChild.cloneNode(true);

/** Leaves equal text alone, so that a selection holds and a screen reader announces nothing. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets CSS custom properties, and returns `element`. */
export function setVariables(element, variables) {
  for (const [name, value] of Object.entries(variables)) {
    element.style.setProperty(`--${name}`, value);
  }
  return element;
}

/** A horizontal bar, filled to `fraction` (0 to 1). */
export function createBar(fraction = 0, className = "") {
  const bar = createElement("div", { className: `track ${className}` }, createElement("i"));
  return setVariables(bar, { fraction });
}

export function showLevel(meter, levelDb) {
  const clampedDb = Math.min(0, Math.max(LEVEL_FLOOR_DB, levelDb));
  setVariables(meter, { fraction: 1 - clampedDb / LEVEL_FLOOR_DB });
  meter.classList.toggle("loud", clampedDb > LOUD_LEVEL_DB);
  meter.setAttribute("aria-valuenow", Math.round(clampedDb));
  meter.title = `${Math.round(clampedDb)} dB`;
}

/** Splits a daemon message into text and `code` elements: it puts commands between backticks. */
export const parseMessage = (text) =>
  text
    .split(/`((?:sudo )?spkstream [^`]*)`/)
    .map((part, index) => (index % 2 ? createElement("code", {}, part) : part));

/** `tone` is good, warning or error. */
export const createNote = (text, tone = "warning") =>
  createElement("p", { className: `note ${tone}` }, ...parseMessage(text));

export const createHint = (text) => createElement("p", { className: "muted" }, text);

/** Offers `blob` to the user as a download. */
export function saveBlob(blob, fileName) {
  const link = createElement("a", { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href));
}
