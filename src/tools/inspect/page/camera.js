// Panning and zooming, by mouse, wheel and touch.

const VIEW_MARGIN = 32;

class Camera {
  /** The point of the drawing that is at the top left corner. */
  x = 0;
  y = 0;
  scale = 1;
  /** @type {Bounds} */
  bounds = { left: 0, right: 0, top: 0, bottom: 0 };
  /** Whether the last press moved the view, and so was no click. */
  wasDragged = false;
  /** @type {Map<number, {x: number, y: number}>} */
  #pointers = new Map();

  /**
   * @param {HTMLElement} frame
   * @param {() => void} onMove
   */
  constructor(frame, onMove) {
    this.frame = frame;
    this.onMove = onMove;
    frame.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.#pointers.set(event.pointerId, this.#pointOf(event));
      this.wasDragged = false;
    });
    addEventListener("pointermove", (event) => this.#drag(event));
    addEventListener("pointerup", (event) => this.#pointers.delete(event.pointerId));
    addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    new ResizeObserver(() => this.pan(0, 0)).observe(frame);
  }

  get width() {
    return this.frame.clientWidth / this.scale;
  }

  get height() {
    return this.frame.clientHeight / this.scale;
  }

  /**
   * Pans by pixels of the screen. Some of the drawing always stays in view.
   * @param {number} dx
   * @param {number} dy
   */
  pan(dx, dy) {
    const { left, right, top, bottom } = this.bounds;
    const kept = (2 * VIEW_MARGIN) / this.scale;
    this.x = Math.max(left + kept - this.width, Math.min(right - kept, this.x + dx / this.scale));
    this.y = Math.max(top + kept - this.height, Math.min(bottom - kept, this.y + dy / this.scale));
    this.onMove();
  }

  /** @param {number} factor */
  zoom(factor, about = { x: this.frame.clientWidth / 2, y: this.frame.clientHeight / 2 }) {
    const least = Math.min(0.25, this.#scaleFor(this.bounds));
    const scale = Math.max(least, Math.min(3, this.scale * factor));
    this.x += about.x / this.scale - about.x / scale;
    this.y += about.y / this.scale - about.y / scale;
    this.scale = scale;
    this.pan(0, 0);
  }

  fit() {
    this.scale = this.#scaleFor(this.bounds);
    this.#centre(this.bounds);
  }

  /**
   * Shows the whole drawing if its text stays legible, and otherwise the start of the drawing.
   * @param {Bounds} start
   */
  open(start) {
    this.fit();
    if (this.scale >= 0.7) return;
    this.scale = Math.max(0.8, this.#scaleFor({ ...this.bounds, top: 0, bottom: 0 }));
    const fits = this.bounds.right - this.bounds.left <= this.width;
    this.#centre(fits ? this.bounds : start);
    this.y = start.top - VIEW_MARGIN / this.scale;
  }

  /**
   * Brings a place into view at a legible size, unless it is in view already.
   * @param {Bounds} place
   */
  reveal(place) {
    const scale = this.scale < 0.5 ? 0.9 : this.scale;
    const isInView =
      place.left >= this.x &&
      place.right <= this.x + this.width &&
      place.top >= this.y &&
      place.bottom <= this.y + this.height;
    if (isInView && scale === this.scale) return;
    this.scale = scale;
    this.#centre(place);
  }

  /** @param {Bounds} place */
  #scaleFor({ left, right, top, bottom }) {
    const room = (/** @type {number} */ size) => Math.max(1, size - 2 * VIEW_MARGIN);
    const { clientWidth, clientHeight } = this.frame;
    return Math.min(1, room(clientWidth) / (right - left), room(clientHeight) / (bottom - top));
  }

  /** @param {Bounds} place */
  #centre({ left, right, top, bottom }) {
    this.x = (left + right - this.width) / 2;
    this.y = (top + bottom - this.height) / 2;
    this.onMove();
  }

  /** @param {MouseEvent} event */
  #pointOf(event) {
    const { left, top } = this.frame.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** @param {WheelEvent} event */
  #turnWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(-Math.max(-25, Math.min(25, dy)) / 100), this.#pointOf(event));
    } else if (event.shiftKey) {
      this.pan(dx + dy, 0);
    } else {
      this.pan(dx, dy);
    }
  }

  /** @param {PointerEvent} event */
  #drag(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from) return;
    const to = this.#pointOf(event);
    /** @type {(a: typeof to, b: typeof to) => number} */
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    if (!this.wasDragged && distance(from, to) < 4) return;
    this.wasDragged = true;
    const other = [...this.#pointers.values()].find((point) => point !== from);
    if (other) {
      this.zoom(distance(to, other) / Math.max(1, distance(from, other)), other);
    } else {
      this.pan(from.x - to.x, from.y - to.y);
    }
    this.#pointers.set(event.pointerId, to);
  }
}
