// A chat event as a comment that is safe to draw. looks.py reads the same spellings.

/**
 * @typedef {{kind: string, id: string, at: number, text?: string, user?: string, name?: string,
 *   target?: string, data?: Record<string, unknown>}} RoomEvent
 * @typedef {"scroll" | "top" | "bottom"} Mode
 * @typedef {object} Comment
 * @property {string} id
 * @property {string} user
 * @property {string} name
 * @property {string} text Unescaped.
 * @property {string} color Always `#rrggbb`.
 * @property {Mode} mode
 * @property {number} time Seconds on the video's timeline. For a line that names none, when it was sent.
 * @property {number} at When it was sent, in Unix milliseconds.
 * @property {boolean} timed Whether the line named its time.
 * @property {boolean} mine
 */

/** In the order in which DPlayer and ArtPlayer number them. @type {Mode[]} */
export const MODES = ["scroll", "top", "bottom"];

const WHITE = "#ffffff";
/** @type {Map<string, Mode>} */
const STANDING = new Map([
  ["top", "top"],
  ["1", "top"],
  ["5", "top"],
  ["bottom", "bottom"],
  ["2", "bottom"],
  ["4", "bottom"],
]);
// Bilibili's positioned and scripted comments, whose text is a program.
const SPECIAL = new Set(["special", "7", "8", "9"]);

/** @type {CanvasRenderingContext2D | null} */
let palette = null;

/** @param {unknown} color */
export function readColor(color) {
  if (typeof color === "number") return `#${(color & 0xffffff).toString(16).padStart(6, "0")}`;
  if (typeof color !== "string") return WHITE;
  if (/^#?[0-9a-f]{6}$/i.test(color)) return `#${color.slice(-6).toLowerCase()}`;
  // A canvas reads any CSS colour, and ignores anything else.
  palette ??= /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
  palette.fillStyle = WHITE;
  palette.fillStyle = color;
  const parsed = palette.fillStyle;
  const translucent = /^rgba\((\d+), (\d+), (\d+)/.exec(parsed);
  if (translucent) return readColor(translucent.slice(1).reduce((sum, part) => sum * 256 + Number(part), 0));
  return parsed.startsWith("#") ? parsed : WHITE;
}

/**
 * @param {RoomEvent} event
 * @param {string} [me] The viewer's id.
 * @returns {Comment | null} Null for what a player cannot show.
 */
export function commentOf({ kind, id, at, text, user = "", name, data }, me) {
  const mode = ["string", "number"].includes(typeof data?.mode) ? String(data?.mode).toLowerCase() : "";
  if (kind !== "chat" || !text || SPECIAL.has(mode)) return null;
  const timed = Number.isFinite(data?.time);
  return {
    id,
    user,
    name: name || user,
    text,
    color: readColor(data?.color),
    mode: STANDING.get(mode) ?? "scroll",
    time: timed ? Number(data?.time) : at / 1000,
    at,
    timed,
    mine: user === me,
  };
}
