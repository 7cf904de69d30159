// The section "Cells": the summary as a table to sort, filter, open and take away.
// The address has cells.sort, cells.columns, and cells.where.COLUMN for each filter.

class CellTable {
  constructor(summary) {
    this.summary = summary;
    this.head = element("thead", {});
    this.rows = element("tbody", {});
    this.list = new PagedList("cells", summary, {
      count: summary.count,
      pageSize: 25,
      whenEmpty: "None.",
      rowOf: (row) => row,
      keyOf: String,
      // Not the baseline, or a reason that may name it.
      textOf: (row) => [summary.name(row), summary.text("status", row), summary.text("verdict", row), summary.own("cause", row)].join(" "),
      show: (page) => this.rows.replaceChildren(...page.flatMap((row) => this.linesOf(row))),
    });
    this.problem = element("p", { className: "note removed", role: "alert" });
    this.list.body.append(this.problem, element("div", { className: "scrolling" }, element("table", {}, this.head, this.rows)));
    this.list.controls.append(
      element("button", { onclick: () => download("cells.csv", "text/csv", asCsv(this.shown, this.list.chosen)) }, "Download CSV"),
      copyButton("Copy as Markdown", () => asMarkdown(this.shown, this.list.chosen)),
    );
    this.addChooser();
    this.list.start(() => this.restore());
  }

  restore() {
    const { columns, data } = this.summary;
    const names = this.list.get("columns")?.split(" ") ?? [...data.shown, data.own.cause].map(encodeURIComponent);
    const byEncodedName = new Map([...columns].map(([name, column]) => [encodeURIComponent(name), column]));
    this.shown = names.map((name) => byEncodedName.get(name)).filter(Boolean);
    for (const [column, box] of this.boxes) box.checked = this.shown.includes(column);
    this.headings = new Map(this.shown.map((column) => [column, this.headingOf(column)]));
    this.head.replaceChildren(element("tr", {}, element("td", { className: "open" }), ...this.headings.values()));
    this.filter();
    this.sort();
  }

  headingOf(column) {
    const key = `where.${column.name}`;
    const placeholder = column.isNumeric ? `> 1 ${column.symbol}`.trim() : "contains";
    const input = element("input", { ariaLabel: `Filter ${column.name}`, placeholder, size: 6, value: this.list.get(key) ?? "" });
    input.oninput = () => {
      this.filter();
      this.list.change({ [key]: input.value || null }, input);
    };
    const onclick = () => {
      const isAscending = this.list.get("sort") === column.name && !this.list.get("descending");
      this.list.set({ sort: column.name, descending: isAscending ? 1 : null, page: this.list.get("open") ? 1 : null });
      this.sort();
      this.list.update();
    };
    return element("th", { className: column.isNumeric ? "number" : "" }, element("button", { onclick, title: column.name }, column.title), input);
  }

  filter() {
    this.list.conditions = [];
    this.problem.textContent = "";
    for (const [column, heading] of this.headings) {
      const input = heading.querySelector("input");
      // A sign alone is a condition that is still being typed.
      const typed = input.value.trim().replace(/^[<>]?=?$/, "");
      const holds = typed ? conditionOf(typed, column) : undefined;
      input.ariaInvalid = String(holds === null);
      if (holds === null) this.problem.textContent = `${column.title} cannot be compared with "${typed}". Give a condition such as ${input.placeholder}.`;
      if (typed) this.list.conditions.push(holds ?? (() => false));
    }
  }

  sort() {
    const column = this.shown.find((each) => each.name === this.list.get("sort"));
    const direction = this.list.get("descending") ? -1 : 1;
    for (const [each, heading] of this.headings) heading.ariaSort = each !== column ? null : direction > 0 ? "ascending" : "descending";
    const keys = column?.sortKeys();
    // Empty fields come last either way.
    this.list.compare = keys && ((a, b) => (keys[a] === null) - (keys[b] === null) || direction * (keys[a] - keys[b]));
  }

  // The row, and under it the whole cell if it is open.
  linesOf(row) {
    const whole = element("tr", { className: "opened" });
    const button = element("button", { ariaLabel: `Open ${this.summary.name(row)}` });
    const show = () => {
      button.ariaExpanded = String(this.list.isOpen(row));
      if (!this.list.isOpen(row)) return whole.remove();
      whole.replaceChildren(element("td", { colSpan: this.shown.length + 1 }, element("div", {}, ...this.wholeCell(row))));
      line.after(whole);
    };
    button.onclick = () => (this.list.toggle(row), show());
    const field = (column) => element("td", { className: column.isNumeric ? "number" : "" }, this.mark(column, row) + column.text(row));
    const line = element("tr", {}, element("td", { className: "open" }, button), ...this.shown.map(field));
    show();
    return this.list.isOpen(row) ? [line, whole] : [line];
  }

  mark(column, row) {
    return column.isNumeric && column.values[row] !== null && isFromProfile(column.name) && this.summary.isSampled(row) ? "≈ " : "";
  }

  wholeCell(row) {
    const { summary } = this;
    const shownApart = ["why", "log", "log_end", "reproduce"].map((name) => summary.data.own[name]);
    const columns = [...summary.columns.values()].filter((column) => column.values[row] !== null && !shownApart.includes(column.name));
    const fact = (column) =>
      element("div", {}, element("dt", { title: column.name }, column.label), element("dd", {}, this.mark(column, row) + column.textWithUnit(row)));
    const pair = summary.pairOf.get(row);
    const link = pair !== undefined && element("a", { href: `#why?why.open=${summary.pairKey(pair)}` }, "Evidence");
    return [
      link && element("p", { className: "explanation" }, `${summary.own("why", row) ?? ""} `, link),
      ...(WENT_WRONG.includes(summary.value("status", row)) ? failureDetails(summary, row) : []),
      element("dl", { className: "facts" }, ...columns.map(fact)),
    ];
  }

  addChooser() {
    this.boxes = new Map();
    const choices = [...this.summary.columns.values()].map((column) => {
      const box = element("input", { type: "checkbox" });
      box.onchange = () => {
        const shown = box.checked ? [...this.shown, column] : this.shown.filter((each) => each !== column);
        const columns = shown.map((each) => encodeURIComponent(each.name)).join(" ");
        this.list.set({ columns, [`where.${column.name}`]: null });
        this.restore();
        this.list.update();
      };
      this.boxes.set(column, box);
      return element("label", {}, box, " ", column.heading());
    });
    const search = element("input", { type: "search", placeholder: "Find a column", ariaLabel: "Find a column" });
    search.oninput = () => {
      for (const choice of choices) choice.hidden = !choice.textContent.toLowerCase().includes(search.value.trim().toLowerCase());
    };
    document.querySelector(".chooser").append(search, element("div", { className: "choices" }, ...choices));
  }
}
