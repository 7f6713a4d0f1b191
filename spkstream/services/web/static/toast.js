// Short notifications, with an optional Undo button.

import { createElement, getById, parseMessage } from "./dom.js";

const DEFAULT_DURATION_S = 7;
const MAX_TOASTS = 3;
const container = getById("toasts");

/** Everything outside the top modal dialog is inert, so the toasts move into it. */
export function placeToasts() {
  const parent = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
  if (container.parentElement !== parent) parent.append(container);
}

/** `undo`, if given, is an async function that the Undo button calls. */
export function showToast(text, { undo, durationS = DEFAULT_DURATION_S } = {}) {
  const toast = createElement("div", { className: "toast" });
  const onUndo = () => {
    toast.remove();
    undo().catch(showError);
  };
  const dismiss = { ariaLabel: "Dismiss", onclick: () => toast.remove() };
  toast.append(createElement("p", {}, ...parseMessage(text)));
  if (undo) toast.append(createElement("button", { onclick: onUndo }, "Undo"));
  toast.append(createElement("button", dismiss, "×"));
  placeToasts();
  container.prepend(toast); // the stack is anchored at the bottom, so the others do not move
  container.children[MAX_TOASTS]?.remove();
  setTimeout(() => toast.remove(), 1000 * durationS);
}

export const showError = (error) => showToast(error.message);

new MutationObserver(placeToasts).observe(document.body, {
  subtree: true,
  attributeFilter: ["open"],
});
