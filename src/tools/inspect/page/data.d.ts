// The data that the command writes into the page. A reference is an index into one of the lists.

interface PageData {
  name: string;
  /** Facts about the model, each as a label and a text. */
  about: [string, string][];
  properties: [string, string][];
  /** Why the model has no steps; empty if it has some. */
  obstacle: string;
  /** The steps that do the work of each group of nodes. */
  groups: number[][];
  steps: StepData[];
  /** The main graph comes first. */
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
  /** For a step that only changes a layout: the main graph's tensor that it reorders. */
  reorders?: number;
}

interface GraphData {
  name: string;
  tensors: TensorData[];
  /** All but the Constant nodes. */
  nodes: NodeData[];
  inputs: number[];
  /** The tensors that a subgraph reads from the enclosing graphs. */
  captures: number[];
  outputs: number[];
}

interface TensorData {
  name: string;
  /** The type with the shape, as far as they are known. */
  type?: string;
  shape?: string;
  /** The symbolic shape, for inputs of any size, where that differs from `shape`. */
  general?: string;
  /** Whether the type comes only from the file, and not from shape inference. */
  declared?: boolean;
  /** The elements, if they are few and known. */
  content?: string;
  /** Set only for a weight: its size, or an empty text. */
  weight?: string;
}

type Fate = "runs" | "constant" | "sizes" | "free" | "repeats" | "unused";

interface NodeData {
  name: string;
  operator: string;
  domain: string;
  opset: number;
  attributes: [string, string][];
  /** The node's subgraphs, or the function that it calls. */
  bodies: number[];
  /** Null for an omitted tensor. */
  inputs: (number | null)[];
  captures: number[];
  outputs: (number | null)[];
  unsupported?: boolean;
  /** Set only in the main graph of a model that has steps. */
  fate?: Fate;
  group?: number;
}
