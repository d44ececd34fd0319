// The console's page of posts that a filter has held.

import {
  attempt,
  box,
  button,
  card,
  confirmed,
  empty,
  get,
  h,
  heading,
  moment,
  paged,
  path,
  query,
  quoted,
  request,
  senderOf,
  table,
  toast,
} from "../../shared.js";

/** @import { Visit } from "../../types.js" */
/** @typedef {{id: string, user: string, name: string, text: string, at: number, reason: string}} Held */

const INTERVAL = 5000;
const PAGE = 25;
const ICON = "M4 3.5h12v13H4zM7 7.5h6M7 10.5h6M7 13.5h3";
const VERDICTS = [
  { verb: "Approve", tone: "good", done: "Approved", consequence: "This goes to the followers of " },
  { verb: "Refuse", tone: "bad", done: "Refused", consequence: "This is deleted for good. It is by " },
];

export const views = [{ path: "plugins/timeline/held", title: "Held posts", icon: ICON, show }];

/** @param {Visit} visit */
function show({ signal }) {
  /** It quotes the post, since the list may have moved under the finger. @param {Held} post @param {typeof VERDICTS[0]} verdict */
  async function decide(post, { verb, done, consequence }) {
    if (!(await confirmed(`${verb} this post?`, [consequence, senderOf(post), ":", h("br"), quoted(post.text)], verb))) return;
    if (await attempt(() => request("POST", path`/v1/timelines/held/${post.id}/${verb.toLowerCase()}`)))
      toast([`${done} the post by `, senderOf(post), "."]);
    listing.refresh();
  }

  /** @param {Held} post */
  const rowOf = (post) => [
    quoted(post.text),
    senderOf(post),
    h("time", {}, moment(post.at)),
    post.reason.replaceAll("_", " "),
    box(
      "row end",
      VERDICTS.map((verdict) => button(verdict.verb, () => decide(post, verdict), { class: `small ${verdict.tone}` })),
    ),
  ];
  const listing = paged(
    signal,
    (after) => get(`/v1/timelines/held${query({ after, limit: PAGE })}`),
    ({ held }) =>
      held.length
        ? table(["Post", "Author", "When", "Held for", "#"], held.map(rowOf))
        : empty("No post is waiting", "Timeline posts that a filter holds appear here."),
    INTERVAL,
  );
  return [heading("Held posts", "Oldest first."), card("Waiting", listing.element)];
}
