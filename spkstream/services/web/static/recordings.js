// One person's stored recordings.

import { getResult, postAction, serialiseCalls, session } from "./api.js";
import { createElement, createHint, setText } from "./dom.js";
import { formatDateTime, formatDuration } from "./format.js";
import { createActionButton } from "./input.js";
import { StableList } from "./list.js";
import { createPlayButton } from "./player.js";
import { showPrompt } from "./prompt.js";
import { showToast } from "./toast.js";

export const listOtherNames = (name) =>
  session.people.map((person) => person.name).filter((other) => other !== name);

/** Posts a destructive action, and shows `message` with Undo for as long as the daemon allows. */
export async function postUndoable(path, values, message) {
  const { undo_id, undo_s } = await postAction(path, { ...values, undoable: true });
  showToast(message, { undo: () => postAction("people/undo", { undo_id }), durationS: undo_s });
}

/** Returns `refresh(person, warnings)`, which fills `container` and marks recordings at fault. */
export function createRecordingList(container) {
  const list = new StableList(container, createRecordingView);
  const refresh = async (person, warnings) => {
    const isCurrent = () => session.people.includes(person);
    const recordings = await getResult("people/recordings", { name: person.name }).catch(
      (error) => {
        if (error.status !== 400) throw error; // 400: renamed or removed meanwhile
      },
    );
    if (!recordings || !isCurrent()) return;
    const hasWarning = ({ id }) => warnings.some((warning) => warning.recording_id === id);
    const isOnly = recordings.length === 1;
    list.update(recordings.map((item) => ({ ...item, isOnly, hasWarning: hasWarning(item) })));
  };
  return { refresh: serialiseCalls(refresh) };
}

function createRecordingView(recording) {
  const getSelector = () => ({ name: recording.name, recording_id: recording.id });
  const promptMove = () =>
    showPrompt({
      title: "Whose recording is it?",
      text: "A known name adds it to that person. A new name enrols someone new.",
      verb: "Move",
      name: "",
      suggestions: listOtherNames(recording.name),
      action: (new_name) =>
        postUndoable(
          "people/recordings/move",
          { ...getSelector(), new_name },
          `Moved to ${new_name}.`,
        ),
    });
  const remove = () =>
    postUndoable(
      "people/recordings/remove",
      getSelector(),
      `Deleted a recording of ${recording.name}.`,
    );
  const title = createElement("bdi");
  const badge = createElement("span", { className: "pill warning" });
  const details = createHint("");
  const deleteButton = createActionButton("Delete", remove);
  const buttons = createElement(
    "div",
    { className: "row" },
    createPlayButton("people/recordings/audio", getSelector),
    createActionButton("Move…", promptMove),
    deleteButton,
  );
  const element = createElement(
    "li",
    {},
    createElement("p", {}, title, " ", badge),
    details,
    buttons,
  );

  function update(current) {
    recording = current;
    const { source, created_at, speech_s, damaged, hasWarning, isOnly } = recording;
    const date = created_at === null ? "date unknown" : formatDateTime(created_at);
    setText(title, source ?? "Recording");
    setText(badge, damaged ? "Damaged" : "See the warning");
    badge.hidden = !(damaged || hasWarning);
    setText(details, `${formatDuration(speech_s)} of speech, ${date}`);
    element.title = `Recording ${recording.id}`;
    if (hasWarning) details.append(`, ${recording.id}`); // as the warning calls it
    deleteButton.hidden = isOnly;
  }
  return { element, update };
}
