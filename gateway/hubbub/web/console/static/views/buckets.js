// How a room's viewers are spread over its buckets.

import { h } from "../dom.js";
import { number, plural } from "../format.js";
import { box, empty, muted } from "../parts.js";

/** @import { Bucket } from "../types.js" */

const MAX_BARS = 24;
const MAX_LISTED = 100;

/** @param {Bucket} bucket @param {Bucket[]} buckets */
function bar({ id, viewers }, buckets) {
  const made = h("i", { title: `Bucket ${id}: ${plural(viewers, "viewer")}` });
  made.style.setProperty("--share", String(viewers / Math.max(1, ...buckets.map((each) => each.viewers))));
  return made;
}

/** @param {Bucket[]} buckets */
export const bucketBars = (buckets) =>
  h(
    "span",
    { class: "bars", "aria-hidden": "true" },
    buckets.slice(0, MAX_BARS).map((bucket) => bar(bucket, buckets)),
  );

/** @param {Bucket[]} buckets */
export function bucketList(buckets) {
  if (!buckets.length) return empty("No one is watching");
  const listed = [...buckets].sort((one, other) => one.id - other.id).slice(0, MAX_LISTED);
  const rows = listed.map((bucket) =>
    h("li", {}, muted(`Bucket ${bucket.id}`), bar(bucket, buckets), number(bucket.viewers)),
  );
  const more = buckets.length > MAX_LISTED && muted(`and ${number(buckets.length - MAX_LISTED)} more`);
  return box("padded", h("ul", { class: "buckets" }, rows), more);
}
