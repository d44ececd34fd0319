// The console's page of streams: their health, stage by stage, and the frames that moderation has flagged.

/** @typedef {(method: string, path: string, body?: unknown) => Promise<any>} Request */

export const title = "Video";

const EVERY_MS = 2000;
const ORDER = ["stopped", "stalled", "black", "frozen", "live", "ended"];
const COLOURS = { good: "light-dark(#0a7547, #45dd98)", warn: "light-dark(#8a5600, #ffc55c)", bad: "light-dark(#bb2143, #ff8099)" };
const ROW = "display: flex; flex-wrap: wrap; align-items: center; gap: 6px 14px";

/** @param {string} tag @param {string} style @param {(Node | string | false)[]} children */
function element(tag, style, ...children) {
  const made = document.createElement(tag);
  made.style.cssText = style;
  made.append(...children.filter((child) => child !== false));
  return made;
}

const clock = (/** @type {number} */ at) => new Date(at).toLocaleTimeString();

/** @param {HTMLElement} root @param {{request: Request, signal: AbortSignal}} console */
export async function show(root, { request, signal }) {
  const problem = Object.assign(element("p", `color: ${COLOURS.bad}`), { role: "alert", hidden: true });
  const list = element("div", "display: grid; gap: 18px; width: 100%");
  root.append(problem, list);
  /** A card is made again only when it changes, so that its buttons keep the focus. @type {Map<string, HTMLElement>} */
  let cards = new Map();
  const pathOf = (/** @type {string} */ room, /** @type {string} */ rest) => `/v1/video/${encodeURIComponent(room)}/${rest}`;
  const complain = (/** @type {Error | void} */ error) => {
    problem.textContent = error?.message ?? "";
    problem.hidden = !error;
  };

  /** @param {string} label @param {string} method @param {string} path @param {string} [question] */
  function button(label, method, path, question) {
    const made = element("button", "", label);
    made.onclick = () => (!question || confirm(question)) && request(method, path).then(refresh).then(complain, complain);
    return made;
  }

  /** @param {any} stream */
  async function card({ room, state, since, show, stages, flagged_at }) {
    const onAir = !["ended", "stopped"].includes(state);
    const tone = state === "live" ? COLOURS.good : state === "stopped" ? COLOURS.bad : onAir ? COLOURS.warn : "inherit";
    const about = [`since ${clock(since)}`, show?.title !== room && show?.title, show?.renditions.map((/** @type {any} */ each) => each.name).join(" ")];
    const flags = flagged_at ? (await request("GET", pathOf(room, "flags"))).flags : [];
    const made = element(
      "section",
      "display: grid; gap: 8px",
      element(
        "div",
        ROW,
        element("h2", "font-size: 16px", element("bdi", "", room)),
        element("strong", `color: ${tone}`, state),
        element("small", "margin-right: auto", about.filter(Boolean).join(" · ")),
        flags.length > 0 && button("Dismiss warnings", "DELETE", pathOf(room, "flags")),
        onAir && Boolean(show) && button("End show", "POST", pathOf(room, "end"), `End the show in ${room}?`),
        onAir && button("Stop", "PUT", pathOf(room, "stop"), `Stop the video and close the chat in ${room}?`),
        state === "stopped" && button("Allow again", "DELETE", pathOf(room, "stop")),
      ),
      element("div", ROW, ...stages.map(stage)),
      element("small", ""),
      flags.length > 0 && element("div", ROW, ...flags.map(thumbnail)),
    );
    made.ariaLabel = room;
    return made;
  }

  async function refresh() {
    /** @type {any[]} */
    const streams = (await request("GET", "/v1/video")).streams;
    const rank = (/** @type {any} */ { flagged_at, state }) => ORDER.indexOf(state) - (flagged_at ? ORDER.length : 0);
    streams.sort((one, other) => rank(one) - rank(other) || one.room.localeCompare(other.room));
    const entries = await Promise.all(
      streams.map(async ({ counts, ...stream }) => {
        const key = JSON.stringify(stream);
        const made = cards.get(key) ?? (await card(stream));
        const counted = Object.entries(counts).filter(([, count]) => count);
        made.children[2].textContent = counted.map(([name, count]) => `${name.replace("_", " ")}: ${count}`).join(" · ");
        return /** @type {const} */ ([key, made]);
      }),
    );
    cards = new Map(entries);
    for (const child of [...list.children]) if (!entries.some(([, made]) => made === child)) child.remove();
    entries.forEach(([, made], index) => list.children[index] === made || list.insertBefore(made, list.children[index]));
    if (!streams.length) list.append(element("p", "", "No room has had video lately. Start one with hubbub video ingest."));
  }

  await refresh();
  const timer = setInterval(() => document.hidden || refresh().catch(complain), EVERY_MS);
  if (signal.aborted) clearInterval(timer);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** @param {{name: string, fault: string | null}} stage */
function stage({ name, fault }) {
  return element("span", `color: ${fault ? COLOURS.bad : COLOURS.good}`, fault ? `✕ ${name}: ${fault}` : `✓ ${name}`);
}

/** @param {{at: number, score: number, action: string, thumbnail: string}} flag */
function thumbnail({ at, score, action, thumbnail }) {
  const colour = action === "stop" ? COLOURS.bad : COLOURS.warn;
  const picture = element("canvas", `display: block; height: 108px; border: 2px solid ${colour}; border-radius: 8px`);
  const canvas = Object.assign(/** @type {HTMLCanvasElement} */ (picture), { role: "img", ariaLabel: `A frame that scored ${score}` });
  // Drawn, because the console's policy lets no <img> have a data: address.
  createImageBitmap(new Blob([Uint8Array.from(atob(thumbnail), (byte) => byte.charCodeAt(0))])).then((frame) => {
    Object.assign(canvas, { width: frame.width, height: frame.height }).getContext("2d")?.drawImage(frame, 0, 0);
  });
  return element("figure", "", picture, element("small", "", `${action} · ${score} · ${clock(at)}`));
}
