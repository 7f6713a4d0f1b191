// The enrolment dialog: through a room, through this browser, or from files.

import { addQuery, openSocket, postAction, postWithProgress, session } from "./api.js";
import { createElement, createNote, getById, setText, setVariables, showLevel } from "./dom.js";
import { formatDuration, formatRoom } from "./format.js";
import { openMicrophone, unavailableReason } from "./microphone.js";
import { discardEnrolment } from "./prompt.js";
import { roomEvents, rooms } from "./room.js";

const NO_ROOM_MESSAGE = "No room is listening. Unmute one, or choose another way.";
const dialog = getById("enrol");
const form = dialog.querySelector("form");
const fields = form.elements;
const outcome = getById("enrol-outcome");
const METHODS = {
  room: {
    getHint: () => "The room’s own microphone matches best. Stand where you usually talk.",
    getObstacle: () => (fields.room.value ? null : NO_ROOM_MESSAGE),
    getLocation: () => `Recording in ${formatRoom(fields.room.value)}`,
    enrol: enrolInRoom,
  },
  browser: {
    getHint: () => "Hold this device at arm’s length, somewhere quiet.",
    getObstacle: () => unavailableReason,
    getLocation: () => "Recording with this device",
    enrol: enrolInBrowser,
  },
  upload: {
    getHint: () =>
      `Recordings of this person alone, in any usual format. About ${session.wanted_speech_s} s of ` +
      `speech works well; the most is ${session.longest_upload_s / 60} minutes and ${formatSizeLimit()}.`,
    getObstacle: () => null,
    getLocation: () => "",
    enrol: enrolFromFiles,
  },
};
let stage = "choosing"; // then recording, processing, confirming or done
let abortController = null;
let confirmationId = null;
let isNewPerson;
let callbacks;

const formatSizeLimit = () => `${session.largest_upload_bytes / 1e6} MB`;

form.onchange = () => showStage("choosing");
form.onsubmit = (event) => {
  event.preventDefault();
  if (stage === "choosing") startEnrolment();
};
getById("enrol-close").onclick = () => dialog.close();
getById("enrol-confirm").onclick = () =>
  runEnrolment(() => postAction("enrol/confirm", { confirmation_id: confirmationId }));
dialog.onclose = () => {
  if (dialog.open) return; // it was opened again before this event
  if (stage === "processing") callbacks.onCancelled(fields.person.value);
  if (stage === "confirming") discardEnrolment(confirmationId);
  abortController?.abort();
  stage = "done";
};
roomEvents.addEventListener("status", () => {
  if (!dialog.open || stage !== "choosing") return;
  updateRoomOptions();
  showStage("choosing");
});

/** `person` is null for someone new. `listeners` has `onEnrolled(people)` and `onCancelled(name)`. */
export function openEnrolDialog(person, listeners) {
  abortController?.abort();
  callbacks = listeners;
  isNewPerson = person === null;
  form.reset();
  getById("enrol-title").textContent = person ? `Add speech to ${person.name}` : "Add a person";
  fields.person.value = person?.name ?? "";
  fields.person.parentElement.hidden = fields.ignored.parentElement.hidden = !isNewPerson;
  updateRoomOptions();
  outcome.replaceChildren();
  showStage("choosing");
  dialog.showModal();
}

/** A muted room cannot record. One that has no audio just now can, once its input is back. */
function updateRoomOptions() {
  const selected = fields.room.value;
  const available = [...rooms].filter(([, room]) => room.state !== "muted");
  const createOption = ([value]) => createElement("option", { value }, formatRoom(value));
  fields.room.replaceChildren(...available.map(createOption));
  const preferred =
    available.find(([name]) => name === selected) ??
    available.find(([, room]) => room.state === "listening");
  if (preferred) fields.room.value = preferred[0];
}

