// The colour, label and avatar of a speaker.

import { session } from "./api.js";
import { createElement, setText, setVariables } from "./dom.js";

export const GUEST = "guest";
const FIRST_HUE_DEGREES = 262;
const GOLDEN_ANGLE_DEGREES = 137.508;
// Hues come closest for indexes 5, 8 and 13 apart, and those differ in lightness.
const LIGHTNESS_LEVELS = 3;

export const listMembers = () => session.people.filter((person) => !person.ignored);

/** A CSS colour that no other person has. */
export function getColour(name) {
  const index = session.people.findIndex((person) => person.name === name && !person.ignored);
  if (index < 0) return "var(--guest)";
  const hue = (FIRST_HUE_DEGREES + index * GOLDEN_ANGLE_DEGREES) % 360;
  return `oklch(var(--lightness-${index % LIGHTNESS_LEVELS}) var(--chroma) ${hue.toFixed(1)})`;
}

/** For a message that says who spoke. A correction outranks the recogniser's decision. */
export function formatSpeaker({ speaker, ignored, guest_id, corrected_to }) {
  if (corrected_to) return formatSpeaker({ speaker: corrected_to });
  if (speaker === null) return "Not sure";
  if (speaker !== GUEST) return speaker;
  if (ignored) return "Ignored";
  return guest_id ? guest_id.replace("guest-", "Guest ") : "Guest";
}

export const getSpeaker = (message) => message.corrected_to ?? message.speaker;

export function updateAvatar(avatar, name) {
  setText(avatar, name === null || name === GUEST ? "?" : [...name][0].toLocaleUpperCase());
  return setVariables(avatar, { colour: getColour(name) });
}

export const createAvatar = (name) =>
  updateAvatar(createElement("span", { className: "avatar", ariaHidden: "true" }), name);

export const createName = (name) => createElement("strong", {}, createElement("bdi", {}, name));
