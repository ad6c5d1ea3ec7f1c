// Numbers, times and names, as people read them.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const WEEK = 7 * DAY;
const UNITS = { w: WEEK, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MAGNITUDES = [
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
];
const SEASON_NAMES = { "1h": "hourly", "1d": "daily", "1w": "weekly" };

const count = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 || noun.endsWith("s") ? "" : "s"}`;
const words = (name) => name.replaceAll("_", " ");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const scoreText = (score) => (score == null ? "–" : score >= 100 ? number(Math.round(score)) : score.toFixed(2));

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

function rangeText(low, high) {
  if (low == null || high == null) return "–";
  const shown = (end) => (Math.abs(end) < 1e-12 * Math.max(1, high - low) ? 0 : end); // a band's rounding error
  const [from, to] = [low, high].map((end) => number(shown(end), (high - low) / 10));
  return from === to ? from : `${from} to ${to}`;
}

const bandText = (point) => rangeText(point.lower, point.upper);

/** A report starts in UTC, as the summary in the terminal is. */
let utc = (remembered("localStorage", "zone") ?? (live ? "local" : "utc")) === "utc";

const ms = (time) => new Date(time).getTime();
const zoneOffset = (time) => (utc ? 0 : -new Date(time).getTimezoneOffset() * MINUTE);
/** A date whose UTC fields are the wall clock of the chosen zone. */
const zoned = (time) => new Date(ms(time) + zoneOffset(time));
const unzoned = (wall) => wall - zoneOffset(wall - zoneOffset(wall));
const clockText = (time, seconds = false) =>
  zoned(time)
    .toISOString()
    .slice(11, seconds ? 19 : 16);

function dayText(time) {
  const date = zoned(time);
  const year = live && date.getUTCFullYear() === new Date().getFullYear() ? "" : ` ${date.getUTCFullYear()}`;
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${year}`;
}

const timeText = (time, seconds = false) => `${dayText(time)}, ${clockText(time, seconds)}`;

function spanText(from, to) {
  const seconds = to - from < 10 * MINUTE;
  return `${timeText(from, seconds)} to ${(dayText(from) === dayText(to) ? clockText : timeText)(to, seconds)}`;
}

function durationText(duration) {
  const units = [
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "m"],
    [SECOND, "s"],
  ];
  const first = units.findIndex(([size]) => duration >= size);
  if (first < 0) return "0s";
  const [[size, name], [finer, finerName] = [Infinity]] = units.slice(first);
  const rest = size === MINUTE && duration >= 10 * MINUTE ? 0 : Math.floor((duration % size) / finer);
  return `${Math.floor(duration / size)}${name}${rest ? ` ${rest}${finerName}` : ""}`;
}

const DURATION = String.raw`0|(\d+(\.\d+)?(ms|[wdhms]))+`;

/** NaN for text that the configuration would refuse. */
function parseDuration(text) {
  if (!new RegExp(`^(${DURATION})$`).test(text)) return NaN;
  return [...text.matchAll(/([\d.]+)(ms|[wdhms])/g)].reduce((sum, [, n, unit]) => sum + n * UNITS[unit], 0);
}

const seasonText = (seasons) =>
  seasons.map((season) => SEASON_NAMES[season] ?? `every ${season}`).join(" and ") || "none found";
