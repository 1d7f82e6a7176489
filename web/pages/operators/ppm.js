// Binary PPM, the format of the pictures that a manifest feeds to whole models.

/**
 * @param {Blob} file
 * @returns {Promise<import("/ferrule/ferrule.js").Pixels>}
 */
export async function readPpm(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const start = String.fromCharCode(...bytes.subarray(0, 1024));
  const header = /^P6(?:\s|#.*\n)+(\d+)(?:\s|#.*\n)+(\d+)(?:\s|#.*\n)+255\s/.exec(start);
  if (!header) throw new Error("the model's picture is not a binary PPM file of 8 bits a sample");
  const [width, height] = header.slice(1).map(Number);
  return { width, height, data: bytes.subarray(header[0].length), format: "RGB" };
}
