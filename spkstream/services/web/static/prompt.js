// A small dialog that asks for a name or for a confirmation.

import { postAction } from "./api.js";
import { createElement, getById, parseMessage } from "./dom.js";
import { showError } from "./toast.js";

const dialog = getById("prompt");
const form = dialog.querySelector("form");
const acceptButton = getById("prompt-accept");
const errorNote = getById("prompt-error");
let currentPrompt = null;

getById("prompt-cancel").onclick = () => dialog.close();
form.onsubmit = async (event) => {
  event.preventDefault();
  const prompt = currentPrompt;
  const isStillShown = () => dialog.open && currentPrompt === prompt;
  const { person, choice } = form.elements;
  acceptButton.disabled = true;
  try {
    await prompt.action(prompt.choices ? choice.value : person.value);
    if (isStillShown()) dialog.close();
  } catch (error) {
    if (!isStillShown()) return showError(error);
    errorNote.replaceChildren(...parseMessage(error.message));
    errorNote.hidden = acceptButton.disabled = false;
    if (!person.disabled) person.focus();
  }
};

/**
 * Asks for a name if `name` (its initial value) is given, for one of `choices` if those are, and
 * otherwise for a confirmation. `action` receives the answer; the dialog stays open if it throws.
 * `suggestions` are offered while a name is typed.
 */
export function showPrompt(prompt) {
  const { title, text, verb, name, choices, suggestions = [] } = (currentPrompt = prompt);
  const { person, choice } = form.elements;
  const createOptions = (values) =>
    values.map((value) => createElement("option", { value }, value));
  getById("prompt-title").textContent = title;
  getById("prompt-text").replaceChildren(...parseMessage(text));
  getById("prompt-suggestions").replaceChildren(...createOptions(suggestions));
  errorNote.hidden = true;
  const className = name === undefined ? "danger" : "primary";
  Object.assign(acceptButton, { textContent: verb, className, disabled: false });
  person.parentElement.hidden = person.disabled = name === undefined;
  person.value = name ?? "";
  choice.parentElement.hidden = choice.disabled = !choices;
  choice.replaceChildren(...createOptions(choices ?? []));
  if (!dialog.open) dialog.showModal();
  form.querySelector(":is(input, select, button):enabled").focus();
  person.select();
}

/**
 * Calls `send(confirmed)`, and passes its result to `onStored`. If the daemon's check refuses the
 * speech, shows the reason, and sends it again when the user insists.
 */
export async function storeWithConfirmation(send, onStored) {
  try {
    onStored(await send(false));
  } catch (error) {
    if (!error.confirmationId) throw error;
    discardEnrolment(error.confirmationId);
    showPrompt({
      title: "Store it anyway?",
      text: error.message,
      verb: "Store anyway",
      action: async () => onStored(await send(true)),
    });
  }
}

/** A failure is harmless: the daemon also drops refused audio after a timeout. */
export const discardEnrolment = (confirmation_id) =>
  postAction("enrol/discard", { confirmation_id }).catch(() => {});
