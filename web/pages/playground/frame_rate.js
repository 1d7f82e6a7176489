// Frames a second, over the latest frames.
import { formatNumber, formatTime } from "../common/format.js";

const WINDOW_MS = 2000;

export class FrameRate {
  /** @type {{ end: number, work: number }[]} The first only marks where the window starts. */
  #frames = [{ end: performance.now(), work: 0 }];

  /**
   * Counts a frame that has been shown, and gives the rate as text.
   * @param {number} start When the frame was taken.
   */
  count(start) {
    const end = performance.now();
    const frames = this.#frames;
    frames.push({ end, work: end - start });
    while (end - frames[1].end > WINDOW_MS) frames.shift();
    const count = frames.length - 1;
    const rate = (1000 * count) / (end - frames[0].end);
    const work = frames.slice(1).reduce((sum, frame) => sum + frame.work, 0) / count;
    const shown = rate < 1 ? formatNumber(rate, 2) : rate.toFixed(1);
    return `${shown} frames a second, ${formatTime(work)} a frame`;
  }
}
