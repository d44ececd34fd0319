// A room's poll: its tallies, closing it, and starting the next.

import {
  attempt,
  badge,
  box,
  button,
  duration,
  field,
  fill,
  form,
  get,
  h,
  input,
  muted,
  number,
  openDialog,
  path,
  plural,
  quoted,
  refill,
  region,
  request,
  select,
  submit,
} from "../../shared.js";

/** @import { Additions, RoomVisit } from "../../types.js" */
/** @typedef {{id: string, question: string, options: string[], votes: number[], closed: boolean, ends_at: number, inexact?: boolean}} Poll */

const LENGTHS = [30, 60, 120, 300, 600, 3600];
const [MAX_OPTIONS, MAX_OPTION] = [20, 100];

/** @type {Additions["roomCards"]} */
export const roomCards = [{ order: 24, title: "Poll", show }];

/** @param {RoomVisit} visit */
function show({ room, signal, tools }) {
  const address = path`/v1/rooms/${room}/polls`;
  let isOpen = false;
  async function read() {
    /** @type {Poll | undefined} */
    const poll = (await get(path`/v1/rooms/${room}/state`)).state.poll;
    isOpen = Boolean(poll && !poll.closed);
    return poll ? { poll, left: isOpen && duration((poll.ends_at - Date.now()) / 1000) } : null;
  }
  /** @type {(label: string, method: string, ending: string) => HTMLElement} */
  const action = (label, method, ending) =>
    button(label, () => attempt(() => request(method, address + ending)).then(card.refresh), { class: "small" });

  const card = region(signal, 2000, read, (shown) => {
    if (!shown) return box("padded", muted("The room has no poll."));
    const { poll, left } = shown;
    const controls = left ? action("Close now", "POST", path`/${poll.id}/close`) : action("Take down", "DELETE", path`/${poll.id}`);
    const state = box("row", badge(left ? "Open" : "Closed", left ? "good" : ""), left && muted(`${left} left`));
    return [tallies(poll), h("div", { class: "setting", "data-id": `${poll.id} ${poll.closed}` }, state, controls)];
  });
  fill(tools, button("New poll", () => askForPoll(address, isOpen, card.refresh), { class: "small" }));
  return card.element;
}

/** @param {Poll} poll */
function tallies({ question, options, votes, inexact }) {
  const total = votes.reduce((sum, count) => sum + count, 0);
  const rows = options.map((option, index) => {
    const share = votes[index] / (total || 1);
    const row = h("li", {}, quoted(option), h("span", { class: "number" }, `${number(votes[index])} · ${Math.round(100 * share)}%`));
    row.style.setProperty("--share", `${100 * share}%`);
    return row;
  });
  const count = h("small", {}, plural(total, "vote"), inexact && ". The store was emptied, so some may have voted twice.");
  return box("padded poll", quoted(question, "strong"), h("ol", {}, rows), count);
}

/** @param {string} address @param {boolean} endsAnother @param {() => void} started */
function askForPoll(address, endsAnother, started) {
  const question = input({ required: true, maxlength: 500, autofocus: true });
  const options = h("textarea", { required: true, rows: 4, dir: "auto" });
  const length = select(LENGTHS.map((seconds) => [seconds, duration(seconds)]));
  length.value = "60";
  // A toast would be under the dialog.
  const problem = h("p", { class: "failure", role: "alert" });

  async function start() {
    const listed = options.value.split("\n").flatMap((option) => option.trim() || []);
    try {
      if (listed.length < 2 || listed.length > MAX_OPTIONS) throw new Error(`Give 2 to ${MAX_OPTIONS} options, one on each line.`);
      if (listed.some((option) => [...option].length > MAX_OPTION)) throw new Error(`An option has at most ${MAX_OPTION} characters.`);
      await request("POST", address, { question: question.value.trim(), options: listed, seconds: Number(length.value) });
    } catch (error) {
      return refill(problem, Object(error).message);
    }
    dialog.close();
    started();
  }
  const fields = [field("Question", question), field("Options, one on each line", options), field("Open for", length)];
  const warning = endsAnother && h("p", { class: "callout warn" }, "This closes the poll that is open now.");
  const dialog = openDialog("New poll", form("stack padded", start, fields, warning, problem, submit("Start the poll")));
}
