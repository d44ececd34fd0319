// The life of <hubbub-chat>: its attributes and properties, and the client and store that they call for.

import { connect, openRoom } from "../hubbub.js";
import { h } from "./dom.js";
import { Log } from "./log.js";
import { Pane } from "./pane.js";
import { styleSheet } from "./styles.js";
import { Words } from "./words.js";

/** @import * as Api from "../hubbub.js" */
/** @import { HubbubChat as Declared } from "../hubbub-chat.js" */

const MAX_LINES = 200;
const Base = globalThis.HTMLElement ?? /** @type {any} */ (class {});

/** @param {string} address @returns {Api.Options["getToken"]} */
const tokenFrom = (address) => async ({ signal }) => {
  const response = await fetch(address, { cache: "no-store", signal });
  if (response.status === 204 || response.status === 401) return null;
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.text();
};

export class HubbubChat extends Base {
  static observedAttributes = ["url", "room", "token", "token-url", "transport", "overlay", "lang", "maxlength", "avatar-hosts"];

  /** @type {Pick<Declared, "token" | "getToken" | "client" | "renderCustom" | "lineData">} */
  #given = { token: undefined, getToken: undefined, client: undefined, renderCustom: undefined, lineData: undefined };
  /** @type {{client: Api.Client, own: boolean, store?: Api.RoomStore} | undefined} */ #live;
  /** @type {Pane | undefined} */ #pane;
  /** @type {{log: Log, lines: Map<string, Api.Line>} | undefined} */ #replay;
  /** @type {"pane" | "room" | undefined} */ #stale;
  #root = this.attachShadow({ mode: "open" });

  constructor() {
    super();
    this.#root.adoptedStyleSheets = [styleSheet()];
    // A page may have set these before the element was defined, which would hide the accessors.
    for (const name of Object.keys(this.#given)) {
      if (!Object.hasOwn(this, name)) continue;
      const value = Reflect.get(this, name);
      Reflect.deleteProperty(this, name);
      Reflect.set(this, name, value);
    }
  }

  get store() { return this.#live?.store; }
  get client() { return this.#given.client ?? this.#live?.client; }
  set client(client) { this.#give({ client }, "room"); }
  get token() { return this.#given.token; }
  set token(token) { if (token !== this.token) this.#give({ token }, "room"); }
  get getToken() { return this.#given.getToken; }
  // A framework may give a new function at each render, which is no reason to connect again.
  set getToken(getToken) { this.#give({ getToken }, !getToken === !this.getToken ? undefined : "room"); }
  get renderCustom() { return this.#given.renderCustom; }
  set renderCustom(renderCustom) { this.#give({ renderCustom }, this.renderCustom ? undefined : "pane"); }
  get lineData() { return this.#given.lineData; }
  set lineData(lineData) { this.#give({ lineData }); }

  connectedCallback() {
    this.#renew(this.#live ? "pane" : "room");
  }

  disconnectedCallback() {
    this.#renew("pane");
  }

  /** @param {string} name @param {string | null} before @param {string | null} after */
  attributeChangedCallback(name, before, after) {
    if (before !== after) this.#renew(["lang", "maxlength", "avatar-hosts"].includes(name) ? "pane" : "room");
  }

  /** @type {Declared["showOnly"]} */
  showOnly(lines, note) {
    if (!this.#replay) {
      this.#stop();
      const log = new Log({ ...this.#look(), viewer: "", act: undefined }, { pause() {}, loadEarlier() {} });
      this.#replay = { log, lines: new Map() };
      this.#root.replaceChildren(h("div", { id: "pane" }, log.element));
    }
    const known = this.#replay.lines;
    /** @type {Api.Line[]} */
    const shown = lines.slice(-MAX_LINES).map((line) => known.get(line.id) ?? { ...line, key: line.id, kind: "chat", at: 0 });
    this.#replay.lines = new Map(shown.map((line) => [line.key, line]));
    if (note) shown.push({ key: "note", kind: "gap", at: 0, text: note });
    this.#replay.log.show({ lines: shown, paused: false, unread: 0, more: false });
  }

  /** @param {object} properties @param {"pane" | "room"} [outdated] */
  #give(properties, outdated) {
    Object.assign(this.#given, properties);
    if (outdated) this.#renew(outdated);
  }

  /** Changes that are made together, such as a move in the page, cost one renewal. @param {"pane" | "room"} outdated */
  #renew(outdated) {
    if (!this.#stale) queueMicrotask(() => this.#update());
    if (this.#stale !== "room") this.#stale = outdated;
  }

  #update() {
    const [room, draft] = [this.getAttribute("room"), this.#pane?.composer.input.value ?? ""];
    if (this.#stale === "room" || !this.isConnected) this.#stop();
    this.#stale = undefined;
    this.#pane?.close();
    if (this.#replay) return;
    if (!this.isConnected || !room) return this.#root.replaceChildren();
    try {
      const { client } = (this.#live ??= { client: this.#given.client ?? this.#connect(), own: !this.#given.client });
      const store = (this.#live.store ??= openRoom(client, room, { limit: MAX_LINES }));
      const [overlay, maxLength] = [this.hasAttribute("overlay"), Number(this.getAttribute("maxlength")) || 2000];
      this.#pane = new Pane({ ...this.#look(), client, store, room, overlay, maxLength, lineData: () => this.lineData?.() });
      this.#pane.composer.input.value = draft;
      this.#root.replaceChildren(this.#pane.element);
    } catch (error) {
      this.#stop();
      const sentence = this.#look().words.say("cannotJoin", Object(error).message);
      this.#root.replaceChildren(h("div", { id: "pane" }, h("p", { id: "problem", role: "alert" }, sentence)));
    }
  }

  #connect() {
    const attribute = (/** @type {string} */ name) => this.getAttribute(name) || undefined;
    const address = attribute("token-url");
    const client = connect({
      url: attribute("url"),
      token: this.token ?? attribute("token"),
      getToken: this.getToken ? (request) => this.getToken?.(request) ?? null : address ? tokenFrom(address) : undefined,
      transport: /** @type {Api.Transport | undefined} */ (attribute("transport")),
      onlooker: this.hasAttribute("overlay"),
    });
    // While the client keeps trying, the viewer sees only "Connecting…", so the site's developer is told why.
    client.on("error", ({ code, message }) => console.warn(`<hubbub-chat> ${code}: ${message}`));
    return client;
  }

  #look() {
    return {
      words: new Words(this.closest("[lang]")?.getAttribute("lang") || navigator.language),
      avatarHosts: this.getAttribute("avatar-hosts")?.toLowerCase().match(/[^\s,]+/g) ?? [],
      renderCustom: (/** @type {Api.Line} */ line) => this.renderCustom?.(line),
    };
  }

  #stop() {
    this.#pane?.close();
    this.#live?.store?.close();
    if (this.#live?.own) this.#live.client.close();
    this.#live = undefined;
  }
}
