// The inputs that a unit file holds.
import { toNCHW } from "/ferrule/ferrule.js";

/**
 * Unless these are fed, they are constants, and the build computes the outputs on the CPU. Weights
 * stay constants, as they are in a real model, unless the file has nothing else.
 * @param {import("/ferrule/ferrule.js").Engine} engine
 * @param {{ vars: object, dataLayout?: string }} content
 */
export function heldInputs(engine, { vars, dataLayout }) {
  const variables = new Map(Object.entries(vars).map(([key, each]) => [each.name ?? key, each]));
  const held = engine.inputsWithDefaults.filter(({ name }) => variables.get(name)?.data);
  const others = held.filter(({ name }) => !variables.get(name).persistable);
  const entries = (others.length > 0 ? others : held).map(({ name, shape: declared }) => {
    const shape = /** @type {number[]} */ (declared);
    let data = Float32Array.from(variables.get(name).data.flat(Infinity));
    if (/^nhwc$/i.test(`${dataLayout}`) && shape.length >= 3 && data.length > 0) {
      const [channels, height, width] = shape.slice(-3);
      const batch = data.length / (channels * height * width);
      ({ data } = toNCHW({ shape: [batch, height, width, channels], data }));
    }
    return [name, { shape, data }];
  });
  return Object.fromEntries(entries);
}
