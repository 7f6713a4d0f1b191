// Runs on the browser's audio thread, and posts 100 ms of interleaved 16-bit samples at a time.

class CaptureProcessor extends AudioWorkletProcessor {
  #block;
  #sampleCount = 0;

  constructor({ processorOptions: { channelCount } }) {
    super();
    this.#block = new Int16Array(channelCount * Math.round(sampleRate / 10));
  }

  process([channels]) {
    for (let index = 0; index < (channels[0]?.length ?? 0); index++) {
      for (const channel of channels) {
        this.#block[this.#sampleCount++] = 32767 * Math.min(1, Math.max(-1, channel[index]));
      }
      if (this.#sampleCount === this.#block.length) {
        this.port.postMessage(this.#block);
        this.#sampleCount = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
