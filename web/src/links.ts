// Where the symbolic links of a model's files may lead, in Node. The native reader has the same
// rule. Hugging Face's cache has this layout, in which only some files have the second link:
//
//   REPOSITORY/snapshots/REVISION/NAME -> REPOSITORY/blobs/ETAG -> blobs/PREFIX/HASH
import { importFromNode } from "./node.js";

const MOST_LINKS = 40;

/** The real folder of each link on the way to a file, and then the folder of the file itself. */
async function foldersOnTheWay(file: URL): Promise<string[]> {
  const { lstat, readlink, realpath } = await importFromNode("fs/promises");
  const { dirname, isAbsolute, sep } = await importFromNode("path");
  let path: string = (await importFromNode("url")).fileURLToPath(file);
  const folders: string[] = [];
  while (folders.length <= MOST_LINKS) {
    const folder: string = await realpath(dirname(path));
    folders.push(folder);
    if (!(await lstat(path)).isSymbolicLink()) return folders;
    const target: string = await readlink(path);
    // `join` would cancel a ".." against a name that may itself be a link.
    path = isAbsolute(target) ? target : folder + sep + target;
  }
  throw new Error("there are too many links");
}

/**
 * Whether links lead a file outside the allowed places: the model's folder, the folder of the
 * model's link target, and the same repository in Hugging Face's cache.
 */
export async function leadsOut(file: URL, model: URL): Promise<boolean> {
  const { stat } = await importFromNode("fs/promises");
  const { basename, dirname, join, sep } = await importFromNode("path");
  // If the file cannot be found, the attempt to read it will report why.
  if (!(await stat(file).catch(() => null))) return false;
  const [way, modelWay] = [await foldersOnTheWay(file), await foldersOnTheWay(model)];
  const end = way.at(-1)!;
  const isUnder = (folder: string) => join(end, sep).startsWith(join(folder, sep));
  if (isUnder(modelWay[0]) || isUnder(modelWay.at(-1)!)) return false;

  for (const blobs of modelWay) {
    if (basename(blobs) !== "blobs" || !way.includes(blobs)) continue;
    if (end === blobs) return false;
    const store = join(blobs, "../../blobs");
    const marker = await stat(join(store, ".huggingface-shared-blobs")).catch(() => null);
    if (dirname(end) === store && marker?.isFile()) return false;
  }
  return true;
}
