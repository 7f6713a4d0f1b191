// "Why?": the result of `api/why` as page sections.

import { createBar, createElement, createHint, createNote, setVariables } from "./dom.js";
import { formatPercent } from "./format.js";
import { formatSpeaker, createName, getColour } from "./speakers.js";
import { drawSpectrogram } from "./spectrogram.js";

const MAX_PEOPLE = 4;
const MIN_SCALE_LOG_ODDS = 4;

const formatKilohertz = (hz) => String(Number((hz / 1000).toFixed(1)));
const formatSigned = (value) => `${value <= -0.05 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;

const createSection = (title, description, ...children) =>
  createElement(
    "section",
    {},
    createElement("h3", {}, title),
    createHint(description),
    ...children,
  );

const createColumns = (...children) => createElement("div", { className: "columns" }, ...children);

/** `turn` may also be a command, which has only its probabilities. */
export function renderExplanation(turn) {
  const { summary, explanation } = turn;
  if (!summary) return [createFacts(turn)];
  const advice = summary.advice.map((text) => createNote(text));
  return [
    createSection("Why?", summary.reason, createFacts(turn), ...advice),
    summary.people.length > 0 && createEvidence(summary.people.slice(0, MAX_PEOPLE)),
    explanation?.trust && createSubbands(explanation),
    explanation?.speech_db && createSpectrograms(explanation),
  ].filter(Boolean);
}

function createFacts(turn) {
  const [speaker, probability] = Object.entries(turn.posteriors).sort((a, b) => b[1] - a[1])[0];
  const facts = [[`Likeliest: ${formatSpeaker({ speaker })}`, formatPercent(probability)]];
  if (turn.type === "turn") {
    facts.push(
      ["Length", `${(turn.end - turn.start).toFixed(1)} s`],
      ["Over the noise", `${Math.round(turn.snr_db)} dB`],
      ["Loudness", `${Math.round(turn.level_db)} dB`],
    );
  }
  const createFact = ([term, value]) =>
    createElement(
      "div",
      {},
      createElement("dt", { className: "muted" }, term),
      createElement("dd", {}, value),
    );
  return createElement("dl", { className: "facts" }, ...facts.map(createFact));
}

function createEvidence(people) {
  const listRows = ({ scorers, total }) => [...scorers, { label: "Total", log_odds: total }];
  const magnitudes = people.flatMap(listRows).map((row) => Math.abs(row.log_odds));
  const scale = Math.max(MIN_SCALE_LOG_ODDS, ...magnitudes);
  const createRow = ({ name, label, log_odds }) =>
    createElement(
      "li",
      {},
      createElement("span", { title: name ?? "" }, label),
      createBar(Math.abs(log_odds) / scale, log_odds < 0 ? "against" : ""),
      createElement("span", {}, formatSigned(log_odds)),
    );
  const createPerson = (person) => {
    const percent = ` ${formatPercent(person.probability)}`;
    const column = createElement(
      "div",
      {},
      createElement("p", {}, createName(person.name), percent),
      createElement("ul", { className: "bars evidence" }, ...listRows(person).map(createRow)),
      createHint(person.verdict),
    );
    return setVariables(column, { colour: getColour(person.name) });
  };
  const description = "A bar to the right counts for the person, and one to the left against.";
  return createSection("The evidence", description, createColumns(...people.map(createPerson)));
}

function createSubbands({ trust, subband_edges_hz: edgesHz }) {
  const createBand = (fraction, index) => {
    const centre = createHint(formatKilohertz((edgesHz[index] + edgesHz[index + 1]) / 2));
    return createElement("li", {}, formatPercent(fraction), createBar(fraction), centre);
  };
  return createSection(
    "Pitch ranges used",
    "How often each range, from low to high in kHz, was clear enough to count. About 70% is usual.",
    createElement("ul", { className: "subbands" }, ...trust.map(createBand)),
  );
}

function createSpectrograms({ speech_db, noise_db, step_s }) {
  const createFigure = (title, decibels) =>
    createElement(
      "figure",
      {},
      createElement("figcaption", {}, title),
      drawSpectrogram(decibels, title),
    );
  const durationS = (speech_db.length * step_s).toFixed(1);
  return createSection(
    "What was taken as speech, and as noise",
    `${durationS} s from left to right, with low pitches at the bottom. Brighter is louder.`,
    createColumns(createFigure("Speech", speech_db), createFigure("Noise", noise_db)),
  );
}
