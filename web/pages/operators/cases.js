// Finding the test cases in a folder, and what its manifests say of them.
import { filesBeside } from "../common/files.js";
import { messageOf } from "../common/format.js";

/**
 * @typedef {import("./data").Case} Case
 * @typedef {import("./data").Source} Source
 */

const MANIFEST = /(^|\/)manifest\.json$/;

/** @param {Source} source */
export async function blobOf(source) {
  if (typeof source !== "string") return source;
  const response = await fetch(source);
  if (!response.ok) throw new Error(`the server answered ${response.status} for ${source}`);
  return response.blob();
}

/**
 * @param {any} entry An entry of a manifest's `unit` list.
 * @returns {Partial<Case> & { path: string }}
 */
function unitCase({ file, usable = true, reason, notes = [], outputs }) {
  if (typeof file !== "string") throw new Error('an entry of "unit" has no "file"');
  if (!usable) return { path: file, unusable: `${reason ?? "it gives no reason"}` };
  /** @type {any[] | undefined} */
  const listed = outputs;
  const expected = listed?.map(({ name, shape, expected: values }) => {
    if (Array.isArray(values)) return { name, shape, values };
    throw new Error(`the output "${name}" of ${file} has no list of "expected" values`);
  });
  return { path: file, notes: [notes].flat().map(String), expected };
}

/**
 * @param {any} entry An entry of a manifest's `models` list.
 * @param {Record<string, Source>} files
 * @returns {Partial<Case> & { path: string }}
 */
function modelCase({ dir, output, reference }, files) {
  // A remark may follow a file's name.
  const fileFor = (/** @type {string} */ text) => {
    const path = `${dir}/${text.replace(/ \(.*/, "")}`;
    if (Object.hasOwn(files, path)) return files[path];
    throw new Error(`it names ${path}, which is not in the folder`);
  };
  const { channel_order: order, divide_by: divisor, mean, std } = reference.preprocess;
  const options = { order: order.toLowerCase(), scale: 1 / divisor, mean, deviation: std };
  return {
    path: `${dir}/model.json`,
    picture: { file: fileFor(reference.input), options },
    expected: [{ name: output.name, shape: output.shape, values: fileFor(reference.expected) }],
  };
}

/**
 * A case for each JSON file, and for whatever else a manifest lists.
 * @param {Map<string, Source>} files
 */
export async function findCases(files) {
  /** @returns {Case} */
  const caseAt = (/** @type {string} */ path) => {
    return { path, model: files.get(path), files: filesBeside(files, path), notes: [] };
  };
  const paths = [...files.keys()].filter((path) => /\.json$/i.test(path));
  const cases = new Map(paths.filter((path) => !MANIFEST.test(path)).map((p) => [p, caseAt(p)]));
  for (const [path, source] of [...files].filter(([each]) => MANIFEST.test(each))) {
    try {
      /** @type {{ unit?: any[], models?: any[] }} */
      const { unit = [], models = [] } = JSON.parse(await (await blobOf(source)).text());
      const beside = filesBeside(files, path);
      for (const listed of [...unit.map(unitCase), ...models.map((m) => modelCase(m, beside))]) {
        const whole = path.replace(MANIFEST, "$1") + listed.path;
        cases.set(whole, { ...caseAt(whole), ...listed, path: whole });
      }
    } catch (error) {
      throw new Error(`${path} cannot be read as a manifest: ${messageOf(error)}`);
    }
  }
  return [...cases.values()];
}
