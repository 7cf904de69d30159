// Fills in the sections that grow with the sweep, and then goes to where the address says.

function showCommands(summary) {
  const commands = columnsOf(summary.data.commands);
  const [rows, stages, lines, counts] = ["row", "stage", "command", "cells"].map((name) => commands.get(name));
  const fields = (index) => [summary.name(rows[index]), digits(counts[index]), stages[index], element("code", {}, lines[index])];
  new PagedList("provenance", summary, {
    count: rows.length,
    pageSize: 25,
    whenEmpty: "None.",
    rowOf: (index) => rows[index],
    textOf: (index) => `${summary.name(rows[index])} ${stages[index]} ${lines[index]}`,
    show: (shown, body) => body.replaceChildren(table(["First cell", "Cells", "Stage", "Command"], shown.map(fields), [1])),
  }).start();
}

unpack(document.getElementById("data").textContent).then((data) => {
  const summary = new Summary(data);
  showComparisons(summary);
  new CellTable(summary);
  showFailures(summary);
  showCommands(summary);
  if (address.section) address.scroll(true);
  document.body.dataset.ready = "true";
});
