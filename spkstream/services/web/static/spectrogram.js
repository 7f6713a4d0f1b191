// Spectrogram rendering.

import { createElement } from "./dom.js";

const RANGE_DB = 60;
// From silent to loud with rising lightness, so that it is readable without colour.
const COLOUR_MAP = [
  [13, 16, 28],
  [48, 36, 112],
  [160, 52, 128],
  [244, 122, 70],
  [255, 240, 180],
];

function interpolateColour(fraction) {
  const position = Math.min(1, Math.max(0, fraction)) * (COLOUR_MAP.length - 1);
  const index = Math.min(COLOUR_MAP.length - 2, Math.floor(position));
  const [lower, upper] = COLOUR_MAP.slice(index);
  return lower.map((value, channel) => value + (position - index) * (upper[channel] - value));
}

/** Returns a canvas. `decibels` is [step][band], from -RANGE_DB to 0. */
export function drawSpectrogram(decibels, title) {
  const [width, height] = [decibels.length, decibels[0].length];
  const image = new ImageData(width, height);
  decibels.forEach((bands, step) =>
    bands.forEach((levelDb, band) => {
      const offset = 4 * ((height - 1 - band) * width + step);
      image.data.set([...interpolateColour(1 + levelDb / RANGE_DB), 255], offset);
    }),
  );
  const ariaLabel = `${title} spectrogram`;
  const canvas = createElement("canvas", { width, height, role: "img", ariaLabel });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
