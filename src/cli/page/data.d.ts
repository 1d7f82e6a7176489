// What the command writes into the page. A number stands for a place in a list.

interface PageData {
  name: string;
  /** Labels and texts. */
  about: [string, string][];
  properties: [string, string][];
  /** Why there are no steps, or empty. */
  obstacle: string;
  /** The steps that do the work of each group of nodes. */
  groups: number[][];
  steps: StepData[];
  /** The outermost first. */
  graphs: GraphData[];
}

interface StepData {
  name: string;
  operator: string;
  kernel: string;
  device: string | null;
  inputs: string[];
  outputs: string[];
  flops: number;
  ms?: number;
  /** The tensor of the outermost graph that the step only gives another layout. */
  reorders?: number;
}

interface GraphData {
  name: string;
  tensors: TensorData[];
  /** All but the Constant nodes. */
  nodes: NodeData[];
  inputs: number[];
  /** What a subgraph reads from outside. */
  captures: number[];
  outputs: number[];
}

interface TensorData {
  name: string;
  /** With the shape, as far as they are known. */
  type?: string;
  shape?: string;
  /** The shape for inputs of any size, where that differs. */
  general?: string;
  /** Whether the type is only what the file states. */
  declared?: boolean;
  /** The elements, if they are few and known. */
  content?: string;
  /** Set for a weight: its size, or empty. */
  weight?: string;
}

type Fate = "runs" | "constant" | "sizes" | "free" | "repeats" | "unused";

interface NodeData {
  name: string;
  operator: string;
  domain: string;
  opset: number;
  attributes: [string, string][];
  /** Its subgraphs, or the function that it calls. */
  bodies: number[];
  /** Null where omitted. */
  inputs: (number | null)[];
  captures: number[];
  outputs: (number | null)[];
  unsupported?: boolean;
  /** Only in the outermost graph of a model that has steps. */
  fate?: Fate;
  group?: number;
}
