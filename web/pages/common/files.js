// Taking files and folders from pickers and drops.
import { byId, fieldById } from "./dom.js";

/**
 * Files by their paths, which include the name of a folder that was given.
 * @typedef {Map<string, File>} Files
 */

/** @param {[string, File][]} entries */
function sorted(entries) {
  return new Map(entries.sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true })));
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<[string, File][]>}
 */
async function filesUnder(entry) {
  if (entry.isFile) {
    const file = /** @type {FileSystemFileEntry} */ (entry);
    return [[entry.fullPath.slice(1), await new Promise((take, fail) => file.file(take, fail))]];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((take, fail) => reader.readEntries(take, fail));
    if (batch.length === 0) return found.flat();
    for (const child of batch) if (!child.name.startsWith(".")) found.push(await filesUnder(child));
  }
}

/**
 * Makes the button `id` open the hidden file input `id-input`.
 * @param {string} id
 * @param {(files: Files) => void} take
 */
export function onPick(id, take) {
  const input = fieldById(`${id}-input`);
  byId(id).addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const files = [...(input.files ?? [])];
    // So that the same file can be picked again once it has been edited.
    input.value = "";
    if (files.length === 0) return;
    take(sorted(files.map((file) => [file.webkitRelativePath || file.name, file])));
  });
}

/**
 * Takes what is dropped anywhere on the page.
 * @param {(files: Files) => void} take
 * @param {(error: unknown) => void} fail
 */
export function onDrop(take, fail) {
  const marks = document.body.classList;
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    marks.add("dropping");
  });
  addEventListener("dragleave", (event) => event.relatedTarget || marks.remove("dropping"));
  addEventListener("drop", (event) => {
    const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    marks.remove("dropping");
    if (items.length === 0) return;
    event.preventDefault();
    // The items are gone once this handler returns.
    const reading = items.map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      if (entry?.isDirectory) return filesUnder(entry);
      return /** @type {[string, File][]} */ (file ? [[file.name, file]] : []);
    });
    Promise.all(reading).then((lists) => take(sorted(lists.flat())), fail);
  });
}

/**
 * The files in or under the folder of `path`, keyed by their paths relative to that folder.
 * @template Content
 * @param {Map<string, Content>} files
 * @param {string} path
 */
export function filesBeside(files, path) {
  const folder = path.replace(/[^/]*$/, "");
  const inside = [...files].filter(([each]) => each.startsWith(folder));
  return Object.fromEntries(inside.map(([each, file]) => [each.slice(folder.length), file]));
}
