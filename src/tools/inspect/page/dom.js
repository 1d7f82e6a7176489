// Making elements. A model's text only ever becomes text nodes, never markup.

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} children
 */
function html(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {Content[]} children
 */
function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
function linkButton(text, action) {
  const button = html("button", "link", text);
  button.addEventListener("click", action);
  return button;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Scrolls `pane`, and not the page, until `element` shows.
 * @param {HTMLElement} pane
 * @param {Element} element
 * @param {number} covered The height at the pane's top that a heading hides.
 */
function scrollWithin(pane, element, covered = 0) {
  const outer = pane.getBoundingClientRect();
  const inner = element.getBoundingClientRect();
  pane.scrollTop +=
    Math.min(0, inner.top - outer.top - covered) || Math.max(0, inner.bottom - outer.bottom);
}
