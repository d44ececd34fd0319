// The busy rooms, and the way into any other.

import { get } from "../api.js";
import { region } from "../loading.js";
import { badge, box, card, empty, form, heading, input, muted, roomLink, submit, table } from "../parts.js";
import { number, plural } from "../format.js";
import { bucketBars } from "./buckets.js";
import { showRoom } from "./room.js";

/** @import { Room, Visit } from "../types.js" */

/** @param {Visit} visit */
export function showRooms(visit) {
  if (visit.subject) return showRoom(visit);
  const name = input({
    required: true,
    maxlength: 129,
    placeholder: "Any room, by name",
    "aria-label": "Room name",
    "data-main-box": true,
  });
  const open = () => (location.hash = `#/rooms/${encodeURIComponent(name.value.trim())}`);
  const listing = region(
    visit.signal,
    3000,
    () => get("/v1/rooms"),
    ({ rooms }) => roomTable(rooms),
  );
  return [
    heading("Rooms", "The hundred largest, and those with held lines.", form("row", open, name, submit("Open"))),
    card("Busy now", listing.element),
  ];
}

/** @param {Room[]} rooms */
export function roomTable(rooms) {
  if (!rooms.length) return empty("No one is watching", "A room is listed once it has a viewer or a held line.");
  return table(
    ["Room", "#Viewers", "#Held", "Buckets"],
    rooms.map(({ room, viewers, held, buckets }) => [
      roomLink(room),
      viewers,
      held ? badge(number(held), "warn") : muted("0"),
      box("row", bucketBars(buckets), muted(plural(buckets.length, "bucket"))),
    ]),
  );
}
