// What both generations of Paddle.js's API need of an engine.
import type { Engine, ValueInfo } from "./engine.js";
import type { Source } from "./files.js";
import { load } from "./load.js";
import type { Tensor } from "./tensors.js";

/** Opens a model from its address, or from its parsed JSON and its chunks of weights in order. */
export function loadModel(model: string | object, chunks: readonly Source[] = []): Promise<Engine> {
  const counted = chunks.length > 0 ? { chunkNum: chunks.length } : {};
  const source =
    typeof model === "string"
      ? model
      : new TextEncoder().encode(JSON.stringify({ ...model, ...counted }));
  const files = Object.fromEntries(chunks.map((chunk, i) => [`chunk_${i + 1}.dat`, chunk]));
  return load(source, { files, device: "auto" });
}

/** The inputs to feed. If all the model's inputs have defaults, those can be fed. */
export function inputsOf({ inputs, inputsWithDefaults }: Engine): readonly ValueInfo[] {
  return inputs.length > 0 ? inputs : inputsWithDefaults;
}

/** Paddle.js drops and adds leading axes of 1 freely. */
export function withRank(shape: readonly number[], rank = shape.length): number[] {
  const sizes = [...shape];
  while (sizes.length > rank && sizes[0] === 1) sizes.shift();
  while (sizes.length < rank) sizes.unshift(1);
  return sizes;
}

export function numbersOf({ data }: Tensor): number[] {
  const numbers = new Array<number>(data.length);
  for (let i = 0; i < data.length; ++i) numbers[i] = Number(data[i]);
  return numbers;
}
