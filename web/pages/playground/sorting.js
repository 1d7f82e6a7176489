// Telling models, pictures, videos and labels apart among the files that were given.

/** @typedef {import("../common/files.js").Files} Files */

const PICTURE = /\.(png|jpe?g|webp|gif|bmp|avif|ppm|tiff?|heic)$/i;
const VIDEO = /\.(mp4|m4v|mov|webm|mkv|ogv|avi)$/i;
const WEIGHTS = /[._](dat|data|bin)$/i;

/**
 * @param {string} path
 * @param {File} file
 */
async function kindOf(path, file) {
  if (/\.(onnx|engine)$|(^|\/)model\.json$/i.test(path)) return "model";
  if (file.type.startsWith("image/") || PICTURE.test(path)) return "picture";
  if (WEIGHTS.test(path)) return "weights";
  if (file.type.startsWith("video/") || VIDEO.test(path)) return "video";
  if (/\.json$/i.test(path) && /"ops"\s*:/.test(await file.text())) return "model";
  // A folder has other text too, such as a licence.
  const mayBeLabels = !path.includes("/") || /(label|class|synset|names)[^/]*$/i.test(path);
  return mayBeLabels && /\.(txt|names|labels|json)$/i.test(path) ? "labels" : "other";
}

/**
 * The paths of each kind.
 * @param {Files} files
 */
export async function sortFiles(files) {
  /** @type {Record<Awaited<ReturnType<kindOf>>, string[]>} */
  const paths = { model: [], picture: [], video: [], weights: [], labels: [], other: [] };
  for (const [path, file] of files) paths[await kindOf(path, file)].push(path);
  // Ferrule tells models apart by content, so one may have any name.
  if (paths.model.length === 0 && paths.other.length === 1) paths.model = paths.other;
  return paths;
}
