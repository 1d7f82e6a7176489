// The first generation's API: import { Paddle } from "ferrule/paddlejs".
import type { Engine, Inputs } from "./engine.js";
import { demand, FerruleError } from "./errors.js";
import { read } from "./files.js";
import { Utils } from "./paddlejs-first-utils.js";
import { inputsOf, loadModel, numbersOf, withRank } from "./paddlejs-model.js";

export interface PaddleConfig {
  /** The model's address is the two joined, so `dir` ends with a slash. */
  urlConf: { dir: string; main: string };
  options?: {
    /** Whether a run takes the model's inline data in place of a feed. */
    test?: boolean;
    /** With `multipart` and the `dataType` "binary", this names the chunks, counting from 1. */
    options?: { fileCount?: number; getFileName?(index: number): string };
    multipart?: boolean;
    dataType?: "binary" | "json";
    /** Only "NCHW". */
    formatLayout?: string;
  };
}

export interface Feeds {
  /** A feed named "image" or "x" is in NHWC order and any other in NCHW, but `shape` is NCHW. */
  input?: readonly { name?: string; shape?: readonly number[]; data: ArrayLike<number> }[];
}

export interface Execution {
  /** The model's last output, in NHWC order. */
  read(): Promise<number[]>;
}

export interface ModelJson {
  ops: { type: string }[];
  vars: { name: string; shape: number[]; persistable?: boolean; data?: number[] }[];
  chunkNum?: number;
}

/** Null if the file is not JSON. */
async function readJson(address: string): Promise<ModelJson | null> {
  const decoder = new TextDecoder();
  const pieces = (await read(address)).map((piece) => decoder.decode(piece, { stream: true }));
  try {
    return JSON.parse(pieces.join(""));
  } catch {
    return null;
  }
}

/** The addresses of the chunks, if the program names them. */
function chunksOf({ urlConf, options }: PaddleConfig, model: ModelJson): string[] {
  const naming = options?.multipart && options.dataType === "binary" ? options.options : undefined;
  if (!naming?.getFileName) return [];
  const length = model.chunkNum || naming.fileCount;
  demand(length, "the model does not say how many chunks it has, so give a fileCount");
  return Array.from({ length }, (_, i) => urlConf.dir + naming.getFileName!(i + 1));
}

/** A loaded model, with the members that programs reach through `paddle.graph`. */
export class Graph {
  /** The operators in file order. */
  readonly weightMap: ModelJson["ops"];
  /** The latest run. */
  inst: Execution = {
    read: async () => {
      throw new FerruleError("invalid_argument", "there is nothing to read. Call execute first");
    },
  };
  readonly #engine: Engine;
  readonly #isTest: boolean;
  #feeds: Feeds = {};

  /** @internal */
  constructor(readonly data: ModelJson, engine: Engine, isTest: boolean) {
    this.weightMap = data.ops;
    this.#engine = engine;
    this.#isTest = isTest;
  }

  /** Paddle.js compiles an operator's shader here. `load` has prepared them all already. */
  buildOpData(_operator: unknown): void {}

  /** Runs the model again on the last feeds. `start` must be the first of `weightMap`. */
  execute_(start: unknown): void {
    if (start !== this.weightMap[0]) {
      const message = "Ferrule runs only whole models, so give execute_ the first of weightMap";
      throw new FerruleError("unsupported", message);
    }
    this.execute(this.#feeds);
  }

  execute(feeds: Feeds = {}): Execution {
    const engine = this.#engine;
    const result = engine.run(this.#isTest ? {} : this.#inputsFrom(feeds)).then((outputs) => {
      const last = outputs[engine.outputs.at(-1)!.name];
      return Utils.nchw2nhwc(numbersOf(last), withRank(last.shape, 4));
    });
    // A program may never read this run, and `read` reports its failure.
    result.catch(() => {});
    this.#feeds = feeds;
    return (this.inst = { read: () => result });
  }

  dispose(): void {
    this.#engine.dispose();
  }

  #inputsFrom(feeds: Feeds): Inputs {
    const [input] = inputsOf(this.#engine);
    const feed = feeds?.input?.[0];
    demand(input, "the model has no input");
    demand(feed?.data?.length !== undefined, "give execute a feed: { input: [{ data, shape }] }");
    const shape: readonly unknown[] | null = feed.shape ?? input.shape;
    demand(
      shape?.every((size) => typeof size === "number"),
      `the model leaves the size of "${input.name}" free, so give the feed a shape`
    );
    const sizes = shape as readonly number[];
    let { data } = feed;
    if (["image", "x"].includes(feed.name ?? input.name)) {
      const [count, channels, ...sides] = withRank(sizes, 4);
      data = Utils.nhwc2nchw(data, [count, ...sides, channels]);
    }
    const tensor = { shape: withRank(sizes, input.shape?.length), data: new Float32Array(data) };
    return { [input.name]: tensor };
  }
}

export class Paddle {
  #graph: Graph | null = null;

  constructor(readonly options: PaddleConfig) {
    const { dir, main } = options?.urlConf ?? {};
    demand(typeof dir === "string" && main, "a Paddle needs a urlConf with a dir and a main file");
    const layout = options.options?.formatLayout;
    if (layout && layout !== "NCHW") {
      const message = `Ferrule cannot honour the formatLayout "${layout}". Store weights as NCHW`;
      throw new FerruleError("unsupported", message);
    }
  }

  get graph(): Graph {
    demand(this.#graph, "the Paddle has no model yet. Call load and wait for it");
    return this.#graph;
  }

  async load(): Promise<this> {
    const { urlConf, options } = this.options;
    const address = urlConf.dir + urlConf.main;
    const model = await readJson(address);
    const chunks = model ? chunksOf(this.options, model) : [];
    const isInline = Object.values(model?.vars ?? {}).every((v) => !v?.persistable || v.data);
    // Given the address, the engine finds the weights itself, and says what is wrong with a file.
    const engine = await loadModel(model && (isInline || chunks.length) ? model : address, chunks);
    if (!Array.isArray(model?.ops)) {
      engine.dispose();
      throw new FerruleError("invalid_model", "this is not a Paddle.js model, so use a Runner");
    }
    this.#graph?.dispose();
    this.#graph = new Graph(model!, engine, !!options?.test);
    return this;
  }

  /** Starts a run, whose `read` gives the result. */
  execute(feeds?: Feeds): Execution {
    return this.graph.execute(feeds);
  }

  dispose(): void {
    this.#graph?.dispose();
  }
}
