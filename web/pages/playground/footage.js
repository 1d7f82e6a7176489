// The frames of a camera or of a video file, one at a time.
import { html } from "../common/dom.js";
import { messageOf } from "../common/format.js";

/** @typedef {import("./data").Still} Still */

/** @type {Record<string, string>} By the name of getUserMedia's error. */
const CAMERA_PROBLEMS = {
  NotAllowedError: "the camera was refused. Allow it in the browser's settings for this page",
  NotFoundError: "the browser finds no camera. Connect one, or choose a video",
  NotReadableError: "the camera cannot be started. Close any other program that is using it",
};

/** @param {Still} still */
export function sizeOf(still) {
  if ("width" in still) return { width: still.width, height: still.height };
  return { width: still.displayWidth, height: still.displayHeight };
}

export class Footage {
  /** Called, after closing, if the source fails once it has started. */
  onFailure = (/** @type {Error} */ _error) => {};
  #video = Object.assign(html("video"), { muted: true, loop: true, playsInline: true });
  /** Whether a frame has come since the last was taken. */
  #isFresh = false;
  #wake = () => {};
  #isClosed = false;
  #free;

  /**
   * @param {string} name
   * @param {() => void} free
   */
  constructor(name, free) {
    this.name = name;
    this.#free = free;
  }

  /** @param {File} file It plays in a loop. */
  static async ofFile(file) {
    const url = URL.createObjectURL(file);
    const footage = new Footage(file.name, () => URL.revokeObjectURL(url));
    footage.#video.src = url;
    return footage.#start(`the browser cannot decode ${file.name} as a video. Use MP4 or WebM`);
  }

  static async ofCamera() {
    if (!navigator.mediaDevices) throw new Error("a camera needs HTTPS or localhost");
    const stream = await navigator.mediaDevices.getUserMedia({ video: true }).catch((error) => {
      const other = `the camera cannot be opened (${messageOf(error)})`;
      throw new Error(CAMERA_PROBLEMS[error.name] ?? other);
    });
    const [track] = stream.getVideoTracks();
    const footage = new Footage("Camera", () => track.stop());
    track.onended = () => footage.#fail(new Error("the camera was unplugged or turned off"));
    footage.#video.srcObject = stream;
    return footage.#start("the camera gives no picture");
  }

  /**
   * The frame that is showing, for the caller to close. A VideoFrame keeps the decoder's planes.
   * @returns {Promise<Still>}
   */
  async take() {
    this.#isFresh = false;
    const { VideoFrame } = /** @type {any} */ (globalThis);
    return VideoFrame ? new VideoFrame(this.#video) : createImageBitmap(this.#video);
  }

  /**
   * Waits until there is a frame that has not been taken, or for `signal`. Frames that nothing
   * takes in time are dropped, so none queue up.
   * @param {AbortSignal} signal
   */
  async waitForFrame(signal) {
    if (this.#isFresh || signal.aborted) return;
    await new Promise((resolve) => (signal.onabort = this.#wake = () => resolve(null)));
  }

  /** Footage is paused unless its frames are wanted, so that decoding disturbs no timing. */
  pause() {
    this.#video.pause();
  }

  resume() {
    // A pause that comes first rejects this. Real failures come as the video's error event.
    this.#video.play().catch(() => {});
  }

  close() {
    this.#isClosed = true;
    this.#video.onerror = null;
    this.#video.srcObject = null;
    this.#video.removeAttribute("src");
    this.#video.load();
    this.#free();
    this.#wake();
  }

  /** @param {string} problem */
  async #start(problem) {
    const video = /** @type {HTMLVideoElement & Record<string, any>} */ (this.#video);
    const watch = () => {
      if (this.#isClosed) return;
      this.#isFresh = true;
      this.#wake();
      video.requestVideoFrameCallback(watch);
    };
    try {
      video.requestVideoFrameCallback(watch);
      await video.play();
      // A file with sound plays even if its pictures cannot be decoded.
      if (video.videoWidth === 0) throw new Error();
      await new Promise((resolve, reject) => {
        [this.#wake, video.onerror] = [() => resolve(null), reject];
        if (this.#isFresh) resolve(null);
      });
    } catch {
      this.close();
      throw new Error(problem);
    }
    video.onerror = () => this.#fail(new Error(problem));
    this.pause();
    return this;
  }

  /** @param {Error} error */
  #fail(error) {
    this.close();
    this.onFailure(error);
  }
}