function showStage(newStage) {
  form.className = stage = newStage;
  const methodName = fields.method.value;
  const obstacle = METHODS[methodName].getObstacle();
  const isLive = methodName !== "upload";
  const showIf = (id, condition) => (getById(id).hidden = !condition);
  for (const part of form.querySelectorAll("[data-method]")) {
    part.hidden = part.dataset.method !== methodName || obstacle !== null;
  }
  fields.files.required = !isLive;
  setText(getById("enrol-hint"), obstacle ?? METHODS[methodName].getHint());
  getById("enrol-hint").className = obstacle ? "note" : "muted";
  showIf("enrol-choices", stage === "choosing");
  showIf("enrol-start", stage === "choosing");
  showIf("enrol-confirm", stage === "confirming");
  showIf("enrol-text", isLive && !obstacle && ["choosing", "recording"].includes(stage));
  showIf("enrol-progress", ["recording", "processing"].includes(stage));
  showIf("enrol-level", stage === "recording");
  showIf("enrol-location", stage === "recording");
  showIf("enrol-finish", stage === "recording" && methodName === "browser");
  getById("enrol-start").disabled = obstacle !== null;
  setText(getById("enrol-start"), isLive ? "Start recording" : "Upload");
  setText(getById("enrol-close"), { confirming: "Discard", done: "Done" }[stage] ?? "Cancel");
}

function showProgress({ text, fraction, level_db }) {
  if (fraction === null) return outcome.append(createNote(text));
  showStage(level_db === null ? "processing" : "recording");
  setText(getById("enrol-status"), text);
  setVariables(getById("enrol-bar"), { fraction }).ariaValueNow = Math.round(100 * fraction);
  showLevel(getById("enrol-level"), level_db ?? -Infinity);
}

function startEnrolment() {
  const method = METHODS[fields.method.value];
  const person = { name: fields.person.value, new_person: isNewPerson };
  if (fields.ignored.checked) person.ignored = true;
  setText(getById("enrol-location"), method.getLocation());
  runEnrolment((signal) => {
    if (method !== METHODS.upload)
      showProgress({ text: "Start talking", fraction: 0, level_db: -99 });
    return method.enrol(person, signal);
  });
}

/** `request(signal)` resolves to the enrolled people. */
async function runEnrolment(request) {
  const { signal } = (abortController = new AbortController());
  outcome.replaceChildren();
  showProgress({ text: "Sending", fraction: 0, level_db: null });
  try {
    const [person] = await request(signal);
    callbacks.onEnrolled([person]);
    if (signal.aborted) return;
    const summary = `Enrolled ${person.name}: ${formatDuration(person.speech_s)} of speech in all.`;
    outcome.prepend(createNote(summary, "good"));
    outcome.append(...person.warnings.map(({ text }) => createNote(text)));
    showStage("done");
  } catch (error) {
    if (signal.aborted) return;
    confirmationId = error.confirmationId;
    outcome.append(createNote(error.message, confirmationId ? "warning" : "error"));
    updateRoomOptions();
    showStage(confirmationId ? "confirming" : "choosing");
    outcome.scrollIntoView();
  }
}

function enrolInRoom(person, signal) {
  const body = JSON.stringify({ ...person, room: fields.room.value });
  return postWithProgress("enrol/room", body, showProgress, signal);
}

function enrolFromFiles(person, signal) {
  const files = [...fields.files.files];
  if (files.reduce((total, file) => total + file.size, 0) > session.largest_upload_bytes) {
    throw new Error(`An upload holds ${formatSizeLimit()} at most. Give a shorter one.`);
  }
  const body = new FormData();
  for (const file of files) body.append("file", file);
  return postWithProgress(addQuery("enrol", person), body, showProgress, signal);
}

async function enrolInBrowser(person, signal) {
  const microphone = await openMicrophone();
  try {
    signal.throwIfAborted();
    const { rate, channels } = microphone;
    const path = addQuery("enrol/stream", { ...person, rate, channels });
    const { socket, result } = openSocket(path, (progress) => {
      if (progress.level_db === null) microphone.close();
      if (!signal.aborted) showProgress(progress);
    });
    const send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
    microphone.port.onmessage = ({ data }) => send(data);
    getById("enrol-finish").onclick = () => send("end");
    signal.onabort = () => {
      microphone.close();
      socket.close();
    };
    return await result;
  } finally {
    microphone.close();
  }
}
