// The options and results of preprocessing and of decoding boxes, as in ferrule/vision.h.

/** The usual options for a family of models. Any other option overrides the preset's. */
export type Preset =
  | "imagenet"
  | "yolox"
  | "yolov5"
  | "yolov8"
  | "yolo11"
  | "yolov10"
  | "ultraface";

/**
 * A picture is resized bilinearly and rounded to pixel values of 0 to 255. Each is then normalized
 * to (pixel * scale - mean) / deviation, except for a uint8 input.
 */
export interface Preprocessing {
  preset?: Preset;
  /** The input to make, if the model has several. */
  input?: string;
  /** By default "stretch". */
  fit?: "stretch" | "letterbox" | "letterbox-top-left" | "crop";
  order?: "rgb" | "bgr";
  /** By default 1 / 255. */
  scale?: number;
  /** Three of each, in the order of the input's channels. */
  mean?: readonly number[];
  deviation?: readonly number[];
  /** The pixel value of letterbox padding; by default 114. */
  pad?: number;
  /** The share of the picture's width or height that a crop keeps, such as 224 / 256. */
  cropFraction?: number;
  /** The input's size, if the model's is dynamic. */
  width?: number;
  height?: number;
}

/** Where a picture lies in an input: x in the picture is x * scaleX + left there. */
export interface Placement {
  pictureWidth: number;
  pictureHeight: number;
  inputWidth: number;
  inputHeight: number;
  scaleX: number;
  scaleY: number;
  left: number;
  top: number;
}

/** How a detector's outputs become boxes. */
export interface Decoding {
  preset?: Preset;
  /** "boxes" is for corners that the model decodes itself. */
  decoder?: "yolox" | "yolov5" | "yolov8" | "boxes";
  /** The confidence threshold, which a box's score must exceed. */
  score?: number;
  /** NMS drops a box whose IoU with a better box of its class is more than this. */
  iou?: number;
  /** Class-agnostic NMS: boxes of other classes suppress a box too. */
  acrossClasses?: boolean;
  maxDetections?: number;
  /** Whether boxes are in fractions of the input's size. */
  fractions?: boolean;
  /** For "boxes": whether the first score is the background's. */
  background?: boolean;
  /** By default those in the model's metadata or, for 80 classes under a YOLO preset, COCO's. */
  labels?: readonly string[];
}

export interface Detection {
  classId: number;
  /** The class's name, or its number if it has none. */
  label: string;
  score: number;
  /** x1, y1, x2, y2, in the picture's pixels. */
  box: [number, number, number, number];
}
