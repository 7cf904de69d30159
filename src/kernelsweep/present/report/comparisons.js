// The section "Why": each comparison's explanation, hottest source lines, machine code and metrics.

const METRICS_AT_FIRST = 12;

function showComparisons(summary) {
  const { pairs } = summary;
  const [rows, speedups, verdicts, causes] = ["row", "speedup", "verdict", "cause"].map((name) => pairs.get(name));
  const item = (index) => {
    const pair = Object.fromEntries([...pairs].map(([name, values]) => [name, values[index]]));
    const differing = summary.data.axes.filter((axis) => summary.value(axis, pair.row) !== summary.value(axis, pair.other));
    const arms = [pair.row, pair.other].map((row) => ({ row, name: summary.name(row, differing) }));
    const heading = [
      badge(pair.verdict ?? "no verdict"),
      element("b", {}, pair.speedup ? ` ${digits(pair.speedup)}× ` : " "),
      pair.speedup_low && pair.speedup_high && element("small", {}, `[${digits(pair.speedup_low)}, ${digits(pair.speedup_high)}] `),
      `${summary.name(pair.row)} `,
      element("small", {}, `against ${pair.baseline ?? arms[1].name}`),
      pair.cause && element("span", { className: "cause" }, pair.cause),
    ];
    return list.foldable(index, heading, () => evidence(summary, pair, arms));
  };
  const list = new PagedList("why", summary, {
    count: rows.length,
    pageSize: 10,
    whenEmpty: "Nothing was compared.",
    opensFirst: true,
    rowOf: (index) => rows[index],
    keyOf: (index) => summary.pairKey(index),
    // Not the baseline: its name would match every comparison.
    textOf: (index) => `${summary.name(rows[index])} ${verdicts[index] ?? "no verdict"} ${causes[index] ?? ""}`,
    show: (shown, body) => body.replaceChildren(...shown.map(item)),
  });
  const sizes = speedups.map((speedup) => Math.abs(Math.log(speedup ?? 1)));
  list.compare = (a, b) => sizes[b] - sizes[a];
  list.start();
}

function evidence(summary, pair, arms) {
  const code = [...arms.flatMap((arm) => sourceLines(summary, arm)), ...machineCode(summary, arms)];
  const panels = [code, metrics(summary, pair, arms)].filter((parts) => parts.length);
  return [
    pair.why && element("p", { className: "explanation" }, pair.why),
    note(summary.own("warning", pair.row)),
    element("div", { className: "evidence" }, ...panels.map((parts) => element("div", {}, ...parts))),
  ];
}

function sourceLines(summary, arm) {
  const lines = summary.data.sourceLines[arm.row];
  if (!lines) return [];
  const fields = ([place, source, share, stall]) => [place, element("code", {}, source), `${share.toFixed(1)}%`, stall];
  return [element("h4", {}, `Hottest lines of ${arm.name}`), table(["Line", "Source", "Samples", "Waits for"], lines.map(fields), [2])];
}

function machineCode(summary, arms) {
  const difference = summary.data.machineCode[arms.map((arm) => summary.own("machine_code", arm.row)).join(" ")];
  if (!difference) return [];
  const heading = element("h4", {}, "Machine code");
  if (difference.isIdentical) return [heading, element("p", {}, "The two arms' machine code is identical.")];
  const counts = difference.counts.map(([kind, own, other]) => [kind, digits(own), digits(other)]);
  const line = (text) => element("span", { className: { "+": "added", "-": "removed" }[text[0]] ?? "" }, `${text}\n`);
  const { listing, length } = difference;
  const command = `${summary.command("why", arms[0].row)} --listing`;
  return [
    heading,
    table(["Instructions", ...arms.map((arm) => arm.name)], counts, [1, 2]),
    note(difference.isPartial && "The counts and the listing leave out some short kernels."),
    length && element("details", {}, element("summary", {}, `Listing, ${digits(length)} lines`), element("pre", { tabIndex: 0 }, ...listing.map(line))),
    note(!length && `For the listing: ${command}`),
    note(length > listing.length && `The listing has its first ${digits(listing.length)} lines here. For all: ${command}`),
  ];
}

function metrics(summary, pair, arms) {
  const difference = ([, own, other]) =>
    own === null || other === null ? -1 : Math.abs(own - other) / (Math.max(Math.abs(own), Math.abs(other)) || 1);
  const seen = new Set();
  const isNew = (key) => !seen.has(key) && seen.add(key);
  const measured = summary.data.explaining
    .map((name) => [summary.columns.get(name), ...arms.map((arm) => summary.value(name, arm.row))])
    .filter(([column, own, other]) => (own || other) && !(column.name.endsWith("_processes") && own === other))
    // The same time under further names would push the causes down.
    .filter(([column, ...values]) => column.unit !== "ns" || isNew(String(values)))
    .sort((a, b) => difference(b) - difference(a));
  const times = pair.baseline_time_ns ? [[summary.columns.get("time_ns"), pair.time_ns, pair.baseline_time_ns]] : [];
  for (const [name, own, baseline] of summary.data.secondary) {
    if (pair[baseline] && pair[own] !== pair.time_ns) times.push([summary.columns.get(name), pair[own], pair[baseline]]);
  }
  const isEstimate = (column, n) => isFromProfile(column.name) && summary.isSampled(arms[n].row);
  const fields = ([column, ...values]) => [
    column.heading(),
    ...values.map((value, n) => (value !== null && isEstimate(column, n) ? "≈ " : "") + withUnit(value, column.unit)),
    values[0] !== null && values[1] ? `${digits(values[0] / values[1], 3)}×` : "",
  ];
  const tableOf = (lines) => table(["Metric", ...arms.map((arm) => arm.name), "Ratio"], lines.map(fields), [1, 2, 3]);
  const described = summary.data.describing
    .map((name) => [summary.columns.get(name).heading(), ...arms.map((arm) => summary.text(name, arm.row))])
    .filter(([, own, other]) => own || other);
  const rest = measured.slice(METRICS_AT_FIRST);
  return [
    element("h4", {}, "Metrics, the most different first"),
    tableOf([...times, ...measured.slice(0, METRICS_AT_FIRST)]),
    rest.length && element("details", {}, element("summary", {}, `${rest.length} more`), tableOf(rest)),
    described.length && table(["Profile", ...arms.map((arm) => arm.name)], described),
    note(!measured.length && "Neither arm has a profile or a trace of its own."),
    ...arms.map((arm) => note(summary.isSampled(arm.row) && `≈ The profile of ${arm.name} is estimated from a sample of its launches.`)),
    ...arms.map((arm) => note(summary.own("ncu_advice", arm.row) && `ncu on ${arm.name}: ${summary.own("ncu_advice", arm.row)}`)),
  ];
}
