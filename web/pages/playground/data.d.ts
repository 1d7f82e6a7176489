// The messages between the playground and its worker.
import type { Detection, Placement, Preprocessing, Step, ValueInfo } from "/ferrule/ferrule.js";
import type { adapterOf } from "../common/adapter.js";
import type { differenceOf, timeRuns } from "./timing.js";

export type Device = "cpu" | "webgpu" | "auto";
export type Adapter = NonNullable<ReturnType<typeof adapterOf>>;

/** A picture, or a VideoFrame. */
export type Still = ImageBitmap | { displayWidth: number; displayHeight: number; close(): void };

export interface Model {
  inputs: readonly ValueInfo[];
  outputs: readonly ValueInfo[];
  threads: number;
  /** Null on the CPU. */
  adapter: Adapter | null;
  notices: string[];
}

export type View = "labels" | "boxes" | "mask" | "values";

export interface InputSettings {
  shape: number[];
  /** The value to fill the input with, in place of random values. */
  value?: number;
}

export interface Settings {
  /** Whether the preset is guessed. */
  guesses: boolean;
  preprocessing: Preprocessing;
  /** In the order of the model's inputs. */
  inputs: InputSettings[];
  view: View | "auto";
  score?: number;
}

export interface Request {
  settings: Settings;
  /** A copy, which the worker closes. */
  picture: Still | null;
  labels: string[];
}

/** An input or output of a run. */
export interface Port {
  role: string;
  name: string;
  type: string;
  range: string;
  values: string;
}

/** A class, with its score or its share of the picture. */
export interface Share {
  classId: number;
  label: string;
  share: number;
}

export type Finding =
  | { view: "values" }
  | { view: "labels"; classes: Share[]; note: string }
  | { view: "boxes"; detections: Detection[] }
  | { view: "mask"; classes: Share[]; note: string; pixels: ImageData; placement: Placement };

export interface Report {
  /** The preprocessing that the outputs' shapes suggest. */
  guess: Preprocessing;
  finding: Finding;
  /** Why the outputs could not be shown as was asked. */
  problem: string;
  ports: Port[];
  steps: Step[];
  milliseconds: number;
  /** Those of the load, and of the runs since. */
  notices: string[];
}

export interface Timing {
  inputs: string[];
  threads: number;
  adapter: Adapter;
  /** Of the engine on WebGPU. */
  steps: number;
  stepsOnCpu: number;
  cpu: Awaited<ReturnType<typeof timeRuns>>;
  gpu: Timing["cpu"];
  differences: ({ name: string } & ReturnType<typeof differenceOf>)[];
}
