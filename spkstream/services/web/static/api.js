// The HTTP API's client. Every URL is relative, so the page works under a proxy's prefix.

import { showToast } from "./toast.js";

const NOTE_DURATION_S = 20;
const UNREACHABLE_MESSAGE = "The daemon does not answer. Is it running?";
const EVENT_PREFIX = "data: ";

/** The fields of `api/session`, the `token` in use, and the enrolled `people`. */
export const session = { token: null, unlocked: false, people: [] };

/** An error that the daemon reported. With `confirmationId`, the user may override it. */
export class ApiError extends Error {
  constructor({ error, confirmation_id }, status) {
    super(error);
    this.status = status;
    this.confirmationId = confirmation_id;
  }
}

export async function sendRequest(path, { token = session.token, headers = {}, ...options } = {}) {
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(`api/${path}`, { headers, ...options }).catch(throwUnreachable);
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: UNREACHABLE_MESSAGE }));
  throw new ApiError(body, response.status);
}

function throwUnreachable(error) {
  throw error.name === "AbortError" ? error : new Error(UNREACHABLE_MESSAGE);
}

/** Returns the response's `result`, and shows its `notes`. */
async function readResult(response) {
  const { result, notes = [] } = await response.json();
  for (const note of notes) showToast(note, { durationS: NOTE_DURATION_S });
  return result;
}

export const addQuery = (path, query) => `${path}?${new URLSearchParams(query)}`;

export const getResult = (path, query = {}, options = {}) =>
  sendRequest(addQuery(path, query), options).then(readResult);

export const getBlob = async (path, query = {}) =>
  (await sendRequest(addQuery(path, query))).blob();

export const postAction = (path, values = {}) =>
  sendRequest(path, { method: "POST", body: JSON.stringify(values) }).then(readResult);

/** Yields server-sent events. It uses fetch, since EventSource cannot send the token. */
export async function* streamEvents(path, options) {
  const headers = { Accept: "text/event-stream" };
  const response = await sendRequest(path, { headers, ...options });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let remainder = "";
  for (let chunk; !(chunk = await reader.read().catch(throwUnreachable)).done;) {
    const records = (remainder + chunk.value).split("\n\n");
    remainder = records.pop();
    for (const record of records) yield JSON.parse(record.slice(EVENT_PREFIX.length));
  }
}

/** Posts `body` to a long action, passes its progress to `onProgress`, and returns its result. */
export async function postWithProgress(path, body, onProgress, signal) {
  for await (const event of streamEvents(path, { method: "POST", body, signal })) {
    if (event.type === "result") return event.result;
    if (event.type === "error") throw new ApiError(event);
    onProgress(event);
  }
  throw new Error(UNREACHABLE_MESSAGE);
}

/** Starts a long action over a WebSocket. Returns the `socket`, and a promise of the `result`. */
export function openSocket(path, onProgress) {
  const url = new URL(`api/${path}`, document.baseURI).href.replace(/^http/, "ws");
  const protocols = ["spkstream", ...(session.token ? [`token.${session.token}`] : [])];
  const socket = new WebSocket(url, protocols);
  const result = new Promise((resolve, reject) => {
    socket.onclose = () => reject(new Error(UNREACHABLE_MESSAGE));
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "result") resolve(event.result);
      else if (event.type === "error") reject(new ApiError(event));
      else onProgress(event);
    };
  });
  return { socket, result };
}

/** Wraps `refresh` so that calls run one at a time, and an old response never replaces a new one. */
export function serialiseCalls(refresh) {
  let previous = Promise.resolve();
  return (...values) => (previous = previous.catch(() => {}).then(() => refresh(...values)));
}
