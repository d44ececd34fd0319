// Each node's health, and the versions of the rules that it enforces.

import { get } from "../api.js";
import { h, quoted } from "../dom.js";
import { clock, duration, number } from "../format.js";
import { region } from "../loading.js";
import { badge, box, card, empty, heading, muted, table } from "../parts.js";

/** @import { Cost, LostNode, NodeReport, Rulebook, Visit } from "../types.js" */

const SLOW_LOOP_MS = 250;
/** @type {Record<string, string>} */
const TONES = { ok: "good", draining: "warn", stalled: "warn", degraded: "warn", isolated: "bad" };

/** @param {Visit} visit */
export function showNodes({ setup, signal }) {
  const health = region(
    signal,
    2000,
    () => get("/v1/nodes"),
    ({ nodes, lost = [] }) => box("", box("problem", troubles(nodes, lost)), healthTable(nodes, lost)),
  );
  const costs = region(
    signal,
    2000,
    () => get("/v1/nodes"),
    ({ costliest = [] }) => costTable(costliest),
  );
  const versions = region(
    signal,
    3000,
    () => Promise.all(setup.rulebooks.map((kind) => get(`/v1/${kind}`))),
    (rulebooks) => versionTable(setup.rulebooks, rulebooks),
  );
  return [
    heading("Nodes", "A node that goes silent for ten seconds, without having been stopped, is lost."),
    card("Health", health.element),
    card("Costliest users and addresses", costs.element),
    card("Rules in force", versions.element),
  ];
}

/** Each thing that is wrong, once, with the nodes that report it. @param {NodeReport[]} nodes @param {LostNode[]} lost */
export function troubles(nodes, lost) {
  /** @type {Map<string, string[]>} */
  const reporters = new Map();
  for (const { node, problem, warnings = [] } of nodes) {
    for (const words of problem ? [problem, ...warnings] : warnings) {
      reporters.set(words, [...(reporters.get(words) ?? []), node]);
    }
  }
  const reported = [...reporters].map(([words, ids]) => {
    const who = ids.length > 1 && ids.length === nodes.length ? "All nodes" : `Node ${ids.sort().join(", ")}`;
    return h("p", { class: "callout warn", role: "status" }, `${who}: ${words}`);
  });
  const losses = lost.map(({ node, url, at }) =>
    h("p", { class: "callout bad", role: "status" }, `Node ${node} at ${url} is lost. It was last heard at about ${clock(at)}.`),
  );
  return [...losses, ...reported];
}

/** @param {NodeReport[]} nodes @param {LostNode[]} lost */
function healthTable(nodes, lost) {
  if (!nodes.length) return empty("No node has reported", "The store may just have been reset.");
  const live = [...nodes]
    .sort((one, other) => (one.node < other.node ? -1 : 1))
    .map((node) => [
      h("code", {}, node.node),
      badge(node.status, TONES[node.status]),
      muted(node.url),
      node.sessions,
      node.rooms,
      node.lag_ms < SLOW_LOOP_MS ? `${node.lag_ms} ms` : badge(`${number(node.lag_ms)} ms`, "warn"),
      duration((Date.now() - node.started) / 1000),
      node.version,
    ]);
  const gone = lost.map(({ node, url }) => [h("code", {}, node), badge("lost", "bad"), muted(url), ...Array(5).fill("–")]);
  return table(["Node", "Status", "Address", "#Viewers", "#Rooms", "#Loop lag", "#Up for", "Release"], [...gone, ...live]);
}

/** @param {Cost[]} costs */
function costTable(costs) {
  if (!costs.length) return empty("No one costs the nodes much", "Those who do are listed within a few seconds.");
  return table(
    ["Who", "Kind", "#Of a core", "#Unsent", "#Slowed", "#Refused", "#Closed"],
    costs.map(({ name, kind, share, held_bytes, slowed, refused, closed }) => [
      quoted(name, "strong"),
      muted(kind),
      `${(100 * share).toFixed(1)}%`,
      `${number(Math.round(held_bytes / 1024))} KiB`,
      slowed,
      refused ? badge(number(refused), "warn") : 0,
      closed ? badge(number(closed), "bad") : 0,
    ]),
  );
}

/** @param {string[]} kinds @param {Rulebook[]} rulebooks */
function versionTable(kinds, rulebooks) {
  const ids = [...new Set(rulebooks.flatMap(({ nodes }) => nodes.map(({ node }) => node)))].sort();
  const rows = rulebooks.flatMap(({ nodes }, index) => {
    const names = new Set(nodes.flatMap(({ versions, refused }) => Object.keys({ ...versions, ...refused })));
    return [...names].sort().map((name) => {
      const newest = Math.max(...nodes.map(({ versions }) => versions[name] ?? 0));
      const cells = ids.map((id) =>
        versionCell(
          nodes.find(({ node }) => node === id),
          name,
          newest,
        ),
      );
      return [quoted(name, "strong"), muted(kinds[index]), ...cells];
    });
  });
  return rows.length ? table(["Name", "Kind", ...ids], rows) : empty("No lists, patterns or models have been pushed");
}

/** @param {Rulebook["nodes"][number] | undefined} report @param {string} name @param {number} newest */
function versionCell(report, name, newest) {
  if (!report) return muted("no report");
  const version = report.versions[name];
  if (Object.hasOwn(report.refused, name)) {
    return [badge(version ? `v${version}, refused newer` : "refused", "bad"), h("small", {}, report.refused[name])];
  }
  if (!version) return badge("missing", "warn");
  return version === newest ? badge(`v${version}`, "good") : badge(`v${version}, behind`, "warn");
}
