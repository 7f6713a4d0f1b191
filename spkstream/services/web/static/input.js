// Rules for pointer and keyboard input that hold for every control on the page.

import { session } from "./api.js";
import { createElement } from "./dom.js";
import { showError } from "./toast.js";

const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_RADIUS_PX = 24;
const CONTROL_SELECTOR = "button, summary, label, input, select, a";
let previousClick = null;
const focusRecords = new Map(); // by layer: a dialog, or the body

/** The second click of a double click must not focus or activate what the first uncovered. */
function suppressStrayClick(event) {
  if (!event.detail) return; // from the keyboard or a script
  const control = event.target.closest("label") ?? event.target.closest(CONTROL_SELECTOR);
  const isStray =
    previousClick?.control &&
    control !== previousClick.control &&
    event.timeStamp - previousClick.timeStamp < DOUBLE_CLICK_MS &&
    Math.hypot(event.x - previousClick.x, event.y - previousClick.y) < DOUBLE_CLICK_RADIUS_PX;
  if (isStray) {
    event.preventDefault();
    event.stopPropagation();
  } else if (event.type === "click") {
    previousClick = { control, timeStamp: event.timeStamp, x: event.x, y: event.y };
  }
}

function recordFocus({ target }) {
  if (target === document.body) return;
  const layer = target.closest("dialog") ?? document.body;
  const heading = target.closest("dialog, .card")?.querySelector("h2");
  focusRecords.set(layer, {
    element: target,
    heading: heading ?? focusRecords.get(layer)?.heading,
  });
}

/**
 * When the focused control is removed, hidden or disabled, focuses its section's heading.
 * A heading has no action, so a repeated key press does nothing.
 */
function recoverFocus() {
  const layer = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
  const { element, heading } = focusRecords.get(layer) ?? {};
  const active = document.activeElement;
  const isUnfocused = [document.body, layer, element].includes(active) || !isFocusable(active);
  if (element && isUnfocused && !isFocusable(element)) heading?.focus({ preventScroll: true });
}

const isFocusable = (element) =>
  element.isConnected && !element.closest(":disabled, [hidden], [inert], dialog:not([open])");

/** Returns a listener that shows the error of `action`, and ignores events while it runs. */
export function createHandler(action) {
  let isRunning = false;
  return async (event) => {
    if (isRunning) return;
    isRunning = true;
    try {
      await action(event);
    } catch (error) {
      showError(error);
    } finally {
      isRunning = false;
    }
  };
}

/** A button that is enabled only while the page is unlocked. */
export function createActionButton(label, action, properties = {}) {
  const defaults = { type: "button", disabled: !session.unlocked, onclick: createHandler(action) };
  const button = createElement("button", { ...defaults, ...properties }, label);
  button.dataset.needsToken = "";
  return button;
}

for (const type of ["mousedown", "click"]) {
  document.addEventListener(type, suppressStrayClick, { capture: true });
}
document.addEventListener("focusin", recordFocus);
new MutationObserver(recoverFocus).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden", "disabled", "inert", "open"],
});
