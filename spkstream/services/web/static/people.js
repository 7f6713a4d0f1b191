// The list of people, and the changes to a person.

import { getResult, postAction, postWithProgress, session } from "./api.js";
import { cloneTemplate, createNote, getById, setText } from "./dom.js";
import { openEnrolDialog } from "./enrol.js";
import { formatCount, formatDuration, formatList } from "./format.js";
import { createActionButton, createHandler } from "./input.js";
import { StableList } from "./list.js";
import { showPrompt } from "./prompt.js";
import { createRecordingList, listOtherNames, postUndoable } from "./recordings.js";
import { updateAvatar } from "./speakers.js";
import { showError, showToast } from "./toast.js";

const DAMAGE_MESSAGE = "A recording is damaged. Delete it, and add speech if little is left.";
const warningsById = new Map(); // from the latest enrolment or check
const list = new StableList(getById("people"), createPersonView);
const checkStatus = getById("check-status");
let cancelledName = null;

const enrolCallbacks = {
  onEnrolled: storeWarnings,
  onCancelled: (name) => (cancelledName = name.trim().toLowerCase()),
};

getById("add-person").onclick = () => openEnrolDialog(null, enrolCallbacks);
getById("check").onclick = createHandler(() => checkVoices([]));

async function checkVoices(names) {
  const showProgress = ({ text }) => setText(checkStatus, `${text}…`);
  const checking = postWithProgress("people/check", JSON.stringify({ names }), showProgress);
  const people = await checking.finally(() => setText(checkStatus, ""));
  storeWarnings(people);
  const warned = people.filter((person) => person.warnings.length);
  const count = formatCount(warned.flatMap((person) => person.warnings).length, "warning");
  const summary = `${count}, for ${formatList(warned.map((person) => person.name))}.`;
  setText(checkStatus, warned.length ? summary : "No warnings.");
}

/** `people` each have `warnings`, which are then shown under their names. */
export function storeWarnings(people) {
  for (const person of people) warningsById.set(person.id, person.warnings);
  renderPeople();
}

export async function refreshPeople() {
  const previous = session.people;
  session.people = await getResult("people");
  // A warning may name a person or a recording that has since been renamed or removed.
  const isIntact = ({ id, name, recordings }) =>
    session.people.some(
      (other) => other.id === id && other.name === name && other.recordings >= recordings,
    );
  if (!previous.every(isIntact)) warningsById.clear();
  setText(checkStatus, "");
  renderPeople();
  reportLateEnrolment(previous);
}

/** A cancellation can reach the daemon just after it has stored the speech. */
function reportLateEnrolment(previousPeople) {
  const findPerson = (people) => people.find(({ name }) => name.toLowerCase() === cancelledName);
  const person = findPerson(session.people);
  if (person?.recordings > (findPerson(previousPeople)?.recordings ?? 0)) {
    cancelledName = null;
    showToast(`Speech of ${person.name} was stored. Their recordings are under People.`);
    checkVoices([person.name]).catch(showError);
  }
}

function renderPeople() {
  getById("no-people").hidden = session.people.length > 0;
  getById("check-footer").hidden = session.people.length === 0;
  list.update(session.people);
}

function createPersonView(person) {
  const element = cloneTemplate("person-template");
  const find = (selector) => element.querySelector(selector);
  const recordings = createRecordingList(find(".recordings"));
  const addSpeech = () => openEnrolDialog(person, enrolCallbacks);
  const mergeButton = createActionButton("Merge…", () => promptMerge(person));
  const ignoreButton = createActionButton("", () => toggleIgnored(person));
  find(".actions").append(
    createActionButton("Add speech", addSpeech),
    createActionButton("Rename", () => promptRename(person)),
    mergeButton,
    ignoreButton,
    createActionButton("Remove", () => promptRemove(person)),
  );
  const refreshRecordings = () => {
    if (find("details").open && session.unlocked) {
      recordings.refresh(person, warningsById.get(person.id) ?? []).catch(showError);
    }
  };
  find("details").ontoggle = refreshRecordings;

  function update(current) {
    person = current;
    const facts = [`${formatDuration(person.speech_s)} of speech`, person.ignored && "ignored"];
    updateAvatar(find(".avatar"), person.name);
    setText(find("bdi"), person.name);
    setText(find(".muted"), facts.filter(Boolean).join(", "));
    setText(ignoreButton, person.ignored ? "Stop ignoring" : "Ignore");
    mergeButton.hidden = session.people.length < 2;
    find(".warnings").replaceChildren(
      ...(person.damaged ? [createNote(DAMAGE_MESSAGE, "error")] : []),
      ...(warningsById.get(person.id) ?? []).map(({ text }) => createNote(text)),
    );
    refreshRecordings();
  }
  return { element, update };
}

async function toggleIgnored({ name, ignored }) {
  const setIgnored = (value) => postAction("people/ignore", { name, ignored: value });
  await setIgnored(!ignored);
  const text = ignored ? `${name} is no longer ignored.` : `${name} is now ignored.`;
  showToast(text, { undo: () => setIgnored(ignored) });
}

const promptRename = ({ name }) =>
  showPrompt({
    title: `Rename ${name}`,
    text: "Programs and automations will see the new name at once.",
    verb: "Rename",
    name,
    action: (new_name) => postAction("people/rename", { name, new_name }),
  });

const promptMerge = ({ name }) =>
  showPrompt({
    title: `Merge ${name}`,
    text: `The person you choose gets the recordings, and the name ${name} is removed.`,
    verb: "Merge",
    choices: listOtherNames(name),
    action: (new_name) =>
      postUndoable("people/merge", { name, new_name }, `Merged ${name} into ${new_name}.`),
  });

const promptRemove = ({ name }) =>
  showPrompt({
    title: `Remove ${name}?`,
    text: "This erases their recordings, their history, and all that was learnt from them.",
    verb: "Remove",
    action: () => postUndoable("people/remove", { name }, `Removed ${name}.`),
  });
