// The browser's own microphone.

const ERROR_MESSAGES = {
  NotAllowedError:
    "The browser blocks its microphone. Allow it in this site’s settings, or use the room’s.",
  NotFoundError: "This device has no microphone. Use the room’s, or upload a recording.",
  NotReadableError: "Another program holds this device’s microphone. Close it, and try again.",
};
// These filters would enrol a voice that no room's microphone produces.
const UNFILTERED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
// A downmix would cancel two channels of opposite polarity, so the daemon gets both.
const CHANNEL_COUNT = 2;

export const unavailableReason = navigator.mediaDevices
  ? null
  : "Browsers give their microphone only to pages on HTTPS or localhost, and this is neither. " +
    "Use the room’s microphone, which matches best anyway, or upload a recording.";

/** Returns its `rate` and `channels`, the `port` that its blocks come from, and `close`. */
export async function openMicrophone() {
  const context = new AudioContext(); // before any await, within the user activation
  let stream;
  const close = () => {
    stream?.getTracks().forEach((track) => track.stop());
    if (context.state !== "closed") context.close().catch(() => {});
  };
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: UNFILTERED });
    await context.audioWorklet.addModule("capture.js");
    const node = new AudioWorkletNode(context, "capture", {
      channelCount: CHANNEL_COUNT,
      channelCountMode: "explicit",
      processorOptions: { channelCount: CHANNEL_COUNT },
    });
    context.createMediaStreamSource(stream).connect(node).connect(context.destination);
    return { rate: context.sampleRate, channels: CHANNEL_COUNT, port: node.port, close };
  } catch (error) {
    close();
    throw new Error(ERROR_MESSAGES[error.name] ?? `The microphone failed: ${error.message}`);
  }
}
