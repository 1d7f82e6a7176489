// What the operator page and its worker tell each other.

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
  /** What lies beside the model. */
  files: Record<string, Source>;
  /** A manifest's values. Without them, those in the model's own file count. */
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
  /** The places of the values that differ. */
  differing: Uint32Array;
  largestDifference: number;
  /** A difference in shape or count, or that there is no such output. */
  problem: string;
}

/** "failed" is an error in a file that a manifest has values for; "unusable" one in any other. */
export type Verdict = "passed" | "differs" | "failed" | "unusable" | "unchecked";

export interface Outcome {
  verdict: Verdict;
  error: string;
  comparisons: Comparison[];
}
