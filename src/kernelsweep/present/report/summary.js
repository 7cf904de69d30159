// The summary's columns, and how their values and its rows are written.

class Column {
  constructor(name, values, data) {
    const lookUp = (object) => (Object.hasOwn(object, name) ? object[name] : null);
    Object.assign(this, { name, values, label: lookUp(data.labels) ?? name, unit: lookUp(data.units) ?? "" });
    // One unit for the whole column, so that a number in its filter has one meaning.
    [this.symbol, this.size] = lookUp(data.scales) ?? ["", 1];
    this.title = this.symbol ? `${this.label} (${this.symbol})` : this.label;
    this.isAxis = data.exact.includes(name);
    this.isNumeric = typeof values.find((value) => value !== null) === "number";
  }

  text(row) {
    const value = this.values[row] ?? "";
    return typeof value === "number" && !this.isAxis ? digits(value / this.size) : String(value);
  }

  textWithUnit(row) {
    return this.isAxis ? this.text(row) : withUnit(this.values[row], this.unit);
  }

  // The label, with the column's own name in small print.
  heading() {
    const ownName = this.label.toLowerCase() !== this.name.toLowerCase() && element("small", {}, this.name);
    return element("span", { title: this.name }, `${this.label} `, ownName);
  }

  sortKeys() {
    if (this.isNumeric) return this.values;
    const known = [...new Set(this.values)].filter((text) => text !== null);
    const areNumbers = known.every((text) => text.trim() && Number.isFinite(Number(text)));
    known.sort(areNumbers ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare);
    const ranks = new Map(known.map((text, rank) => [text, rank]));
    return this.values.map((text) => ranks.get(text) ?? null);
  }
}

class Summary {
  constructor(data) {
    this.data = data;
    const cells = columnsOf(data.cells);
    this.count = cells.get("status").length;
    this.pairs = columnsOf(data.comparisons);
    this.columns = new Map(data.order.map((name) => [name, new Column(name, cells.get(name), data)]));
    this.kernels = new Set([...new Set(cells.get("kernel"))].map((name) => String(name).toLowerCase()));
    // Each row's comparison with its first baseline.
    this.pairOf = new Map();
    this.pairs.get("row").forEach((row, index) => {
      if (this.pairs.get("baseline")[index] !== null && !this.pairOf.has(row)) this.pairOf.set(row, index);
    });
    for (const name of ["cause", "why"]) {
      const values = Array.from({ length: this.count }, (_, row) => this.pairs.get(name)[this.pairOf.get(row)] ?? null);
      if (values.some(Boolean)) this.columns.set(data.own[name], new Column(data.own[name], values, data));
    }
  }

  value(name, row) {
    return this.columns.get(name)?.values[row] ?? null;
  }

  // The value in one of kernelsweep's columns, even if a user's axis has taken its name.
  own(name, row) {
    return this.value(this.data.own[name], row);
  }

  isSampled(row) {
    return this.own("ncu_sampled", row) === "true";
  }

  text(name, row) {
    return this.columns.get(name)?.text(row) ?? "";
  }

  // The row's values of these axes, as AXIS=VALUE.
  words(row, axes = this.data.axes) {
    return axes.filter((axis) => this.value(axis, row) !== null).map((axis) => `${axis}=${this.value(axis, row)}`);
  }

  name(row, axes) {
    return this.words(row, axes).join(" ");
  }

  pairKey(index) {
    return `${this.pairs.get("row")[index]}-${this.pairs.get("other")[index]}`;
  }

  // The command that takes up one cell.
  command(verb, row) {
    return ["kernelsweep", verb, ...this.words(row, this.data.axes.filter((axis) => axis !== "case")).map(shellWord)].join(" ");
  }
}

// Whether the column comes from ncu, whose totals are estimates if it profiled only a sample of the launches.
function isFromProfile(name) {
  return /^(kernelsweep_)?ncu_|__/.test(name);
}
