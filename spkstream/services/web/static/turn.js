// The dialog of one turn or command: its correction, and the reasons for its decision.

import { getResult, postAction } from "./api.js";
import { createElement, createHint, createNote, getById, setText } from "./dom.js";
import { renderExplanation } from "./explanation.js";
import { formatRoom, formatTime } from "./format.js";
import { createActionButton, createHandler } from "./input.js";
import { showPrompt, storeWithConfirmation } from "./prompt.js";
import { formatSpeaker, GUEST, listMembers } from "./speakers.js";
import { getEntryKey } from "./timeline.js";

const dialog = getById("turn");
const keepCheckbox = getById("turn-keep");
const outcome = getById("turn-outcome");
let shownMessage;

getById("turn-close").onclick = () => dialog.close();
getById("turn-undo").onclick = createHandler(async () => {
  const message = shownMessage;
  await postAction("correct/undo", getSelector(message));
  outcome.replaceChildren();
  await refreshCorrection(message);
});

/** The arguments that select `message` in the API. */
const getSelector = ({ type, room, turn_id, command_id }) =>
  type === "command" ? { room, command_id } : { room, turn_id };

/** `message` is one of `timeline.messages`. */
export async function openTurnDialog(message, timeline) {
  shownMessage = message;
  for (const [id, step] of [
    ["turn-earlier", -1],
    ["turn-later", 1],
  ]) {
    const findNeighbour = () => {
      const { messages } = timeline;
      return messages[messages.map(getEntryKey).indexOf(getEntryKey(message)) + step];
    };
    getById(id).disabled = !findNeighbour();
    getById(id).onclick = () => openTurnDialog(findNeighbour() ?? message, timeline);
  }
  const kind = message.type === "command" ? "A command" : "A turn";
  const context = `${kind} in ${formatRoom(message.room)}, at ${formatTime(message.time, "medium")}.`;
  setText(getById("turn-context"), message.text ? `${context} “${message.text}”` : context);
  keepCheckbox.checked = false;
  outcome.replaceChildren();
  showCorrection(message);
  getById("turn-explanation").replaceChildren(createHint("Loading…"));
  if (!dialog.open) dialog.showModal();
  const [sections] = await Promise.all([
    loadExplanation(message),
    refreshCorrection(message),
  ]).catch((error) => [[createNote(error.message, "error")]]);
  if (shownMessage === message) getById("turn-explanation").replaceChildren(...sections);
}

async function loadExplanation(message) {
  if (message.type === "command") return renderExplanation(message);
  return renderExplanation(await getResult("why", getSelector(message)));
}

/** A live message does not say whether it can be corrected, and audio expires. */
async function refreshCorrection(message) {
  const recent = await getResult(message.type === "command" ? "commands" : "turns");
  const isSame = (other) =>
    other.room === message.room && getEntryKey(other) === getEntryKey(message);
  if (shownMessage === message)
    showCorrection(recent.find(isSame) ?? { ...message, correctable: false });
}

function showCorrection(entry) {
  const { corrected_to, correctable, has_audio } = entry;
  const original = formatSpeaker({ ...entry, corrected_to: null });
  setText(getById("turn-title"), formatSpeaker(entry));
  getById("turn-corrected").hidden = !corrected_to;
  setText(getById("turn-corrected-text"), `You corrected this from “${original}”.`);
  getById("turn-choices").hidden = Boolean(corrected_to) || correctable === false;
  getById("turn-expired").hidden = Boolean(corrected_to) || correctable !== false;
  keepCheckbox.disabled = !has_audio;
  const message = shownMessage;
  const createChoice = (label, name) =>
    createActionButton(label, () =>
      correctTurn(message, { name, keep: keepCheckbox.checked && name !== GUEST }),
    );
  const choices = getById("turn-names");
  if (choices.message !== message) {
    choices.message = message;
    choices.replaceChildren(
      ...listMembers().map(({ name }) => createChoice(createElement("bdi", {}, name), name)),
      createChoice("A guest", GUEST),
      createActionButton("Someone new…", () => promptNewPerson(message)),
    );
  }
  choices.lastElementChild.disabled = !has_audio;
}

const promptNewPerson = (message) =>
  showPrompt({
    title: "Someone new",
    text: "This speech is stored as their first recording.",
    verb: "Save",
    name: "",
    action: (name) => correctTurn(message, { name, keep: true, new_person: true }),
  });

function correctTurn(message, values) {
  const sendCorrection = (confirmed) =>
    postAction("correct", { ...getSelector(message), ...values, confirmed });
  const showOutcome = ({ speaker, kept, warnings }) => {
    if (shownMessage !== message) return;
    showCorrection({ ...message, corrected_to: speaker });
    outcome.replaceChildren(
      ...(kept ? [createNote(`Kept as a recording of ${speaker}.`, "good")] : []),
      ...warnings.map(({ text }) => createNote(text)),
    );
  };
  return storeWithConfirmation(sendCorrection, showOutcome);
}
