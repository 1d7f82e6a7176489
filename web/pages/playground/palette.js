// A colour for each class. White text is legible on all of them.

const COLOURS = [
  [31, 95, 214],
  [208, 32, 96],
  [14, 128, 84],
  [186, 84, 0],
  [123, 63, 196],
  [0, 122, 145],
  [140, 108, 0],
  [172, 46, 172],
  [190, 44, 32],
  [78, 120, 18],
  [84, 96, 124],
];

/** @param {number} classId */
export function rgbOf(classId) {
  return COLOURS[Math.abs(classId) % COLOURS.length];
}

/** @param {number} classId */
export function colourOf(classId) {
  return `rgb(${rgbOf(classId).join(" ")})`;
}
