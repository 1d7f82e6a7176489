/** Later releases may add kinds. "file" is a failed fetch, and "limit" is too little memory. */
export type ErrorKind =
  | "invalid_argument"
  | "invalid_model"
  | "unsupported"
  | "file"
  | "limit"
  | "device"
  | "cancelled";

/** What Ferrule throws. The message names the file, node or input, the cause and the remedy. */
export class FerruleError extends Error {
  override readonly name = "FerruleError";

  constructor(readonly kind: ErrorKind, message: string) {
    super(message);
  }
}

/** @internal */
export function demand(condition: unknown, message: string): asserts condition {
  if (!condition) throw new FerruleError("invalid_argument", message);
}

/** @internal Describes a wrong argument without its text, which may be a URL with a secret. */
export function describe(value: unknown): string {
  if (typeof value === "string") return "a string";
  return value && typeof value === "object" ? Object.prototype.toString.call(value) : String(value);
}

/** @internal */
export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
