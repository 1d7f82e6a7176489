// Naming the adapter that an engine runs on.

/**
 * Null on the CPU.
 * @param {import("/ferrule/ferrule.js").Engine} engine
 */
export function adapterOf({ gpuDevice }) {
  if (!gpuDevice) return null;
  const info = /** @type {any} */ (gpuDevice).adapterInfo ?? {};
  const name = [info.vendor, info.architecture, info.description].filter(Boolean).join(" ");
  const isSoftware = Boolean(info.isFallbackAdapter) || /swiftshader|llvmpipe|warp/i.test(name);
  return { name: name || "an unnamed adapter", isSoftware };
}

/** @param {NonNullable<ReturnType<adapterOf>>} adapter */
export function formatAdapter({ name, isSoftware }) {
  return `${name} (${isSoftware ? "software" : "hardware"})`;
}
