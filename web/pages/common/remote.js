// Calling a worker's functions from a page. Both ends are here.
import { messageOf } from "./format.js";

/** @typedef {Record<string, (request: any) => Promise<unknown>>} Jobs */

/** The reason with which a call rejects when its worker was stopped on purpose. */
export class Stopped extends Error {}

/**
 * A worker that starts on the first call, and again after `stop`.
 * @template {Jobs} Offered
 */
export class Remote {
  #url;
  #onNews;
  /** @type {Worker | null} */
  #worker = null;
  /** @type {Map<number, { resolve(answer: any): void, reject(error: Error): void }>} */
  #waiting = new Map();
  #count = 0;

  /**
   * @param {URL} url A module that calls `serve`.
   * @param {(text: string) => void} onNews Gets what the worker passes to `tell`.
   */
  constructor(url, onNews = () => {}) {
    this.#url = url;
    this.#onNews = onNews;
  }

  /** False once the worker has been stopped, or has failed and lost its state. */
  get isStarted() {
    return this.#worker !== null;
  }

  /**
   * @template {keyof Offered} Job
   * @param {Job} job
   * @param {Parameters<Offered[Job]>[0]} request
   * @returns {Promise<Awaited<ReturnType<Offered[Job]>>>}
   */
  call(job, request) {
    return new Promise((resolve, reject) => {
      const id = ++this.#count;
      (this.#worker ??= this.#start()).postMessage({ id, job, request });
      this.#waiting.set(id, { resolve, reject });
    });
  }

  /** Ends the worker, even in the middle of a run, and rejects the calls that wait. */
  stop(reason = new Stopped()) {
    this.#worker?.terminate();
    this.#worker = null;
    for (const { reject } of this.#waiting.values()) reject(reason);
    this.#waiting.clear();
  }

  #start() {
    const worker = new Worker(this.#url, { type: "module" });
    worker.onmessage = ({ data: { id, answer, error, isSpent, news } }) => {
      if (news !== undefined) return this.#onNews(news);
      if (error === undefined) this.#waiting.get(id)?.resolve(answer);
      else this.#waiting.get(id)?.reject(new Error(error));
      this.#waiting.delete(id);
      if (isSpent) this.stop(new Error(error));
    };
    worker.onerror = ({ message }) => {
      const reason = message ?? "its scripts did not load. Is the server still running?";
      if (worker === this.#worker) this.stop(new Error(`the worker has failed: ${reason}`));
    };
    return worker;
  }
}

/**
 * Tells the page how a job is going.
 * @param {string} text
 */
export function tell(text) {
  self.postMessage({ news: text });
}

/**
 * Answers the calls of a Remote.
 * @param {Jobs} jobs
 */
export function serve(jobs) {
  self.onmessage = async ({ data: { id, job, request } }) => {
    try {
      self.postMessage({ id, answer: await jobs[job](request) });
    } catch (error) {
      // After running out of memory or stack, only a new worker gets all the memory back. After
      // a failure of WebGPU, the model has to be loaded again.
      const { kind } = /** @type {{ kind?: string }} */ (error);
      const isSpent = kind === "limit" || kind === "device";
      self.postMessage({ id, error: messageOf(error), isSpent });
    }
  };
}
