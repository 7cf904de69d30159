// Takes text out of the page: CSV, Markdown, shell commands and the clipboard. Users' text stays text in each.

// As in the tables' CSV files, an apostrophe keeps a spreadsheet from running text as a formula.
function csvField(value) {
  if (typeof value !== "string") return String(value ?? "");
  const isFormula = /^\s*[=+\-@]/.test(value) && !/^-\d+(\.\d+)?(e[-+]?\d+)?$/i.test(value);
  const text = isFormula ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function asCsv(columns, rows) {
  const lines = [columns.map((column) => column.name), ...rows.map((row) => columns.map((column) => column.values[row]))];
  return lines.map((line) => `${line.map(csvField).join(",")}\r\n`).join("");
}

// An underscore between letters needs no escaping, and a colon only where it could start an emoji's name.
const MARKDOWN_SPECIAL = /[\\`*|<>&$~[\]]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|:(?=\w+:)/gu;

function asMarkdown(columns, rows) {
  const escaped = (text) => text.replace(/[\p{Cc}\u2028\u2029]/gu, " ").replace(MARKDOWN_SPECIAL, "\\$&");
  const line = (field) => `| ${columns.map(field).join(" | ")} |\n`;
  const body = rows.map((row) => line((column) => escaped(column.text(row))));
  return [line((column) => escaped(column.title)), line((column) => (column.isNumeric ? "--:" : "---")), ...body].join("");
}

function shellWord(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served over plain HTTP has only the older interface.
    const fill = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return isCopied;
  }
}

function copyButton(title, textOf) {
  const button = element("button", { ariaLive: "polite" }, title);
  button.onclick = async () => {
    button.textContent = (await copy(textOf())) ? "Copied" : "The browser refused";
    setTimeout(() => (button.textContent = title), 1500);
  };
  return button;
}
