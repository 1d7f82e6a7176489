// Paddle.js gets a picture's pixels in one of two ways: by drawing it on a canvas or, with
// `webglFeedProcess`, by sampling it in a shader. This file reproduces both, before normalization.
import type { Pixels } from "./pictures.js";

type Picture = Required<Pixels>;

/** Zero for the planar YUV formats, which Paddle.js does not take. */
function bytesPerPixel({ format }: Picture): number {
  return { RGBA: 4, RGB: 3, NV12: 0, I420: 0 }[format];
}

/** Blends a picture onto a grey background, as drawing it on a filled canvas does. */
export function drawnOn(picture: Picture, grey: number): Picture {
  if (picture.format !== "RGBA") return picture;
  const from = picture.data;
  const data = new Uint8Array(3 * picture.width * picture.height);
  for (let at = 0, to = 0; at < from.length; at += 4) {
    const alpha = from[at + 3];
    const behind = grey * (255 - alpha) + 127;
    for (let channel = 0; channel < 3; ++channel) {
      data[to++] = (from[at + channel] * alpha + behind) / 255;
    }
  }
  return { ...picture, data, format: "RGB" };
}

/** For a one-channel input, Paddle.js takes one channel and does not convert to greyscale. */
export function onlyChannel(picture: Picture, channel: number): Picture {
  const step = bytesPerPixel(picture);
  if (step === 0) return picture;
  const data = new Uint8Array(3 * picture.width * picture.height);
  for (let at = channel, to = 0; to < data.length; at += step, to += 3) {
    data[to] = data[to + 1] = data[to + 2] = picture.data[at];
  }
  return { ...picture, data, format: "RGB" };
}

/**
 * Nearest-neighbour sampling along one axis: for each of the input's `length` pixels, the index of
 * one of the picture's `size` pixels. The picture spans the middle `covered` pixels of the input,
 * and the index is -1 in the bars on either side.
 */
function nearest(size: number, covered: number, length: number): number[] {
  return Array.from({ length }, (_, index) => {
    const place = index + 0.5 - (length - covered) / 2;
    if (place < 0 || place > covered) return -1;
    return Math.min(Math.floor((place * size) / covered), size - 1);
  });
}

/** Resizes a picture by nearest-neighbour sampling, dropping alpha and padding with white. */
export function sampled(picture: Picture, width: number, height: number, keepRatio: boolean) {
  const step = bytesPerPixel(picture);
  if (step === 0) return picture;
  const scale = Math.min(width / picture.width, height / picture.height);
  const along = (size: number, length: number) =>
    nearest(size, keepRatio ? Math.max(Math.round(size * scale), 1) : length, length);
  const [columns, rows] = [along(picture.width, width), along(picture.height, height)];
  const data = new Uint8Array(3 * width * height).fill(255);
  let to = 0;
  for (const row of rows) {
    for (const column of columns) {
      if (row >= 0 && column >= 0) {
        const at = step * (row * picture.width + column);
        for (let i = 0; i < 3; ++i) data[to + i] = picture.data[at + i];
      }
      to += 3;
    }
  }
  return { ...picture, width, height, data, format: "RGB" as const };
}
