// Lists that are filtered and shown a page at a time, so that their length does not matter.

// Text is only ever added as text.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function badge(word) {
  const made = element("span", { className: "badge" }, word);
  made.dataset.kind = word;
  return made;
}

function note(text) {
  return text && element("p", { className: "note" }, text);
}

// The columns whose positions are in `numeric` are set flush right.
function table(titles, rows, numeric = []) {
  const line = (tag, fields) =>
    element("tr", {}, ...fields.map((field, n) => element(tag, { className: numeric.includes(n) ? "number" : "" }, field)));
  const body = element("tbody", {}, ...rows.map((fields) => line("td", fields)));
  return element("div", { className: "scrolling" }, element("table", {}, element("thead", {}, line("th", titles)), body));
}

// Its filter, its page and its open items are in the address, as SECTION.find, SECTION.page and SECTION.open.
class PagedList {
  constructor(section, summary, { count, pageSize, rowOf, textOf, keyOf, show, whenEmpty, opensFirst }) {
    Object.assign(this, { section, pageSize, keyOf, show, opensFirst, conditions: [], compare: null });
    this.all = Array.from({ length: count }, (_, index) => index);
    const texts = [];
    const cachedText = (index) => (texts[index] ??= ` ${textOf(index)} `.toLowerCase());
    const kernelOf = (index) => summary.text("kernel", rowOf(index));
    this.hasWords = () => wordsCondition(this.get("find") ?? "", cachedText, kernelOf, summary.kernels);
    this.search = element("input", { type: "search", placeholder: "Filter by words", ariaLabel: "Filter by words" });
    this.search.oninput = () => this.change({ find: this.search.value || null }, this.search);
    this.back = element("button", { onclick: () => this.turn(-1) }, "Previous");
    this.next = element("button", { onclick: () => this.turn(1) }, "Next");
    this.position = element("small", { className: "position", role: "status" });
    this.body = element("div", {});
    this.controls = element("div", { className: "controls" }, this.search, this.back, this.next, this.position);
    document.querySelector(`#${section} .list`).append(...(count ? [this.controls, this.body] : [whenEmpty]));
  }

  get(name) {
    return address.get(`${this.section}.${name}`);
  }

  set(changes, field) {
    const named = Object.entries(changes).map(([name, value]) => [`${this.section}.${name}`, value]);
    address.set(this.section, Object.fromEntries(named), field);
  }

  // `prepare` reads whatever else the list keeps in the address.
  start(prepare = () => {}) {
    const restore = () => {
      this.search.value = this.get("find") ?? "";
      prepare();
      this.update();
    };
    address.listeners.push(restore);
    restore();
  }

  // Changes which items are listed, or their order.
  change(changes, field) {
    this.set({ ...changes, page: this.get("open") ? 1 : null }, field);
    this.update();
  }

  update() {
    const conditions = [...this.conditions, this.hasWords()];
    this.chosen = this.all.filter((index) => conditions.every((holds) => holds(index)));
    if (this.compare) this.chosen.sort(this.compare);
    this.draw();
  }

  get lastPage() {
    return Math.max(1, Math.ceil(this.chosen.length / this.pageSize));
  }

  turn(pages) {
    if (this.page + pages < 1 || this.page + pages > this.lastPage) return;
    this.set({ page: this.page + pages });
    this.draw();
  }

  draw() {
    this.open = new Set(this.get("open")?.split(" ").filter(Boolean));
    // A link names an item, and not its page.
    const linked = this.open.size ? this.chosen.findIndex((index) => this.open.has(this.keyOf?.(index))) : 0;
    const wanted = parseInt(this.get("page")) || Math.floor(linked / this.pageSize) + 1;
    this.page = Math.min(Math.max(wanted, 1), this.lastPage);
    const first = (this.page - 1) * this.pageSize;
    const shown = this.chosen.slice(first, first + this.pageSize);
    if (this.opensFirst && this.get("open") === null && shown.length) this.open.add(this.keyOf(shown[0]));
    // A disabled button would lose the keyboard's focus.
    this.back.ariaDisabled = String(this.page === 1);
    this.next.ariaDisabled = String(this.page === this.lastPage);
    const range = `${digits(first + 1)} to ${digits(first + shown.length)} of ${digits(this.chosen.length)}`;
    this.position.textContent = shown.length ? range : "Nothing matches";
    this.show(shown, this.body);
  }

  isOpen(index) {
    return this.open.has(this.keyOf(index));
  }

  toggle(index) {
    if (!this.open.delete(this.keyOf(index))) this.open.add(this.keyOf(index));
    this.set({ open: [...this.open].join(" "), page: this.page });
  }

  // An item whose content is made when it is first opened.
  foldable(index, summary, content) {
    const heading = element("summary", {}, ...summary);
    const details = element("details", { className: "item", open: this.isOpen(index) }, heading);
    const fill = () => details.children.length === 1 && details.append(element("div", {}, ...content()));
    heading.onclick = () => (this.toggle(index), fill());
    if (details.open) fill();
    return details;
  }
}
