// Finding nodes by name, by operator, or by the name of a tensor.

const MOST_MATCHES = 100;

class Search {
  #input = /** @type {HTMLInputElement} */ (byId("search"));
  #list = byId("matches");
  /** @type {Box[]} */
  #shown = [];
  #active = 0;

  /**
   * @param {Model} model
   * @param {Navigation} go
   */
  constructor(model, go) {
    this.go = go;
    this.entries = [...model.reachable].flatMap((graph) =>
      graph.boxes.map((box) => {
        // A weight has no box, so it leads to its readers.
        const tensors = [...box.makes, ...box.reads.filter((tensor) => !tensor.maker)];
        const texts = [box.name, box.kind, ...tensors.map((tensor) => tensor.name)];
        return { box, texts, keys: texts.map((text) => text.toLowerCase()) };
      }),
    );
    this.#input.addEventListener("input", () => this.#update());
    this.#input.addEventListener("focus", () => this.#update());
    this.#input.addEventListener("blur", () => this.#setOpen(false));
    this.#input.addEventListener("keydown", (event) => this.#press(event));
    // A press would otherwise take the focus, and close the list before the click.
    byId("results").addEventListener("mousedown", (event) => event.preventDefault());
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === this.#input) return;
      event.preventDefault();
      this.#input.focus();
      this.#input.select();
    });
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    byId("results").hidden = !isOpen;
    this.#input.setAttribute("aria-expanded", `${isOpen}`);
  }

  #update() {
    const query = this.#input.value.trim().toLowerCase();
    const matches = this.entries
      .flatMap(({ box, texts, keys }) => {
        const exact = keys.indexOf(query);
        const at = exact >= 0 ? exact : keys.findIndex((key) => key.includes(query));
        if (!query || at < 0) return [];
        return [{ box, isExact: exact >= 0, text: at > 1 ? texts[at] : box.name }];
      })
      .sort((a, b) => Number(b.isExact) - Number(a.isExact));
    const options = matches.slice(0, MOST_MATCHES).map(({ box, text }, i) => {
      const option = html("li", "", html("b", "", box.kind), " ", html("span", "code muted", text));
      option.id = `match-${i}`;
      option.setAttribute("role", "option");
      option.addEventListener("click", () => this.#choose(box));
      return option;
    });
    this.#shown = matches.slice(0, MOST_MATCHES).map(({ box }) => box);
    this.#list.replaceChildren(...options);
    const rest = matches.length > options.length ? `; the first ${options.length} are listed` : "";
    byId("match-count").textContent = `${matches.length.toLocaleString("en")} found${rest}`;
    this.#setOpen(query !== "");
    this.#activate(0);
  }

  /** @param {number} place */
  #activate(place) {
    const options = [...this.#list.children];
    this.#input.removeAttribute("aria-activedescendant");
    if (options.length === 0) return;
    this.#active = (place + options.length) % options.length;
    options.forEach((option, i) => option.setAttribute("aria-selected", `${i === this.#active}`));
    this.#input.setAttribute("aria-activedescendant", options[this.#active].id);
    scrollWithin(this.#list, options[this.#active]);
  }

  /** @param {Box | undefined} box */
  #choose(box) {
    if (!box) return;
    this.go.toBox(box);
    byId("graph").focus();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.key === "ArrowDown") this.#activate(this.#active + 1);
    else if (event.key === "ArrowUp") this.#activate(this.#active - 1);
    else if (event.key === "Enter") this.#choose(this.#shown[this.#active]);
    else if (event.key === "Escape") byId("graph").focus();
    else return;
    event.preventDefault();
  }
}
