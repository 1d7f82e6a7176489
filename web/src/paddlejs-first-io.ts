// The first generation's helper that turns a picture into a feed.
import { demand, FerruleError } from "./errors.js";
import { centred, type Drawable, drawn, fitted, type Size, sizeOf } from "./paddlejs-canvas.js";
import { type Levels, type Normalization, normalized } from "./paddlejs-canvas.js";

export interface FeedParams extends Normalization {
  /** The picture is fitted into this at its top left or, with `scale`, cropped to it. */
  targetSize?: Size;
  /** With `targetSize`, the length of the picture's shorter side; without, that of both sides. */
  scale?: number;
  /** The CSS colour beside a fitted picture; by default black. */
  gapFillWith?: string;
  /** The shape that the feed states, if it is not `targetShape`. */
  shape?: readonly number[];
}

/** With `bgr`, pixels keep their range of 0 to 255, and `mean` and `std` stay in RGB order. */
function forBgr({ targetShape, mean = [0, 0, 0], std = [1, 1, 1] }: Normalization): Normalization {
  const adapted = (values: readonly number[]) => [2, 1, 0].map((i) => values[i] / 255);
  return { targetShape, bgr: true, mean: adapted(mean), std: adapted(std) };
}

export class IO {
  /** Returns the `input` of `Paddle.execute`. Its `canvas` has the picture's own pixels. */
  process({ input, params }: { input: Drawable; params: FeedParams }) {
    for (const name of ["gray", "reShape"]) {
      if (!params?.[name as keyof FeedParams]) continue;
      throw new FerruleError("unsupported", `Ferrule cannot honour ${name}. Leave it out`);
    }
    const { targetSize, scale, gapFillWith = "#000", shape, targetShape } = params ?? {};
    const frame = targetSize ?? (scale ? { width: scale, height: scale } : null);
    demand(frame, "the params of process need a targetSize or a scale");
    const own = sizeOf(input);
    const atCorner = (size: Size) => ({ ...size, left: 0, top: 0 });
    let pixels;
    if (!targetSize) pixels = drawn(input, frame, atCorner(frame));
    else if (scale) pixels = drawn(input, frame, centred(own, frame, scale));
    else pixels = drawn(input, frame, atCorner(fitted(own, frame)), gapFillWith);
    const data = normalized(pixels, params.bgr ? forBgr(params) : params, "NHWC");
    const canvas = drawn(input, own, atCorner(own));
    return [{ data, shape: shape ?? targetShape, name: "image", canvas }];
  }

  /** Normalizes RGBA values that have the target's size already, into NHWC order. */
  allReshapeToRGB(imageData: Levels, options: Normalization): Float32Array {
    return normalized(imageData, { ...options, bgr: false }, "NHWC");
  }
}
