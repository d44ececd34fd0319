// A word list with its unsaved changes, and the smallest request that saves them.

import { get, path, query, request, requestOver } from "../../shared.js";

/** @import { ListOptions, ListSummary } from "./types.js" */

const MAX_WORDS = 500_000;
const MAX_WORD = 200;
const MAX_SINGLE_CHANGES = 1000;
const MAX_KEPT = 10;
/** @type {ListOptions} */
const DEFAULTS = {
  action: "mask",
  category: "",
  room: null,
  anywhere: false,
  pinyin: false,
  homophones: false,
  trial: false,
};

/** @type {[string, string][]} */
export const ACTIONS = [
  ["mask", "Mask the word"],
  ["reject", "Reject the line"],
  ["hold", "Hold the line"],
  ["flag", "Flag the line"],
  ["allow", "Allow the word"],
];

/** As the node stores a word that is added. @param {string} word */
export const tidied = (word) => word.trim().replace(/\s+/g, " ");

/** @type {Map<string, Draft>} Those with changes, which outlast a visit to another view. */
const kept = new Map();
export const forgetDrafts = () => kept.clear();
addEventListener("beforeunload", (event) => kept.size && event.preventDefault());

/** @param {string} name */
export async function summaryOf(name) {
  /** @type {{lists: ListSummary[]}} */
  const { lists } = await get("/v1/words");
  return lists.find((list) => list.name === name);
}

/** @param {string} name */
export async function openDraft(name) {
  const unsaved = kept.get(name);
  if (unsaved) return unsaved;
  const version = (await summaryOf(name))?.version ?? 0;
  const { words = [], format, ...options } = version ? await get(path`/v1/words/${name}` + query({ version })) : {};
  return new Draft(name, version, words, { ...DEFAULTS, ...options });
}

export class Draft {
  /** @type {string[]} */ added = [];
  /** @type {string[]} */ removed = [];
  #savedOptions;

  /** @param {string} name @param {number} version 0 for a new list. @param {string[]} words @param {ListOptions} options */
  constructor(name, version, words, options) {
    this.name = name;
    this.version = version;
    this.savedWords = new Set(words);
    this.words = new Set(words);
    this.options = this.#savedOptions = options;
  }

  get changedOptions() {
    const saved = /** @type {Record<string, unknown>} */ (this.#savedOptions);
    return Object.fromEntries(Object.entries(this.options).filter(([name, value]) => value !== saved[name]));
  }

  get changed() {
    return this.added.length + this.removed.length + Object.keys(this.changedOptions).length > 0;
  }

  get document() {
    return { ...this.options, words: [...this.words] };
  }

  /** Returns how many were new. @param {string[]} words */
  add(words, replacing = false) {
    if (words.some((word) => word.length > MAX_WORD && [...word].length > MAX_WORD)) {
      throw new Error(`a word has at most ${MAX_WORD} characters`);
    }
    const before = replacing ? [] : [...this.words];
    const after = new Set(before.concat(words));
    if (after.size > MAX_WORDS) throw new Error(`a list has at most ${MAX_WORDS.toLocaleString()} words`);
    this.words = after;
    this.#compare();
    return after.size - before.length;
  }

  /** @param {string} word */
  remove(word) {
    this.words.delete(word);
    this.#compare();
  }

  /** @param {Partial<ListOptions>} options */
  setOptions(options) {
    this.options = { ...this.options, ...options };
    this.#keep();
  }

  discard() {
    kept.delete(this.name);
  }

  /**
   * Single words, or options that no one else has touched, are merged with what others have saved meanwhile. Anything
   * more replaces the list, and asks first if that would undo someone's change.
   * @returns {Promise<number | null>} The new version.
   */
  async save() {
    const address = path`/v1/words/${this.name}`;
    const [wordChanges, options] = [this.added.length + this.removed.length, Object.keys(this.changedOptions)];
    /** @type {Record<string, any> | undefined} */
    const current = this.version ? await summaryOf(this.name) : undefined;
    let saved;
    if (current && !wordChanges) {
      const clashes = options.some((name) => current[name] !== Object(this.#savedOptions)[name]);
      saved = await requestOver(clashes ? this.version : current.version, "PATCH", address, this.changedOptions);
    } else if (current && wordChanges <= MAX_SINGLE_CHANGES && !options.length) {
      saved = await request("POST", `${address}/changes`, this.#singleChanges());
    } else saved = await requestOver(this.version, "PUT", address, this.document);
    if (!saved) return null;
    this.discard();
    return saved.version;
  }

  /** The node removes a word in every letter case and spacing, so the spellings that stay are added back. */
  #singleChanges() {
    const gone = new Set(this.removed.map((word) => tidied(word).toLowerCase()));
    const add = [...this.words].filter((word) => !this.savedWords.has(word) || gone.has(tidied(word).toLowerCase()));
    return { add, remove: this.removed, missing_ok: true };
  }

  #compare() {
    this.added = [...this.words].filter((word) => !this.savedWords.has(word));
    this.removed = [...this.savedWords].filter((word) => !this.words.has(word));
    this.#keep();
  }

  #keep() {
    this.discard();
    if (this.changed) kept.set(this.name, this);
    if (kept.size > MAX_KEPT) kept.delete([...kept.keys()][0]);
  }
}
