// What the model looks at: a picture, or the latest frame of a video or camera.
import { byId, say } from "../common/dom.js";
import { Footage, sizeOf } from "./footage.js";
import { FrameRate } from "./frame_rate.js";

/** @typedef {import("./data").Still} Still */

export class Pictures {
  /** @type {Still | null} It is closed when the next replaces it. */
  current = null;
  /** @type {Footage | null} */
  #footage = null;
  /** Counts the choices, since a camera may be granted after the user has moved on. */
  #choices = 0;
  #onFailure;

  /** @param {(error: Error) => void} onFailure Told if a video or camera fails as it plays. */
  constructor(onFailure) {
    this.#onFailure = onFailure;
  }

  get isMoving() {
    return this.#footage !== null;
  }

  /** @param {File} file */
  async openPicture(file) {
    this.stop();
    const choice = this.#choices;
    const picture = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
      throw new Error(`the browser cannot read ${file.name} as a picture. Use PNG or JPEG`);
    });
    if (choice === this.#choices) this.#replace(picture, file.name);
    else picture.close();
  }

  /**
   * False if something else has been chosen by the time it opens.
   * @param {File | null} file Null for the camera.
   */
  async openFootage(file) {
    this.stop();
    const choice = this.#choices;
    /** @type {Footage | undefined} */
    let footage;
    try {
      footage = await (file ? Footage.ofFile(file) : Footage.ofCamera());
      const first = await footage.take();
      if (choice !== this.#choices) {
        first.close();
        return false;
      }
      this.#replace(first, footage.name);
      this.#footage = footage;
      footage.onFailure = this.#onFailure;
      byId("stop-footage").textContent = file ? "Stop the video" : "Stop the camera";
      byId("stop-footage").hidden = false;
      return true;
    } catch (error) {
      if (choice === this.#choices) throw error;
      return false;
    } finally {
      if (footage !== this.#footage) footage?.close();
    }
  }

  /**
   * Has `show` called for one frame after another until `signal` or `stop`.
   * @param {(frame: Still) => Promise<void>} show
   * @param {AbortSignal} signal
   */
  async play(show, signal) {
    const footage = this.#footage;
    const isOn = () => footage === this.#footage && !signal.aborted;
    const rate = new FrameRate();
    footage?.resume();
    try {
      while (footage && isOn()) {
        await footage.waitForFrame(signal);
        if (!isOn()) break;
        const start = performance.now();
        const frame = await footage.take();
        try {
          await show(frame);
        } finally {
          // The current picture is thus always the one on the page.
          if (isOn()) this.#replace(frame);
          else frame.close();
        }
        if (isOn()) say("rate", rate.count(start));
      }
    } finally {
      footage?.pause();
      say("rate", "");
    }
  }

  /** Turns the camera or video off. Its last frame stays as the picture. */
  stop() {
    ++this.#choices;
    if (this.#footage) byId("picture-name").append(", stopped");
    this.#footage?.close();
    this.#footage = null;
    byId("stop-footage").hidden = true;
    say("rate", "");
  }

  /** @param {Still} still */
  #replace(still, name = "") {
    this.current?.close();
    this.current = still;
    const { width, height } = sizeOf(still);
    if (name) say("picture-name", `${name}, ${width}×${height}`);
  }
}
