// Shows the common words and the recent chat that a draft would hit, before it is saved.

import { box, button, failure, fill, h, muted, number, plural, quoted, request, table } from "../../shared.js";

/** @import { Draft } from "./draft.js" */
/** @import { Reach } from "./types.js" */

const EDITING_PAUSE = 1000;
// The node compiles the draft each time, so a long one is sent only when asked.
const MAX_WORDS_WHILE_EDITING = 5000;
const languages = new Intl.DisplayNames(["en"], { type: "language" });

/** @param {Draft} draft */
export function reachBox(draft) {
  const element = h("div", { class: "reach" });
  let [timer, latest] = [0, 0];
  /** @param {string} text */
  const say = (text) => fill(element, box("padded", muted(text)));

  async function check() {
    clearTimeout(timer);
    const turn = ++latest;
    if (draft.options.action === "allow") return say("A list that allows hits nothing.");
    say("Checking…");
    const asked = { name: draft.name, draft: draft.document };
    const shown = await request("POST", "/v1/word-reach", asked).then(findings, (error) => failure(error, check));
    if (turn === latest) fill(element, shown);
  }
  function refresh() {
    clearTimeout(timer);
    latest++;
    say("Check it against the commonest words of 43 languages, and recent chat.");
    if (draft.changed && draft.words.size <= MAX_WORDS_WHILE_EDITING)
      timer = setTimeout(() => element.isConnected && check(), EDITING_PAUSE);
  }
  refresh();
  return { element, refresh, button: button("Check", check, { class: "small" }) };
}

/** @param {Reach} reach */
function findings({ words, lines, lines_read, lines_hit }) {
  const common = words.map(({ word, language, listed, per_million }) => [
    quoted(word),
    languages.of(language),
    quoted(listed),
    per_million,
  ]);
  const said = lines.map((line) => [quoted(line.text, "text"), quoted(line.room), quoted(line.listed)]);
  const share = `It would hit ${number(lines_hit)} of ${plural(lines_read, "recent line")}.`;
  return [
    words.length
      ? table(["Common word", "Mostly in", "Listed as", "#In a million"], common)
      : box("padded", "It would hit no common word."),
    box("padded", lines_read ? share : "There is no recent chat to try it on."),
    lines.length > 0 && table(["Line", "Room", "Listed as"], said),
  ];
}
