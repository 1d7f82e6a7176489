// Reading the names of classes.

/** @param {any} json A list, names by number, or a Hugging Face configuration. */
function labelsIn(json) {
  return Object.entries(json.id2label ?? json).map(([key, value], index) => {
    const name = Array.isArray(value) ? value.at(-1) : value;
    if (key === `${index}` && typeof name === "string") return name;
    throw new Error(`its entry "${key}" is not a class's number and name, counting from 0`);
  });
}

/**
 * The names in a file: one on each line, or JSON.
 * @param {File} file
 */
export async function readLabels(file) {
  const text = (await file.text()).trimEnd();
  const labels = /\.json$/i.test(file.name)
    ? labelsIn(JSON.parse(text))
    : text.split(/\r\n?|\n/).map((line) => line.trim());
  if (!labels.some(Boolean)) throw new Error("it has no labels. Write one on each line");
  return labels;
}
