// The options and results of preprocessing and of decoding boxes, as in ferrule/vision.h.

/** What a family of models expects. Options given beside it replace its own. */
export type Preset =
  | "imagenet"
  | "yolox"
  | "yolov5"
  | "yolov8"
  | "yolo11"
  | "yolov10"
  | "ultraface";

/**
 * A picture is resized bilinearly and rounded to levels of 0 to 255. Each element is then
 * (level * scale - mean) / deviation; a uint8 input takes the levels as they are.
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
  /** The level of a letterbox's bars; by default 114. */
  pad?: number;
  /** The share of the picture's width or height that a crop keeps, such as 224 / 256. */
  cropFraction?: number;
  /** For a model that leaves its size free. */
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
  /** A box must score more than this. */
  score?: number;
  /** NMS drops a box whose IoU with a better box of its class is more than this. */
  iou?: number;
  /** Whether boxes of other classes suppress a box too. */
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
