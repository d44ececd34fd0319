// Pins a line from the chat, and shows a room's pin.

import { attempt, box, button, get, muted, path, quoted, region, request, senderOf, toast } from "../../shared.js";

/** @import { Additions, RoomVisit } from "../../types.js" */

const PIN = "M7 3h6M8 3v5l-3 4h10l-3-4V3M10 12v5.5";
const MAX_SHOWN = 300;
const pinned = new EventTarget();

/** @type {Additions["lineActions"]} */
export const lineActions = [
  {
    order: 45,
    label: "Pin",
    key: "i",
    icon: PIN,
    onNotices: true,
    async act({ room, line }) {
      await request("PUT", path`/v1/rooms/${room}/pin`, { target: line.id });
      toast(["Pinned ", quoted(line.text, "strong")]);
      pinned.dispatchEvent(new Event("change"));
    },
  },
];

/** @type {Additions["roomCards"]} */
export const roomCards = [{ order: 22, title: "Pin", show }];

/** @param {RoomVisit} visit */
function show({ room, signal }) {
  const read = async () => (await get(path`/v1/rooms/${room}/state`)).state.pin ?? null;

  /** @param {unknown} shown */
  async function unpin(shown) {
    if (JSON.stringify(await read()) === JSON.stringify(shown)) await request("DELETE", path`/v1/rooms/${room}/state/pin`);
    else toast("Someone has just changed the pin, so it was left as it is.", { tone: "warn" });
    card.refresh();
  }
  const card = region(signal, 3000, read, (pin) =>
    pin === null
      ? box("padded", muted("Nothing is pinned. Choose a line or a notice, then Pin."))
      : box("setting padded", describe(pin), button("Unpin", () => attempt(() => unpin(pin)), { class: "small" })),
  );
  pinned.addEventListener("change", card.refresh, { signal });
  return card.element;
}

/** A backend may pin any JSON, such as a product's card. @param {any} pin */
function describe(pin) {
  const text = [pin, pin.text, pin.title].find((each) => typeof each === "string") ?? JSON.stringify(pin);
  const sender = typeof pin.user === "string" && box("", senderOf({ user: pin.user, name: String(pin.name ?? "") }));
  return box("said", sender, quoted(text.slice(0, MAX_SHOWN), "text"));
}
