// Audio playback, one recording at a time.

import { getBlob } from "./api.js";
import { createActionButton } from "./input.js";

const audio = new Audio();
let activeButton = null;

function stopPlayback() {
  audio.pause();
  URL.revokeObjectURL(audio.src);
  if (activeButton) activeButton.textContent = "Play";
  activeButton = null;
}

audio.onended = stopPlayback;
// Audio that was deleted, or whose list has closed, would have no Stop button.
audio.ontimeupdate = () => activeButton?.checkVisibility() === false && stopPlayback();

/** A Play/Stop button for the audio at `path`. `getQuery` returns the request's parameters. */
export function createPlayButton(path, getQuery) {
  const togglePlayback = async () => {
    if (activeButton === button) return stopPlayback();
    const blob = await getBlob(path, getQuery());
    stopPlayback();
    audio.src = URL.createObjectURL(blob);
    await audio.play();
    activeButton = button;
    button.textContent = "Stop";
  };
  const button = createActionButton("Play", togglePlayback, { className: "play" });
  return button;
}
