// Numbers, times and names, as people read them. Times are UTC.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MAGNITUDES = [[1e12, "T"], [1e9, "G"], [1e6, "M"]];
const SEASON_NAMES = { "1h": "hourly", "1d": "daily", "1w": "weekly" };

const count = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const words = (name) => name.replaceAll("_", " ");
const scoreText = (score) => (score == null ? "–" : score >= 100 ? number(score) : score.toFixed(2));

/** Four significant digits, or more if it takes more to show a difference of `resolution`. */
function number(value, resolution = 0) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size === 0) return "0";
  const needed = resolution > 0 ? Math.ceil(Math.log10(size / resolution)) + 1 : 0;
  const digits = Math.min(15, Math.max(4, needed));
  if (size >= 1e15 || size < 1e-4) return value.toExponential(digits - 1).replace(/\.?0*e/, "e");
  const [unit, suffix] = (digits <= 6 && MAGNITUDES.find(([least]) => size >= least)) || [1, ""];
  return (value / unit).toLocaleString("en", { maximumSignificantDigits: digits }) + suffix;
}

const bandResolution = (point) => (point.upper - point.lower) / 10;
const valueText = (point) => number(point.value, bandResolution(point));

function bandText(point) {
  if (point.lower == null || point.upper == null) return "–";
  return `${number(point.lower, bandResolution(point))} to ${number(point.upper, bandResolution(point))}`;
}

const clockText = (time, seconds = false) => new Date(time).toISOString().slice(11, seconds ? 19 : 16);
const dayText = (time) => `${new Date(time).getUTCDate()} ${MONTHS[new Date(time).getUTCMonth()]}`;
const dateText = (time) => `${dayText(time)} ${new Date(time).getUTCFullYear()}`;
const timeText = (time, seconds = false) => `${dateText(time)}, ${clockText(time, seconds)}`;

function durationText(duration) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "m"], [SECOND, "s"]];
  const first = units.findIndex(([size]) => duration >= size);
  if (first < 0) return "0s";
  const [[size, name], [finer, finerName] = [Infinity]] = units.slice(first);
  const rest = Math.floor((duration % size) / finer);
  return `${Math.floor(duration / size)}${name}${rest ? ` ${rest}${finerName}` : ""}`;
}

const seasonText = (seasons) =>
  seasons.map((season) => SEASON_NAMES[season] ?? `every ${season}`).join(" and ") || "none found";
