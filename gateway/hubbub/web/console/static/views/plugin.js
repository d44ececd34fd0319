// A page that a plugin adds. What its module exports and is given is public API: see docs/console.md.

import { addressOf, request } from "../api.js";
import { fill } from "../dom.js";
import { failure } from "../loading.js";
import { box, heading } from "../parts.js";

/** @import { Setup, View } from "../types.js" */

/** A module that does not load costs only its own page. @param {Setup["pages"][number]} page @returns {Promise<View>} */
export async function pluginView({ name, module }) {
  const page = await import(addressOf(module)).catch((error) => ({ show: () => Promise.reject(error) }));
  const title = String(page.title ?? name);
  return {
    path: `plugins/${name.split("/").map(encodeURIComponent).join("/")}`,
    title,
    icon: "plugin",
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
