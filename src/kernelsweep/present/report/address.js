// The page's state, which lives in its address: #SECTION?NAME=VALUE&... A reload, Back or a shared link restores it.

class Address {
  constructor() {
    this.listeners = [];
    this.read();
    // The browser would restore the position before the lists exist.
    history.scrollRestoration = "manual";
    addEventListener("popstate", () => this.restore());
    addEventListener("click", (event) => {
      const link = event.target.closest("a[href^='#']");
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.follow(link.hash);
    });
  }

  static parse(hash) {
    const [, section, query] = /^#?([^?]*)\??(.*)$/.exec(hash);
    return [section, new URLSearchParams(query)];
  }

  read() {
    [this.section, this.values] = Address.parse(location.hash);
    this.lastField = null;
  }

  get(name) {
    return this.values.get(name);
  }

  // Null removes a value. Typing in one field makes one step of the history, and not one for each key.
  set(section, changes, field = null) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) this.values.delete(name);
      else this.values.set(name, value);
    }
    const query = this.values.toString();
    const step = field && field === this.lastField ? "replaceState" : "pushState";
    history[step](null, "", `#${section}${query && "?"}${query}`);
    Object.assign(this, { section, lastField: field });
  }

  // A link keeps the state. If it opens an item, its section's filter and page must not hide that item.
  follow(hash) {
    const [section, values] = Address.parse(hash);
    const changes = Object.fromEntries(values);
    const opens = `${section}.open` in changes;
    this.set(section, opens ? { [`${section}.find`]: null, [`${section}.page`]: null, ...changes } : changes);
    if (opens) this.listeners.forEach((listener) => listener());
    this.scroll(opens);
  }

  restore() {
    const before = this.section;
    this.read();
    this.listeners.forEach((listener) => listener());
    if (this.section !== before) this.scroll(false);
  }

  scroll(toOpenItem) {
    const section = [...document.querySelectorAll("section")].find((each) => each.id === this.section);
    const item = toOpenItem && this.get(`${this.section}.open`) && section?.querySelector(".item[open] > summary, .open [aria-expanded=true]");
    if (!section) return scrollTo(0, 0);
    section.scrollIntoView();
    if (item && item.getBoundingClientRect().top > innerHeight / 2) item.scrollIntoView();
    (item || section.firstElementChild).focus({ preventScroll: true });
  }
}

const address = new Address();
