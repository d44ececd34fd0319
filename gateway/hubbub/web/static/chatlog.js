// The chat pane. What viewers wrote reaches the page only through textContent.

const MAX_ROWS = 200;

/** @type {(tag: string, className: string, text?: string) => HTMLElement} */
const element = (tag, className, textContent = "") =>
  Object.assign(document.createElement(tag), { className, textContent });

/** @param {string} user */
const hueOf = (user) => [...user].reduce((hue, char) => (hue * 31 + char.charCodeAt(0) * 47) % 360, 0);

export class ChatLog {
  #list;
  #scroller;
  #lastRefused = "";

  /**
   * @param {HTMLElement} list
   * @param {HTMLElement} scroller Laid out from the bottom, so it follows new rows while scrollTop is 0.
   * @param {HTMLElement} latestButton Shown while the reader has scrolled back.
   */
  constructor(list, scroller, latestButton) {
    this.#list = list;
    this.#scroller = scroller;
    scroller.addEventListener("scroll", () => (latestButton.hidden = scroller.scrollTop > -1));
    latestButton.addEventListener("click", () => this.showLatest());
  }

  /** @param {{id?: string, user: string, name?: string, text: string}} line @param {boolean} mine */
  addLine(line, mine) {
    return this.#add(this.#rowFor(line, mine), line.id);
  }

  /**
   * Makes the pane hold just these. Rows that stay are not touched, so a reader keeps their place.
   * @param {{id: string, user: string, name?: string, text: string, mine: boolean}[]} lines @param {string} [note]
   */
  showOnly(lines, note) {
    const shown = new Map([...this.#list.children].map((row) => [row.getAttribute("data-id"), row]));
    const rows = lines.slice(-MAX_ROWS).map((line) => {
      const row = shown.get(line.id) ?? this.#rowFor(line, line.mine);
      shown.delete(line.id);
      row.setAttribute("data-id", line.id);
      return row;
    });
    if (note) rows.push(element("p", "marker gap", note));
    for (const row of shown.values()) row.remove();
    rows.forEach((row, index) => this.#list.children[index] === row || this.#list.insertBefore(row, this.#list.children[index]));
    while (this.#list.childElementCount > rows.length) this.#list.lastElementChild?.remove();
  }

  /** @param {{user: string, name?: string, text: string}} line @param {boolean} mine */
  #rowFor({ user, name, text }, mine) {
    const row = element("p", mine ? "line mine" : "line");
    row.dataset.user = user;
    row.style.setProperty("--hue", String(hueOf(user)));
    row.append(element("bdi", "name", name || user), " ", element("bdi", "text", text));
    return row;
  }

  /** @param {{id: string, text: string}} notice */
  addNotice({ id, text }) {
    this.#add(element("p", "notice", text), id).dir = "auto";
  }

  addGap() {
    this.#add(element("p", "marker gap", "Some messages were missed"));
  }

  /** One running count, since a busy room skips lines in every batch. @param {number} count */
  addSkipped(count) {
    const row = this.#list.querySelector("p.skipped") ?? element("p", "marker skipped");
    const total = Number(row.getAttribute("data-count")) + count;
    row.setAttribute("data-count", String(total));
    row.textContent = `Busy room: ${total.toLocaleString()} ${total === 1 ? "message" : "messages"} skipped`;
    this.#add(/** @type {HTMLElement} */ (row));
  }

  /**
   * Turns a row that was waiting into the line as others see it.
   * @param {HTMLElement} row @param {{id: string, text: string}} line
   */
  confirm(row, { id, text }) {
    if (this.#find(id)) return row.remove();
    row.dataset.id = id;
    row.classList.remove("pending");
    row.querySelector(".text")?.replaceChildren(text);
  }

  /** @param {HTMLElement} row @param {"held" | "rejected"} verdict @param {string} explanation */
  explain(row, verdict, explanation) {
    row.classList.replace("pending", verdict);
    row.append(element("small", "verdict", explanation));
    // A busy room may have pushed the row out while it waited.
    this.#add(row);
  }

  /** @param {HTMLElement} row @param {string} id */
  hold(row, id) {
    if (this.#find(id)) return row.remove();
    row.dataset.heldId = id;
    this.explain(row, "held", "Waiting for a moderator");
    // Over HTTP, a decision can overtake the receipt.
    if (this.#lastRefused === id) this.decide(id, "rejected");
  }

  /** Shows what became of the viewer's own held line. @param {string} id @param {"accepted" | "rejected"} status */
  decide(id, status) {
    const waiting = this.#list.querySelector(`[data-held-id="${CSS.escape(id)}"]`);
    if (status === "accepted") {
      waiting?.remove();
      this.#find(id)?.append(element("small", "verdict approved", "Approved by a moderator"));
    } else {
      this.#lastRefused = id;
      waiting?.classList.replace("held", "rejected");
      waiting?.querySelector(".verdict")?.replaceChildren("Not sent: a moderator refused it.");
    }
  }

  showLatest() {
    this.#scroller.scrollTop = 0;
  }

  /** @param {string} id */
  #find(id) {
    return this.#list.querySelector(`[data-id="${CSS.escape(id)}"]`);
  }

  /** @param {HTMLElement} row @param {string} [id] */
  #add(row, id) {
    if (id) {
      this.#find(id)?.remove();
      row.dataset.id = id;
    }
    this.#list.append(row);
    while (this.#list.childElementCount > MAX_ROWS) this.#list.firstElementChild?.remove();
    return row;
  }
}
