// Keeps a viewer's token out of the addresses of a room's video, with a grant that is renewed in time.

const RETRY_MS = 2000;
const PATIENCE_MS = 5000;

export class Access {
  #grant = "";
  #renewAt = 0;
  /** @type {Promise<void> | null} */
  #renewing = null;
  #folder;
  #getToken;

  /** @param {URL} folder The room's, under /v1/video. @param {() => string | undefined} getToken */
  constructor(folder, getToken) {
    this.#folder = folder;
    this.#getToken = getToken;
  }

  /** The address with a grant that is good now. @param {string} path It may have an older one. */
  async address(path) {
    if (Date.now() >= this.#renewAt) await (this.#renewing ??= this.#renew().finally(() => (this.#renewing = null)));
    return this.#with(path, "grant", this.#grant);
  }

  /** For a browser's own player, which cannot renew. The node hands on a grant in its place. @param {string} path */
  withToken(path) {
    return this.#with(path, "token", this.#getToken());
  }

  /** @param {string} path @param {string} name @param {string} [value] */
  #with(path, name, value) {
    const url = new URL(path, this.#folder);
    if (value) url.searchParams.set(name, value);
    return url.href;
  }

  /** If it fails, the grant in hand serves for as long as it lasts. */
  async #renew() {
    const token = this.#getToken();
    if (!token) return;
    const options = { method: "POST", headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(PATIENCE_MS) };
    const answer = await fetch(new URL("grant", this.#folder), options).then((response) => response.json()).catch(() => ({}));
    if (answer.expires_in) this.#grant = answer.grant ?? "";
    this.#renewAt = Date.now() + (answer.expires_in ? (answer.expires_in * 1000) / 3 : RETRY_MS);
  }
}
