// The section "Failures": each cell that went wrong, with the end of its log and a way to run it again.

const WENT_WRONG = ["wrong", "failed", "timeout", "unsupported"];

function failureDetails(summary, row) {
  const script = summary.own("reproduce", row) ?? summary.command("reproduce", row);
  const [log, end] = ["log", "log_end"].map((name) => summary.own(name, row));
  return [
    end && element("pre", { tabIndex: 0 }, end),
    note(log ? `The whole log: ${log}` : !end && "It has no log."),
    element("div", { className: "controls" }, element("b", {}, "To reproduce it"), copyButton("Copy", () => script)),
    element("pre", { className: "script", tabIndex: 0 }, script),
  ];
}

function showFailures(summary) {
  const statuses = summary.columns.get("status").values;
  const rows = WENT_WRONG.flatMap((status) => [...statuses.keys()].filter((row) => statuses[row] === status));
  const heading = (row) => [badge(statuses[row]), ` ${summary.name(row)} `, element("small", {}, summary.value("reason", row))];
  const item = (index) => list.foldable(index, heading(rows[index]), () => failureDetails(summary, rows[index]));
  const list = new PagedList("failures", summary, {
    count: rows.length,
    pageSize: 10,
    whenEmpty: "None.",
    opensFirst: true,
    rowOf: (index) => rows[index],
    keyOf: (index) => String(rows[index]),
    textOf: (index) => `${statuses[rows[index]]} ${summary.name(rows[index])} ${summary.text("reason", rows[index])}`,
    show: (shown, body) => body.replaceChildren(...shown.map(item)),
  });
  list.start();
}
