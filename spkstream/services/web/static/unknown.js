// "Who was that?"

import { getResult, postAction, serialiseCalls } from "./api.js";
import { createElement, createHint, getById, setText } from "./dom.js";
import { formatDuration, formatList, formatRoom, formatTime } from "./format.js";
import { createActionButton } from "./input.js";
import { StableList } from "./list.js";
import { storeWarnings } from "./people.js";
import { createPlayButton } from "./player.js";
import { showPrompt, storeWithConfirmation } from "./prompt.js";
import { createAvatar, GUEST, listMembers } from "./speakers.js";
import { showError, showToast } from "./toast.js";

const DESCRIPTIONS = {
  off: "Turn this on to group the voices that nobody has enrolled, and name them with one click.",
  on: "Voices that nobody has enrolled appear here.",
  retention:
    "Their audio stays in memory for 30 minutes, and is stored only if you name or ignore it.",
};
const list = new StableList(getById("unknown"), createVoiceView);

export const refreshUnknown = serialiseCalls(async () => {
  const { collecting, voices } = await getResult("unknown");
  getById("collect").checked = collecting;
  const description = collecting ? DESCRIPTIONS.on : DESCRIPTIONS.off;
  setText(getById("unknown-description"), `${description} ${DESCRIPTIONS.retention}`);
  list.update(voices);
});

const setCollecting = serialiseCalls((on) =>
  postAction("unknown/collect", { on }).finally(refreshUnknown),
);
getById("collect").onchange = ({ target }) => setCollecting(target.checked).catch(showError);

function showEnrolled(people) {
  storeWarnings(people);
  showToast(`Saved as ${people[0].name}.`);
}

function createVoiceView({ id }) {
  const title = createElement("strong");
  const details = createHint("");
  const buttons = createElement("fieldset", { className: "row" });
  let memberNames;

  async function enrolVoice(path, values) {
    const sendRequest = (confirmed) => postAction(path, { id, ...values, confirmed });
    buttons.disabled = true;
    try {
      await storeWithConfirmation(sendRequest, showEnrolled);
    } finally {
      buttons.disabled = false;
    }
  }
  const nameVoice = (name) => enrolVoice("unknown/name", { name });
  const promptName = () =>
    showPrompt({
      title: "Who was that?",
      text: "This voice is stored as a new person.",
      verb: "Save",
      name: "",
      action: (name) => enrolVoice("unknown/name", { name, new_person: true }),
    });

  function update({ turns, audio_s, rooms, last_heard }) {
    const location = formatList(rooms.map(formatRoom));
    setText(title, turns === 1 ? "Heard once" : `Heard ${turns} times`);
    setText(details, `${formatDuration(audio_s)} in ${location}, at ${formatTime(last_heard)}`);
    const names = listMembers().map((person) => person.name);
    if (memberNames === (memberNames = JSON.stringify(names))) return;
    buttons.replaceChildren(
      createActionButton("Name…", promptName, { className: "primary" }),
      createActionButton("Ignore", () => enrolVoice("unknown/ignore")),
      createActionButton("Forget", () => postAction("unknown/forget", { id })),
      ...names.map((name) => createActionButton(`It’s ${name}`, () => nameVoice(name))),
    );
  }

  const header = createElement(
    "div",
    { className: "identity" },
    createAvatar(GUEST),
    createElement("div", {}, title, details),
    createPlayButton("unknown/audio", () => ({ id })),
  );
  return { element: createElement("li", {}, header, buttons), update };
}
