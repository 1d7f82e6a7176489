// Reaching Node's own modules from code that also runs in browsers.

declare const process: { versions?: { node?: string }; type?: string } | undefined;

export const IS_NODE =
  typeof process === "object" && !!process.versions?.node && process.type !== "renderer";

/** Imports by a computed name, which bundlers do not follow. */
export function importFromNode(name: string): Promise<any> {
  return import(/* webpackIgnore: true */ /* @vite-ignore */ `node:${name}`);
}
