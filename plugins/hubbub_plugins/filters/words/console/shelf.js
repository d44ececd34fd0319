// A draft's words: find, add, remove and upload. Only a page of them is ever in the document.

import {
  ICONS,
  attempt,
  box,
  button,
  card,
  check,
  empty,
  failure,
  field,
  fill,
  form,
  h,
  icon,
  input,
  loading,
  muted,
  number,
  openDialog,
  plural,
  query,
  quoted,
  refill,
  request,
  select,
  submit,
  toast,
} from "../../shared.js";
import { tidied } from "./draft.js";

/** @import { Draft } from "./draft.js" */

const PAGE = 100;
const SAMPLE = 24;
/** @type {[string, string][]} */
const ENCODINGS = [
  ["", "Told from its words"],
  ["cp1256", "Arabic (Windows-1256)"],
  ["cp1257", "Baltic (Windows-1257)"],
  ["cp1250", "Central European (Windows-1250)"],
  ["gb18030", "Chinese, simplified (GBK)"],
  ["cp950", "Chinese, traditional (Big5)"],
  ["cp1251", "Cyrillic (Windows-1251)"],
  ["cp1253", "Greek (Windows-1253)"],
  ["cp1255", "Hebrew (Windows-1255)"],
  ["cp932", "Japanese (Shift-JIS)"],
  ["cp949", "Korean (Windows-949)"],
  ["cp874", "Thai (Windows-874)"],
  ["cp1254", "Turkish (Windows-1254)"],
  ["cp1258", "Vietnamese (Windows-1258)"],
  ["cp1252", "Western European (Windows-1252)"],
];

/** @param {Draft} draft @param {() => void} edited */
export function wordShelf(draft, edited) {
  const entry = input({ placeholder: "Find or add a word", "aria-label": "Word", "data-main-box": true });
  const shelf = box("stack");
  let start = 0;

  /** @param {string} word */
  function chip(word) {
    const removed = !draft.words.has(word);
    const flip = () => change(() => (removed ? draft.add([word]) : draft.remove(word)));
    const control = button(removed ? "Undo" : icon(ICONS.close), flip, {
      class: "quiet",
      "aria-label": `${removed ? "Keep" : "Remove"} ${word}`,
    });
    return h(
      "li",
      { class: removed ? "removed bad" : !draft.savedWords.has(word) && "added good" },
      quoted(word),
      control,
    );
  }

  function show(from = start) {
    const sought = entry.value.trim().toLowerCase();
    // New words come first. Removed ones keep their place until the list is saved.
    const listed = draft.added.concat([...draft.savedWords]);
    const found = sought ? listed.filter((word) => word.toLowerCase().includes(sought)) : listed;
    start = from < found.length ? from : 0;
    const end = Math.min(start + PAGE, found.length);
    if (!found.length) {
      return refill(
        shelf,
        sought
          ? empty("The list does not have that", "Press Enter to add it.")
          : empty("No words yet", "Type one, paste a column of them, or upload a file."),
      );
    }
    const turns = found.length > PAGE && [
      button("Previous", () => show(start - PAGE), { class: "small", disabled: !start }),
      button("Next", () => show(end), { class: "small", disabled: end === found.length }),
    ];
    const place = muted(`${number(start + 1)}–${number(end)} of ${plural(found.length, "word")}`);
    refill(
      shelf,
      h("ul", { class: "chips" }, found.slice(start, end).map(chip)),
      box("row spread", place, box("row", turns)),
    );
  }

  /** @param {() => unknown} edit */
  const change = (edit) =>
    attempt(async () => {
      edit();
      show();
      edited();
    });

  /** @param {string} text */
  const addLines = (text) =>
    change(() => {
      const words = text
        .split(/[\r\n]+/)
        .map(tidied)
        .filter(Boolean);
      if (words.length && !draft.add(words)) toast("The list already has that.", { tone: "warn" });
      [entry.value, start] = ["", 0];
    });

  entry.addEventListener("input", () => show(0));
  entry.addEventListener("paste", (event) => {
    const text = event.clipboardData?.getData("text").trim() ?? "";
    if (!text.includes("\n")) return;
    event.preventDefault();
    addLines(text);
  });

  const chooser = h("input", { type: "file", hidden: true });
  chooser.addEventListener("change", () => {
    const file = chooser.files?.[0];
    if (file) reviewUpload(file, (words, replacing) => change(() => draft.add(words, replacing)));
    chooser.value = "";
  });
  show();
  const adding = form("row", () => addLines(entry.value), entry, submit("Add", ""));
  return card(
    "Words",
    box("stack padded", adding, shelf),
    chooser,
    button("Upload a file", () => chooser.click(), { class: "small" }),
  );
}

/** Shows how the node reads a file, before its words enter the draft. @param {File} file @param {(words: string[], replacing: boolean) => unknown} take */
function reviewUpload(file, take) {
  const plain = input({ type: "checkbox", onchange: read });
  const encoding = select(ENCODINGS, { onchange: read });
  const reading = box("stack");
  const options = [field("Encoding", encoding), check("Take each line as one word", plain)];
  const dialog = openDialog("Upload", box("stack padded", quoted(file.name, "strong"), options, reading));

  async function read() {
    const address = () => `/v1/word-files${query({ plain: Number(plain.checked), encoding: encoding.value })}`;
    const asked = address();
    fill(reading, loading());
    const shown = await request("POST", asked, file).then(review, (error) => failure(error, read));
    if (asked === address()) fill(reading, shown);
  }

  /** @param {{words: string[], encoding: string, layout: string}} found */
  function review({ words, encoding, layout }) {
    const finish = (/** @type {boolean} */ replacing) => (dialog.close(), take(words, replacing));
    return [
      h("p", {}, `${plural(words.length, "word")} `, muted(`(${encoding}, ${layout})`)),
      h(
        "ul",
        { class: "chips" },
        words.slice(0, SAMPLE).map((word) => h("li", {}, quoted(word))),
      ),
      box(
        "row end",
        button("Replace the words", () => finish(true)),
        button("Add to the words", () => finish(false), { class: "primary" }),
      ),
    ];
  }
  read();
}
