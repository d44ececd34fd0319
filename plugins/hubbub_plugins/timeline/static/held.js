// The console's page of posts that a filter has held.

export const title = "Held posts";

const INTERVAL = 5000;

/** @typedef {{id: string, user: string, text: string, at: number, reason: string}} Held */

/**
 * @param {HTMLElement} root
 * @param {{request: (method: string, path: string) => Promise<any>, signal: AbortSignal}} console
 */
export async function show(root, { request, signal }) {
  const note = root.appendChild(document.createElement("p"));
  const table = root.appendChild(document.createElement("table"));
  const headings = table.createTHead().insertRow();
  for (const textContent of ["When", "Author", "Post", "Held for", ""]) {
    headings.append(Object.assign(document.createElement("th"), { textContent }));
  }
  const rows = table.createTBody();
  const complain = (/** @type {Error} */ error) => (note.textContent = error.message);

  async function load() {
    /** @type {{held: Held[], next: string | null}} */
    const { held, next } = await request("GET", "/v1/timelines/held");
    note.textContent = held.length ? `Oldest first${next ? "; more are waiting" : ""}.` : "No post is waiting.";
    table.hidden = !held.length;
    rows.replaceChildren();
    held.forEach(addRow);
  }

  /** @param {Held} post */
  function addRow({ id, user, text, at, reason }) {
    const row = rows.insertRow();
    for (const textContent of [new Date(at).toLocaleString(), user, text, reason.replaceAll("_", " ")]) {
      Object.assign(row.insertCell(), { textContent, dir: "auto" }).style.overflowWrap = "anywhere";
    }
    const actions = row.insertCell();
    actions.style.whiteSpace = "nowrap";
    for (const textContent of ["Approve", "Refuse"]) {
      const path = `/v1/timelines/held/${id}/${textContent.toLowerCase()}`;
      const onclick = () => request("POST", path).then(load).catch(complain);
      actions.append(Object.assign(document.createElement("button"), { textContent, onclick }), " ");
    }
  }

  // Rows must not move under the pointer, nor take the focus away.
  const timer = setInterval(() => table.matches(":hover, :focus-within") || load().catch(complain), INTERVAL);
  signal.addEventListener("abort", () => clearInterval(timer));
  await load();
}
