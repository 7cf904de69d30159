// Turns what the user types into tests of a row. A filter means what its column shows.

const TIME_SIZES = { ns: 1, us: 1e3, µs: 1e3, μs: 1e3, ms: 1e6, s: 1e9 };
const PREFIX_SIZES = { "": 1, k: 1e3, m: 1e6, g: 1e9, t: 1e12, p: 1e15 };
const QUANTITY = /^(<=|>=|<|>|=|)\s*(-?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.(\d*))?)(?:e([-+]?\d+))?\s*(\S*)$/i;

// How many of the column's stored unit the typed unit holds; undefined if the column cannot have that unit.
function sizeOf(typedUnit, column) {
  const unit = typedUnit.toLowerCase();
  if (["", column.symbol.toLowerCase()].includes(unit) || (!column.unit && /^[x×]$/.test(unit))) return column.size;
  if (column.unit === "ns") return new Map(Object.entries(TIME_SIZES)).get(unit);
  const base = column.unit.toLowerCase();
  return new Map(Object.entries(PREFIX_SIZES)).get(base && unit.endsWith(base) ? unit.slice(0, -base.length) : unit);
}

// For numbers: `> 1.5` or `<= 20us`, or a number that the value rounds to. For text: any part of it, or `=` and all
// of it. Null if the column cannot answer it.
function conditionOf(typed, column) {
  const [, sign, number, decimals = "", exponent = 0, unit] = QUANTITY.exec(typed) ?? [];
  const size = number && sizeOf(unit, column);
  if (size && (column.isNumeric || /[<>]/.test(sign))) {
    const inTypedUnit = (row) => parseFloat(column.values[row]) / size / 10 ** exponent;
    const limit = Number(number.replaceAll(",", ""));
    const slack = column.isAxis ? 0 : 0.5 / 10 ** decimals.length;
    const holds = {
      "<": (value) => value < limit,
      "<=": (value) => value <= limit,
      ">": (value) => value > limit,
      ">=": (value) => value >= limit,
    }[sign] ?? ((value) => Math.abs(value - limit) <= slack);
    return (row) => holds(inTypedUnit(row));
  }
  if (column.isNumeric) return null;
  const part = typed.toLowerCase();
  const whole = part.startsWith("=") ? part.slice(1).trim() : null;
  return (row) => {
    const text = column.text(row).toLowerCase();
    if (whole !== null) return text === whole || text === part;
    // 2 does not mean 256.
    return column.isAxis && /^-?[\d.]+$/.test(part) && /^-?[\d.]+$/.test(text) ? text === part : text.includes(part);
  };
}

// Every word must be in the item's text. A kernel's name counts only as that, even if it is also part of a verdict.
function wordsCondition(typed, textOf, kernelOf, kernels) {
  const tests = typed.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    if (kernels.has(word)) return (index) => kernelOf(index).toLowerCase().includes(word);
    // k=2 does not mean k=256, nor kernel=tiled kernel=tiled2.
    const isWhole = /=[\d.]+$/.test(word) || (word.startsWith("kernel=") && kernels.has(word.slice("kernel=".length)));
    const part = isWhole ? ` ${word} ` : word;
    return (index) => textOf(index).includes(part);
  });
  return (index) => tests.every((holds) => holds(index));
}
