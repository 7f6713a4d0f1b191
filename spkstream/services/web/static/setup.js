// The setup dialog: rooms, MQTT and the backup.

import { getBlob, getResult, postAction, postWithProgress, serialiseCalls } from "./api.js";
import {
  createElement,
  createHint,
  createNote,
  getById,
  saveBlob,
  setText,
  showLevel,
} from "./dom.js";
import { formatRoom } from "./format.js";
import { createActionButton, createHandler } from "./input.js";
import { StableList } from "./list.js";
import { showPrompt } from "./prompt.js";
import { showError } from "./toast.js";

const NETWORK_INPUT = "network";
const LEVEL_DURATION_S = 120;
const dialog = getById("setup");
const roomForm = getById("room-form");
const mqttForm = getById("mqtt-form");
const roomList = new StableList(getById("setup-rooms"), createRoomView);
let levelController = null;
let editedRoom = null;
let isWritable = false;

/** Does nothing while the dialog is closed. */
export const refreshSetup = serialiseCalls(async () => {
  if (!dialog.open) return;
  const [setup, { error }] = await Promise.all([getResult("setup"), getResult("setup/reload")]);
  showSetup(setup);
  const notes = error ? [createNote(`The last change was not applied. ${error}`, "error")] : [];
  getById("setup-error").replaceChildren(...notes);
});

function showSetup({ writable, rooms, mqtt }) {
  isWritable = writable;
  getById("setup-read-only").hidden = writable;
  getById("room-add").hidden = !writable || !roomForm.hidden;
  getById("mqtt-fields").disabled = !writable;
  getById("mqtt-remove").hidden = mqtt === null;
  roomList.update(rooms.map((room) => ({ ...room, id: room.name, isOnly: rooms.length === 1 })));
  // Default values, which leave what the user has typed alone.
  const { url, username, password } = mqttForm.elements;
  url.defaultValue = mqtt?.url ?? "";
  username.defaultValue = mqtt?.username ?? "";
  password.placeholder = mqtt?.has_password ? "Unchanged" : "";
}

function createRoomView(room) {
  const input = createHint("");
  const promptRemove = () =>
    showPrompt({
      title: `Remove ${formatRoom(room.name)}?`,
      text: "The daemon stops listening there. People and their recordings stay.",
      verb: "Remove",
      action: async () => showSetup(await postAction("rooms/remove", { name: room.name })),
    });
  const changeButton = createActionButton("Change", () => openRoomForm(room));
  const removeButton = createActionButton("Remove", promptRemove);
  const text = createElement("div", {}, createElement("strong", {}, formatRoom(room.name)), input);
  const row = createElement("div", { className: "identity" }, text, changeButton, removeButton);
  function update(current) {
    room = current;
    setText(input, room.input);
    changeButton.hidden = !isWritable;
    removeButton.hidden = !isWritable || room.isOnly;
  }
  return { element: createElement("li", {}, row), update };
}

/** `room` is null for a new one. */
async function openRoomForm(room) {
  const microphones = await getResult("microphones").catch((error) => {
    showError(error);
    return [];
  });
  const { room_name, source } = roomForm.elements;
  const createOption = (microphone) => {
    const usage = microphone.room ? ` (in ${formatRoom(microphone.room)})` : "";
    return createElement("option", { value: microphone.input }, microphone.name + usage);
  };
  editedRoom = room;
  roomForm.reset();
  roomForm.querySelector(".outcome").replaceChildren();
  room_name.value = room?.name ?? "";
  room_name.readOnly = room !== null;
  source.replaceChildren(
    ...microphones.map(createOption),
    createElement("option", { value: NETWORK_INPUT }, "A device on the network"),
  );
  const preferred = microphones.find((microphone) => microphone.room === (room?.name ?? null));
  if (preferred) source.value = preferred.input;
  else if (room && room.source !== "mic") source.value = NETWORK_INPUT;
  setRoomFormVisible(true);
  (room ? source : room_name).focus();
}

function setRoomFormVisible(isVisible) {
  roomForm.hidden = !isVisible;
  getById("room-add").hidden = isVisible || !isWritable;
  showSource();
}

/** Shows the selected microphone's live level, or the fields for a network device. */
function showSource() {
  levelController?.abort();
  const input = roomForm.elements.source.value;
  const isNetwork = input === NETWORK_INPUT;
  getById("room-network").hidden = getById("room-network").disabled = !isNetwork;
  getById("room-microphone").hidden = isNetwork;
  if (!roomForm.hidden && !isNetwork)
    measureLevel(input, (levelController = new AbortController()).signal);
}

async function measureLevel(input, signal) {
  const [meter, status] = [getById("room-level"), getById("room-level-status")];
  const body = JSON.stringify({ input, seconds: LEVEL_DURATION_S });
  const showProgress = ({ level_db }) => showLevel(meter, level_db ?? -Infinity);
  setText(status, "Talk near the microphone: the bar should move.");
  try {
    await postWithProgress("microphones/level", body, showProgress, signal);
    setText(status, "The level test has ended.");
  } catch (error) {
    if (signal.aborted) return;
    setText(status, error.message);
  }
  showLevel(meter, -Infinity);
}

/** Posts a change to the configuration, and shows the outcome in `form`. True if it was saved. */
async function saveForm(form, path, values) {
  const outcome = form.querySelector(".outcome");
  outcome.replaceChildren(createHint("Saving…"));
  try {
    showSetup(await postAction(path, values));
  } catch (error) {
    outcome.replaceChildren(createNote(error.message, "error"));
    outcome.scrollIntoView({ block: "center" });
    return false;
  }
  form.reset();
  outcome.replaceChildren(createNote("Saved.", "good"));
  return true;
}

async function saveRoom() {
  const { room_name, source, url, password, allow } = roomForm.elements;
  const values = { name: room_name.value, input: source.value, replace: editedRoom !== null };
  if (source.value === NETWORK_INPUT) {
    values.input = url.value.trim();
    values.password = password.value || null;
    values.allow = allow.value.match(/[^\s,]+/g);
  }
  levelController?.abort(); // an exclusive device must be free for the room
  if (await saveForm(roomForm, "rooms/add", values)) setRoomFormVisible(false);
}

function saveMqtt() {
  const { url, username, password } = mqttForm.elements;
  const values = {
    url: url.value,
    username: username.value || null,
    password: password.value || null,
  };
  return saveForm(mqttForm, "mqtt/set", values);
}

for (const [form, save] of [
  [roomForm, saveRoom],
  [mqttForm, saveMqtt],
]) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("submit", createHandler(save));
}
roomForm.elements.source.onchange = showSource;
getById("room-add").onclick = createHandler(() => openRoomForm(null));
getById("room-cancel").onclick = () => setRoomFormVisible(false);
getById("mqtt-remove").onclick = () =>
  showPrompt({
    title: "Turn MQTT off?",
    text: "The broker’s address and login are removed from the configuration.",
    verb: "Turn off",
    action: () => saveForm(mqttForm, "mqtt/remove", {}),
  });
getById("backup").onclick = createHandler(async () =>
  saveBlob(await getBlob("backup"), "spkstream-backup.zip"),
);
getById("open-setup").onclick = () => {
  mqttForm.reset();
  mqttForm.querySelector(".outcome").replaceChildren();
  dialog.showModal();
  refreshSetup().catch(showError);
};
getById("setup-close").onclick = () => dialog.close();
dialog.onclose = () => setRoomFormVisible(false);
