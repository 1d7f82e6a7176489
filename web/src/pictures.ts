// Getting the pixels of whatever a page can draw.
import { demand, describe, FerruleError, reasonOf } from "./errors.js";

/** Tightly packed rows of 8-bit samples. An ImageData qualifies. */
export interface Pixels {
  width: number;
  height: number;
  data: Uint8Array | Uint8ClampedArray;
  /** By default RGBA or RGB, from the data's length. The planes of NV12 and I420 are contiguous. */
  format?: "RGBA" | "RGB" | "NV12" | "I420";
  /** The YUV colour matrix and range; by default BT.601, with black at 16 and white at 235. */
  matrix?: "bt601" | "bt709" | "bt2020";
  fullRange?: boolean;
}

/** An image, canvas, bitmap, video or VideoFrame; a picture's file; or pixels, which Node needs. */
export type Picture = CanvasImageSource | Blob | Pixels;

/** The parts of WebCodecs' VideoFrame that are used here. */
interface Frame {
  format: string | null;
  visibleRect: { width: number; height: number };
  displayWidth: number;
  displayHeight: number;
  rotation?: number;
  flip?: boolean;
  colorSpace: { matrix: string | null; fullRange: boolean | null };
  allocationSize(): number;
  copyTo(destination: Uint8Array): Promise<unknown>;
}

declare const OffscreenCanvas: new (width: number, height: number) => HTMLCanvasElement;

const MATRICES: Record<string, Pixels["matrix"]> = {
  smpte170m: "bt601",
  bt470bg: "bt601",
  bt709: "bt709",
  "bt2020-ncl": "bt2020",
};

function checked(pixels: Pixels): Required<Pixels> {
  const { width, height, data, matrix = "bt601", fullRange = false } = pixels;
  demand(
    [width, height].every((size) => Number.isInteger(size) && size > 0),
    `a picture's width and height must be whole numbers above 0, not ${width} and ${height}`
  );
  demand(
    data?.BYTES_PER_ELEMENT === 1,
    "a picture's data must be a Uint8Array or Uint8ClampedArray"
  );
  const area = width * height;
  const planes = area + 2 * Math.ceil(width / 2) * Math.ceil(height / 2);
  const format = pixels.format ?? (data.length === 3 * area ? "RGB" : "RGBA");
  const length = { RGBA: 4 * area, RGB: 3 * area, NV12: planes, I420: planes }[format];
  demand(length, `there is no pixel format "${format}". Use RGBA, RGB, NV12 or I420`);
  demand(
    data.length === length,
    `a picture of ${width}x${height} in ${format} needs ${length} bytes, but has ${data.length}`
  );
  return { width, height, data, format, matrix, fullRange };
}

/** A decoder's own planes, where they can be used as they are. */
async function planesOf(frame: Frame): Promise<Pixels | null> {
  const { format, visibleRect, colorSpace } = frame;
  if (format !== "NV12" && format !== "I420") return null;
  const { width, height } = visibleRect;
  const matrix = MATRICES[colorSpace.matrix ?? ""];
  const isAsShown = width === frame.displayWidth && height === frame.displayHeight;
  if (!matrix || !isAsShown || frame.rotation || frame.flip) return null;
  const data = new Uint8Array(frame.allocationSize());
  await frame.copyTo(data);
  return { width, height, data, format, matrix, fullRange: colorSpace.fullRange ?? false };
}

async function drawn(picture: CanvasImageSource | Blob): Promise<Pixels> {
  if ("decode" in picture && !picture.complete) await picture.decode();
  // Like native readers, this turns a picture upright and ignores its colour profile.
  const bitmap = await createImageBitmap(picture, { colorSpaceConversion: "none" });
  try {
    const { width, height } = bitmap;
    const canvas = new OffscreenCanvas(width, height);
    const context = canvas.getContext("2d", { willReadFrequently: true })!;
    context.drawImage(bitmap, 0, 0);
    return context.getImageData(0, 0, width, height);
  } finally {
    bitmap.close();
  }
}

/** @internal */
export async function pixelsOf(picture: Picture): Promise<Required<Pixels>> {
  demand(picture && typeof picture === "object", `${describe(picture)} is not a picture`);
  if ("data" in picture) return checked(picture);
  demand(
    typeof createImageBitmap === "function",
    "only a browser can decode or draw a picture. Give its pixels as { width, height, data }"
  );
  try {
    const planes = "copyTo" in picture ? await planesOf(picture as unknown as Frame) : null;
    return checked(planes ?? (await drawn(picture)));
  } catch (error) {
    throw new FerruleError(
      "invalid_argument",
      `the picture cannot be read (${reasonOf(error)}). It must be loaded, in a format that the ` +
        "browser knows, and from this origin or allowed by CORS"
    );
  }
}
