// The token. One from a link replaces the saved one only after the daemon has accepted it.

import { getResult, session } from "./api.js";
import { showToast } from "./toast.js";

const ROOT_KEY = "spkstream-token";
const BASE_PATH = new URL(".", document.baseURI).pathname;
// One proxy may serve several daemons under different prefixes, each with its own token.
const STORAGE_KEY = BASE_PATH === "/" ? ROOT_KEY : ROOT_KEY + BASE_PATH;
let candidateToken = null;

function withStorage(access) {
  try {
    return access(localStorage);
  } catch {
    return null; // storage is blocked, so the token lasts as long as this page
  }
}

/** Takes a token or a link, for the next `selectToken` to verify. */
export function offerToken(text) {
  candidateToken = text.replace(/^.*token=/, "").replace(/[^\w-]/g, "");
}

/** Offers the URL's token, and removes it from screenshots and bookmarks. True if there is one. */
export function offerTokenFromUrl() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  history.replaceState(null, "", location.pathname + location.search);
  offerToken(token);
  return true;
}

async function verifyToken(token) {
  try {
    return (await getResult("session", {}, { token })).unlocked;
  } catch (error) {
    if (error.status === 401) return false;
    throw error;
  }
}

/** Sets `session.token`. While the daemon is unreachable it throws, and keeps the candidate. */
export async function selectToken() {
  const token = candidateToken;
  if (token !== null) {
    if (await verifyToken(token)) {
      session.token = token;
      withStorage((storage) => storage.setItem(STORAGE_KEY, token));
    } else {
      showToast("That link is out of date, or belongs to another daemon.");
    }
    if (candidateToken === token) candidateToken = null;
  }
  const loadToken = (storage) => storage.getItem(STORAGE_KEY) ?? storage.getItem(ROOT_KEY);
  session.token = withStorage(loadToken) ?? session.token;
}
