// The connection to the daemon, which is open while the page is visible.

import { getResult, session, streamEvents } from "./api.js";
import { getById, setText } from "./dom.js";
import { refreshHistory } from "./history.js";
import { refreshPeople } from "./people.js";
import { rooms, setRooms } from "./room.js";
import { refreshSetup } from "./setup.js";
import { showError } from "./toast.js";
import { offerToken, offerTokenFromUrl, selectToken } from "./token.js";
import { refreshUnknown } from "./unknown.js";

const FIRST_RETRY_DELAY_MS = 300; // after a reload, the daemon is soon back
const RETRY_DELAY_MS = 1500;
const STREAM_TIMEOUT_MS = 10000; // levels come five times a second
const REFRESH_BY_SUBJECT = {
  people: refreshVoices,
  unknown: refreshUnknown,
  turns: refreshRecent,
  history: () => void refreshHistory().catch(showError),
};
let connection = null;

function showConnection(text, tone = "") {
  setText(getById("connection"), text);
  getById("connection").className = `pill ${tone}`;
}

/** With `behind_proxy`, the proxy decides who may make changes, so no token is asked for. */
function showAccess({ unlocked, behind_proxy }, isReadable) {
  session.unlocked = unlocked;
  getById("unlock").hidden = unlocked || behind_proxy;
  getById("read-only").hidden = unlocked || !behind_proxy;
  document.querySelector("nav").hidden = document.querySelector("main").hidden = !isReadable;
  setText(
    getById("unlock-title"),
    isReadable ? "You can look, but not change anything." : "This page is locked.",
  );
  for (const control of document.querySelectorAll("[data-needs-token]")) {
    control.disabled = !unlocked;
  }
}

async function refreshRecent() {
  const messages = (await Promise.all([getResult("turns"), getResult("commands")])).flat();
  for (const [name, room] of rooms) room.setRecent(messages.filter((item) => item.room === name));
}

/** Names and colours appear in every part of the page. */
async function refreshVoices() {
  await refreshPeople();
  for (const room of rooms.values()) room.resetSpeakers();
  await Promise.all([refreshRecent(), refreshUnknown()]);
  REFRESH_BY_SUBJECT.history();
}

async function handleEvent(event) {
  if (event.type === "levels") {
    for (const [name, level] of Object.entries(event.rooms)) rooms.get(name)?.handleLevel(level);
  } else if (event.type === "changed") {
    await REFRESH_BY_SUBJECT[event.what]?.();
  } else {
    rooms.get(event.room)?.handleMessage(event);
  }
}

async function followDaemon(controller) {
  await selectToken();
  const [details, statuses] = await Promise.all([getResult("session"), getResult("status")]);
  if (controller.signal.aborted) return;
  Object.assign(session, details);
  setText(getById("instance"), details.instance);
  setRooms(statuses);
  showAccess(details, true);
  refreshSetup().catch(showError);
  let watchdog;
  for await (const event of streamEvents("live?why", { signal: controller.signal })) {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => controller.abort(), STREAM_TIMEOUT_MS);
    await handleEvent(event);
    showConnection("Live", "good");
  }
}

async function connect() {
  connection?.abort();
  connection = null;
  if (document.hidden) return; // a hidden page costs the daemon nothing
  const controller = (connection = new AbortController());
  const error = await followDaemon(controller).catch((thrown) => thrown);
  controller.abort();
  if (connection !== controller) return;
  if (error?.status === 401) {
    showAccess({ unlocked: false }, false);
    showConnection("Locked");
    return;
  }
  const wasLive = getById("connection").classList.contains("good");
  showConnection(error?.status ? "Refused" : "Reconnecting", "error");
  for (const room of rooms.values()) room.showDisconnected(error?.status ? error.message : null);
  const delayMs = wasLive ? FIRST_RETRY_DELAY_MS : RETRY_DELAY_MS;
  setTimeout(() => connection === controller && connect(), delayMs);
}

getById("unlock").onsubmit = (event) => {
  event.preventDefault();
  offerToken(getById("unlock-link").value);
  event.target.reset();
  connect();
};
addEventListener("hashchange", () => offerTokenFromUrl() && connect());
document.addEventListener("visibilitychange", connect);
offerTokenFromUrl();
connect();
