// What plugins add to the console. What their modules export and are given is public API: see types.d.ts.

import { addressOf, request } from "./api.js";
import { fill, h } from "./dom.js";
import { failure } from "./loading.js";
import { box, heading } from "./parts.js";

/** @import { Additions, Setup, View } from "./types.js" */

const LAST = 100;
/** @type {Partial<Additions>[]} */
let modules = [];

/** Imports the plugins' modules, and returns the plain pages among them. @param {Setup["pages"]} pages */
export async function loadPlugins(pages) {
  const loaded = await Promise.all(pages.map(load));
  modules = loaded;
  return loaded.flatMap((module, index) => (module.show ? plainView(pages[index].name, module) : []));
}

/** A module that does not load costs only what it adds, and gets a page that says why. @param {Setup["pages"][number]} page */
async function load({ module, styles }) {
  for (const href of styles.map(addressOf)) {
    if (!document.querySelector(`link[href="${href}"]`)) document.head.append(h("link", { rel: "stylesheet", href }));
  }
  return import(addressOf(module)).catch((error) => ({ show: () => Promise.reject(error) }));
}

/**
 * Puts the console's `own` items and those that plugins export under `name` into one order.
 * @template {keyof Additions} Name @param {Name} name @param {Additions[Name]} own @returns {Additions[Name]}
 */
export function withAdditions(name, own) {
  /** @type {any[]} */
  const items = [...own, ...modules.map((module) => module[name] ?? []).flat()];
  return items.sort((one, other) => (one.order ?? LAST) - (other.order ?? LAST));
}

/** @param {string} name @param {{title?: unknown, show: Function}} page @returns {View} */
function plainView(name, page) {
  const title = String(page.title ?? name);
  return {
    path: `plugins/${name.split("/").map(encodeURIComponent).join("/")}`,
    title,
    show({ signal }) {
      const root = box("card padded stack plugin");
      /** @type {(method: string, path: string, body?: unknown) => Promise<unknown>} */
      const asModerator = (method, path, body) => request(method, path, body);
      async function start() {
        fill(root);
        try {
          await page.show(root, { request: asModerator, signal });
        } catch (error) {
          fill(root, failure(error, start));
        }
      }
      queueMicrotask(start); // once the root is in the page
      return [heading(title, `From the plugin ${name.split("/")[0]}.`), root];
    },
  };
}
