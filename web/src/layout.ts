// Converting a tensor between NCHW and NHWC (channels-last).
import { demand } from "./errors.js";
import { type Tensor, type TensorData, toTensor } from "./tensors.js";

type Images<Data extends TensorData> = Omit<Tensor<Data>, "type"> & Partial<Tensor<Data>>;

function moved<Data extends TensorData>(given: Images<Data>, toLast: boolean): Tensor<Data> {
  const { type, shape, data } = toTensor(given, { type: null, shape: null });
  demand(
    (shape.length === 3 || shape.length === 4) && !type.startsWith("complex"),
    `changing the layout needs real numbers on 3 or 4 axes, not ${type} of ${shape.join("x")}`
  );
  const [a, b, c] = shape.slice(-3);
  const [rows, columns] = toLast ? [a, b * c] : [a * b, c];
  const result = Array.isArray(data)
    ? [...data]
    : new (data.constructor as Float32ArrayConstructor)(data.length);
  for (let start = 0, from = 0; start < data.length; start = from) {
    for (let row = 0; row < rows; ++row) {
      for (let column = 0; column < columns; ++column) {
        result[start + column * rows + row] = data[from++] as number;
      }
    }
  }
  const sizes = toLast ? [b, c, a] : [c, a, b];
  return { type, shape: [...shape.slice(0, -3), ...sizes], data: result as Data };
}

/** Converts an NCHW or CHW tensor to NHWC or HWC (channels-last), as a copy. */
export function toNHWC<Data extends TensorData>(tensor: Images<Data>): Tensor<Data> {
  return moved(tensor, true);
}

/** Converts an NHWC or HWC tensor to NCHW or CHW (channels-first), as a copy. */
export function toNCHW<Data extends TensorData>(tensor: Images<Data>): Tensor<Data> {
  return moved(tensor, false);
}
