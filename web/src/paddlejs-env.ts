// Paddle.js's global flags. Most tune its WebGL back end, and so have no effect here.
import { FerruleError } from "./errors.js";

/** The flags that would change results, each with what to do instead. */
const REFUSED = new Map([
  ["webgl_feed_process", "Give the Runner the option webglFeedProcess"],
  ["webgl_gpu_pipeline", "Leave it out, and draw the result of predict yourself"],
  ["debug", "Leave it out"],
]);

const flags = new Map<string, unknown>();

export const env = {
  set(name: string, value: unknown): void {
    const remedy = value && REFUSED.get(name);
    if (remedy) {
      throw new FerruleError("unsupported", `Ferrule cannot honour the flag ${name}. ${remedy}`);
    }
    flags.set(name, value);
  },
  get(name: string): unknown {
    return flags.get(name);
  },
};
