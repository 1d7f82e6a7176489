// Paddle.js's helpers for pictures return at once, not with a promise. So unlike `predict`, they
// resize on a canvas and normalize in JavaScript.
import { demand, describe, FerruleError, reasonOf } from "./errors.js";

declare const OffscreenCanvas: new (width: number, height: number) => HTMLCanvasElement;

export type Drawable = CanvasImageSource | ImageData;

export interface Size {
  width: number;
  height: number;
}

export interface Area extends Size {
  left: number;
  top: number;
}

export interface Normalization {
  /** Batch, channels, height and width. */
  targetShape: readonly number[];
  mean?: readonly number[];
  std?: readonly number[];
  bgr?: boolean;
  /** Before `mean` and `std`, 0 maps pixels to 0..1, and 1 maps them to -1..1. */
  normalizeType?: number;
}

/** RGBA values, alone or as in an ImageData. */
export type Levels = ArrayLike<number> | { data: ArrayLike<number> };

function contextOf({ width, height }: Size): CanvasRenderingContext2D {
  return new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true })!;
}

/** The size of a picture's own pixels, whatever size a page shows it at. */
export function sizeOf(picture: Drawable): Size {
  demand(picture && typeof picture === "object", `${describe(picture)} is not a picture`);
  const sizes = picture as unknown as Record<string, number>;
  const width = sizes.naturalWidth ?? sizes.videoWidth ?? sizes.displayWidth ?? sizes.width;
  const height = sizes.naturalHeight ?? sizes.videoHeight ?? sizes.displayHeight ?? sizes.height;
  demand(width > 0 && height > 0, "the picture has no size. Wait until it has loaded");
  return { width, height };
}

/** The largest size in a picture's proportions that fits into `frame`. */
export function fitted(picture: Size, frame: Size): Size {
  const factor = Math.min(frame.width / picture.width, frame.height / picture.height);
  return { width: Math.round(picture.width * factor), height: Math.round(picture.height * factor) };
}

/**
 * Draws a picture at `place` in a frame, over the CSS colour `fill`. Only the whole pixels within
 * `bounds` are painted, and the rest is black.
 */
export function drawn(picture: Drawable, frame: Size, place: Area, fill?: string, bounds?: Area) {
  demand(
    typeof OffscreenCanvas === "function",
    "only a browser can draw a picture. Give its pixels to allReshapeToRGB or to a Runner's predict"
  );
  try {
    const context = contextOf(frame);
    if (bounds) {
      context.rect(bounds.left, bounds.top, Math.floor(bounds.width), Math.floor(bounds.height));
      context.clip();
    }
    if (fill) {
      context.fillStyle = fill;
      context.fillRect(0, 0, frame.width, frame.height);
    }
    let source = picture as CanvasImageSource;
    if ("data" in picture) {
      const own = contextOf(picture);
      own.putImageData(picture, 0, 0);
      source = own.canvas;
    }
    context.drawImage(source, place.left, place.top, place.width, place.height);
    return context.getImageData(0, 0, frame.width, frame.height);
  } catch (error) {
    throw new FerruleError(
      "invalid_argument",
      `the picture cannot be read (${reasonOf(error)}). It must be a loaded image, canvas, ` +
        "video, bitmap or ImageData, from this origin or allowed by CORS"
    );
  }
}

/** Where a picture lies when its shorter side is `side` and its centre is that of the frame. */
export function centred(picture: Size, frame: Size, side: number): Area {
  const factor = side / Math.min(picture.width, picture.height);
  const width = picture.width > picture.height ? Math.round(picture.width * factor) : side;
  const height = picture.width > picture.height ? side : Math.round(picture.height * factor);
  const margin = (outer: number, inner: number) => Math.trunc((outer - inner) / 2);
  return { width, height, left: margin(frame.width, width), top: margin(frame.height, height) };
}

/** Turns RGBA values into (pixel / 255 - mean) / std. Both are in the result's channel order. */
export function normalized(levels: Levels, how: Normalization, order: "NCHW" | "NHWC") {
  const { targetShape, mean = [0, 0, 0], std = [1, 1, 1], bgr, normalizeType } = how ?? {};
  demand(targetShape?.length === 4, "targetShape must be [batch, channels, height, width]");
  const [, channels, height, width] = targetShape;
  demand(
    channels <= Math.min(mean.length, std.length, bgr ? 3 : 4),
    `a feed of ${channels} channels needs as many in the picture, in mean and in std`
  );
  const data = levels && "data" in levels ? levels.data : levels;
  const area = width * height;
  demand(
    data?.length === 4 * area,
    `a feed of ${width}x${height} needs ${4 * area} RGBA values, but the picture has ` +
      `${data?.length ?? "none"}. Resize it to the target's size`
  );
  const [middle, range] = normalizeType ? [128, 128] : [0, 255];
  const [pixelStep, channelStep] = order === "NCHW" ? [1, area] : [channels, 1];
  const values = new Float32Array(channels * area);
  for (let channel = 0; channel < channels; ++channel) {
    const from = bgr ? 2 - channel : channel;
    for (let pixel = 0; pixel < area; ++pixel) {
      const level = (data[4 * pixel + from] - middle) / range;
      values[pixel * pixelStep + channel * channelStep] = (level - mean[channel]) / std[channel];
    }
  }
  return values;
}
