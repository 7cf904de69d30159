// Unpacks the page's data, and writes numbers with their units.

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// A Map, since a user's axis may be called `constructor`.
function columnsOf(packed) {
  const values = (column) => column.numbers ?? column.codes.map((code) => column.texts[code]);
  return new Map(Object.entries(packed).map(([name, column]) => [name, values(column)]));
}

const TIME_UNITS = ["ns", "µs", "ms", "s"];
const WITH_PREFIXES = ["B", "B/s", "FLOP", "FLOP/s", "Hz"];

function digits(value, count = 4) {
  return Number.isInteger(value) || Math.abs(value) >= 10 ** count
    ? Math.round(value).toLocaleString("en-US")
    : value.toPrecision(count);
}

function withUnit(value, unit) {
  if (value === null || value === undefined) return "";
  if (typeof value !== "number") return value;
  const prefixed = WITH_PREFIXES.includes(unit) ? ["", "k", "M", "G", "T"].map((prefix) => prefix + unit) : [unit];
  const units = unit === "ns" ? TIME_UNITS : prefixed;
  let power = 0;
  while (power + 1 < units.length && Math.abs(value) >= 1000 ** (power + 1)) power++;
  return `${digits(value / 1000 ** power)} ${units[power] ?? ""}`.trim();
}
