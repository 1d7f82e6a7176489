// A Runner's `mediaProcessor`.
import { demand } from "./errors.js";
import { centred, type Drawable, drawn, fitted, sizeOf } from "./paddlejs-canvas.js";
import { type Levels, type Normalization, normalized } from "./paddlejs-canvas.js";

/** An input's channels, height and width. */
export interface FeedShape {
  fc?: number;
  fh: number;
  fw: number;
}

/** As in a Runner's configuration, which may be given whole. */
export interface MediaConfig {
  mean?: readonly number[];
  std?: readonly number[];
  bgr?: boolean;
  /** Any CSS colour. */
  fill?: string;
  keepRatio?: boolean;
  /** The length of the picture's shorter side. Whatever it then leaves uncovered is black. */
  scale?: number;
}

export class MediaProcessor {
  /** Turns a picture into feeds for `predictWithFeed`. */
  process(media: Drawable, config: MediaConfig, feedShape: Partial<FeedShape>) {
    const { mean, std, bgr, fill, keepRatio = true, scale } = config ?? {};
    const { fc = 3, fh: height, fw: width } = feedShape ?? {};
    demand(width && height, "process needs a feedShape with fh and fw, such as the Runner's");
    const [own, frame] = [sizeOf(media), { width, height }];
    const size = keepRatio ? fitted(own, frame) : frame;
    const place = scale
      ? centred(own, frame, scale)
      : { ...size, left: (width - size.width) >> 1, top: (height - size.height) >> 1 };
    const pixels = drawn(media, frame, place, fill || "#fff", scale ? place : undefined);
    const shape = [1, fc, height, width];
    const data = this.allReshapeToRGB(pixels, { mean, std, bgr, targetShape: shape });
    return [{ data, shape, name: "image", persistable: true }];
  }

  /** Normalizes RGBA values that have the target's size already, into NCHW order. */
  allReshapeToRGB(imageData: Levels, options: Normalization): Float32Array {
    return normalized(imageData, options, "NCHW");
  }
}
