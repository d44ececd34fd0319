// Turns the nodes' running totals into rates. It runs from sign-in, so that the charts have a past.

import { get } from "./api.js";
import { sum } from "./format.js";
import { repeat } from "./loading.js";

/** @import { LostNode, NodeReport, Sample, Totals } from "./types.js" */
/** @typedef {{at: number, nodes: NodeReport[]}} Reading */

const INTERVAL = 2000;
const MAX_SAMPLES = 300;
// Nodes report once a second, so a rate between neighbouring readings would jump about.
const READINGS_IN_A_RATE = 4;
export const LONGEST_SILENCE = 15_000;

/** @type {{samples: Sample[], nodes: NodeReport[], lost: LostNode[], error: unknown, refresh: () => void}} */
export const traffic = { samples: [], nodes: [], lost: [], error: null, refresh() {} };
export const trafficChanges = new EventTarget();

/** Node by node, so that one that joins, leaves or restarts makes no spike. @type {(from: Reading, to: Reading) => Totals} */
export function ratesBetween(from, to) {
  const earlier = new Map(from.nodes.map((node) => [`${node.node} ${node.started}`, node]));
  /** @param {keyof Totals} total */
  const rate = (total) =>
    sum(to.nodes, (node) => node[total] - (earlier.get(`${node.node} ${node.started}`) ?? node)[total]) /
    ((to.at - from.at) / 1000);
  return { lines: rate("lines"), deliveries: rate("deliveries"), drops: rate("drops") };
}

/** @param {AbortSignal} signal */
export function watchTraffic(signal) {
  /** @type {Reading[]} */
  let readings = [];
  /** @param {Partial<typeof traffic>} changes */
  function announce(changes) {
    Object.assign(traffic, changes);
    trafficChanges.dispatchEvent(new Event("change"));
  }
  async function sample() {
    /** @type {{nodes: NodeReport[], lost?: LostNode[]}} */
    const { nodes, lost = [] } = await get("/v1/nodes");
    const now = { at: Date.now(), nodes };
    readings = [...readings.filter(({ at }) => at < now.at && now.at - at < LONGEST_SILENCE), now].slice(
      -READINGS_IN_A_RATE,
    );
    const rates = readings.length > 1 && ratesBetween(readings[0], now);
    const latest = { at: now.at, viewers: sum(nodes, (node) => node.sessions), ...rates };
    announce({ samples: [...traffic.samples, latest].slice(-MAX_SAMPLES), nodes, lost, error: null });
  }
  announce({ samples: [], nodes: [], lost: [], error: null });
  traffic.refresh = repeat(signal, INTERVAL, sample, (error) => announce({ error }));
}
