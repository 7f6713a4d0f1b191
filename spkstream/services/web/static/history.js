// The history dialog: one day's timeline for each room, and each person's talk time.

import { getBlob, getResult, postAction, serialiseCalls } from "./api.js";
import { createBar, createElement, createHint, getById, saveBlob, setVariables } from "./dom.js";
import { formatCount, formatDuration, formatRoom, formatTime } from "./format.js";
import { createHandler } from "./input.js";
import { showPrompt } from "./prompt.js";
import { formatSpeaker, getColour } from "./speakers.js";
import { showError } from "./toast.js";

const MAX_MERGED_GAP_S = 120; // about one pixel
const AXIS_HOURS = [0, 6, 12, 18];
const dialog = getById("history");
const dateField = getById("history-date");
const retentionField = getById("history-retention");

/** As `<input type="date">` writes it, in the browser's time zone. */
const formatDate = (date) =>
  [date.getFullYear(), date.getMonth() + 1, date.getDate()]
    .map((part) => String(part).padStart(2, "0"))
    .join("-");

/** `hour` o'clock on the selected day. A day that changes the clocks has 23 or 25 hours. */
function getLocalTime(hour) {
  const date = new Date(`${dateField.value || formatDate(new Date())}T00:00`);
  date.setHours(hour);
  return date;
}

const getDayRange = () => ({ since: getLocalTime(0) / 1000, until: getLocalTime(24) / 1000 });

export const refreshHistory = serialiseCalls(async () => {
  if (!dialog.open) return;
  const { enabled, retention_days } = await getResult("history/settings");
  const day = enabled ? await getResult("history/timeline", getDayRange()) : null;
  getById("history-enabled").checked = enabled;
  getById("history-day").hidden = getById("history-export").hidden = !enabled;
  if (document.activeElement !== retentionField) retentionField.value = retention_days;
  dateField.max = formatDate(new Date());
  getById("history-next").disabled = dateField.value >= dateField.max;
  getById("history-body").replaceChildren(...(day ? renderDay(day) : []));
});

function selectDay(date) {
  dateField.value = formatDate(date);
  refreshHistory().catch(showError);
}

async function saveSettings(on) {
  const retention_days = Number(retentionField.value);
  await postAction("history/settings", { on, retention_days }).finally(refreshHistory);
}

getById("open-history").onclick = () => {
  dialog.showModal();
  selectDay(new Date());
};
getById("history-close").onclick = () => dialog.close();
getById("history-previous").onclick = () => selectDay(getLocalTime(-12));
getById("history-next").onclick = () => selectDay(getLocalTime(36));
dateField.onchange = () => refreshHistory().catch(showError);
getById("history-export").onclick = createHandler(async () =>
  saveBlob(await getBlob("history/csv", getDayRange()), `spkstream-${dateField.value}.csv`),
);
getById("history-enabled").onchange = ({ target }) => {
  if (target.checked) return saveSettings(true).catch(showError);
  target.checked = true; // until the user has confirmed
  showPrompt({
    title: "Turn history off?",
    text: "This erases all of it, and cannot be undone.",
    verb: "Erase history",
    action: () => saveSettings(false),
  });
};
getById("history-retention-form").onsubmit = (event) => {
  event.preventDefault();
  showPrompt({
    title: `Keep ${formatCount(Number(retentionField.value), "day")}?`,
    text: "Anything older is erased, and that cannot be undone.",
    verb: "Change",
    action: () => saveSettings(true),
  });
};

function renderDay(day) {
  const rooms = Object.entries(day.rooms).filter(
    ([, room]) => room.turns.length + room.presence.length,
  );
  if (!rooms.length) return [createHint("Nobody was heard on this day.")];
  return [
    createSection("Talk time", createTalkTime(day.talk_time)),
    ...rooms.map(([name, room]) => createSection(formatRoom(name), createRoomChart(room, day))),
    createHint("Solid marks are speech. A pale band is time present in the room."),
  ];
}

const createSection = (title, content) =>
  createElement("section", {}, createElement("h3", {}, title), content);

const createRow = (speaker, ...cells) => {
  const label = createElement("bdi", {}, formatSpeaker({ speaker }));
  return setVariables(createElement("li", {}, label, ...cells), { colour: getColour(speaker) });
};

function createTalkTime(totals) {
  const maxTalkS = Math.max(...totals.map((total) => total.talk_s));
  const rows = totals.map(({ speaker, talk_s }) =>
    createRow(
      speaker,
      createBar(talk_s / maxTalkS),
      createElement("span", {}, formatDuration(talk_s)),
    ),
  );
  return createElement("ul", { className: "bars talk-time" }, ...rows);
}

/** The `[start, end]` intervals of `speaker`, with gaps too short to see closed. */
function mergeIntervals(rows, speaker) {
  const merged = [];
  for (const [start, end] of rows.filter((row) => row[2] === speaker).sort((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && start - last[1] <= MAX_MERGED_GAP_S) last[1] = Math.max(last[1], end);
    else merged.push([start, end]);
  }
  return merged;
}

function createRoomChart({ turns, presence }, { since, until }) {
  const toFraction = (unixS) => (unixS - since) / (until - since);
  const createMark =
    (className) =>
    ([start, end]) => {
      const title = `${formatTime(start)} to ${formatTime(end)}`;
      const bounds = { start: toFraction(start), end: toFraction(end) };
      return setVariables(createElement("i", { className, title }), bounds);
    };
  const createLane = (speaker) => {
    const speech = mergeIntervals(turns, speaker);
    const ariaLabel = speech.length
      ? `Spoke between ${formatTime(speech[0][0])} and ${formatTime(speech.at(-1)[1])}`
      : "Present";
    const lane = createElement(
      "div",
      { className: "lane", role: "img", ariaLabel },
      ...mergeIntervals(presence, speaker).map(createMark("presence")),
      ...speech.map(createMark("speech")),
    );
    return createRow(speaker, lane);
  };
  const createTick = (hour) => {
    const date = getLocalTime(hour);
    const tick = createElement("span", {}, date.toLocaleTimeString([], { hour: "numeric" }));
    return setVariables(tick, { start: toFraction(date / 1000) });
  };
  const speakers = [...new Set([...turns, ...presence].map((row) => row[2]))].sort();
  const axis = createElement("div", { className: "axis muted" }, ...AXIS_HOURS.map(createTick));
  const axisRow = createElement("li", { ariaHidden: "true" }, createElement("span"), axis);
  return createElement("ul", { className: "bars day-chart" }, ...speakers.map(createLane), axisRow);
}
