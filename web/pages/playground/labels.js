// Reading the names of classes.

const LINE_END = /\r\n?|\n/;

/** @param {any} json A list, names by number, or a Hugging Face configuration. */
function labelsIn(json) {
  return Object.entries(json.id2label ?? json).map(([key, value], index) => {
    const name = Array.isArray(value) ? value.at(-1) : value;
    if (key === `${index}` && typeof name === "string") return name;
    throw new Error(`its entry "${key}" is not a class's number and name, counting from 0`);
  });
}

/**
 * The text of a file in UTF-8, or in UTF-16 with a byte-order mark.
 * @param {File} file
 */
async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "UTF-16LE", "254,255": "UTF-16BE" }[`${bytes.subarray(0, 2)}`];
  const text = new TextDecoder(encoding).decode(bytes);
  // Bytes that do not decode become U+FFFD. UTF-16 without a byte-order mark has a null beside each
  // ASCII letter.
  const line = text.split(LINE_END).findIndex((each) => /[\0\ufffd]/.test(each));
  if (line < 0) return text;
  throw new Error(`line ${line + 1} is not ${encoding ?? "UTF-8"} text. Save the file as UTF-8`);
}

/**
 * The names in a file: one on each line, or JSON.
 * @param {File} file
 */
export async function readLabels(file) {
  const text = (await textOf(file)).trimEnd();
  const labels = /\.json$/i.test(file.name)
    ? labelsIn(JSON.parse(text))
    : text.split(LINE_END).map((line) => line.trim());
  if (!labels.some(Boolean)) throw new Error("it has no labels. Write one on each line");
  return labels;
}
