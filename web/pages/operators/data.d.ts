// The messages between the operator page and its worker.

/** A file, or its URL. */
export type Source = File | string;

export interface Expected {
  name: string;
  shape?: number[];
  /** The values, or a file of them as float32. */
  values: ArrayLike<number> | Source;
}

export interface Case {
  path: string;
  /** Absent if a manifest lists a file that is not there. */
  model?: Source;
  /** The files beside the model. */
  files: Record<string, Source>;
  /** A manifest's expected values. Without them, the values in the model's own file are used. */
  expected?: Expected[];
  /** Why a manifest says that the file cannot be run. */
  unusable?: string;
  notes: string[];
  /** The input of a whole model: a PPM file, and how it is fed. */
  picture?: { file: Source; options: import("/ferrule/ferrule.js").Preprocessing };
}

export interface Comparison {
  name: string;
  shape: number[];
  actual: ArrayLike<number>;
  expected: ArrayLike<number> | null;
  /** The indices of the values that differ. */
  differing: Uint32Array;
  largestDifference: number;
  /** A difference in shape or count, or that there is no such output. */
  problem: string;
}

/** An error gives "failed" if it is WebGPU's or a manifest expects values, and else "unusable". */
export type Verdict = "passed" | "differs" | "failed" | "unusable" | "unchecked";

export interface Outcome {
  verdict: Verdict;
  error: string;
  comparisons: Comparison[];
  /** On WebGPU: the adapter, a sentence on where the steps ran, and whether any ran on the CPU. */
  adapter?: string;
  place?: string;
  usedCpu?: boolean;
}
