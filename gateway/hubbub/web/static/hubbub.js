// Hubbub's client, for browsers and Node.js. hubbub.d.ts describes the API.

import { Client } from "./client/client.js";
import { RoomStore } from "./client/room-store.js";

export { HubbubError } from "./client/errors.js";

/** @import * as Api from "./hubbub.js" */

// Not `new URL(".", import.meta.url)`, which a bundler takes for an asset, and copies.
const HOME = import.meta.url?.replace(/[^/]*([?#].*)?$/, "");

/** @type {typeof Api.connect} */
export const connect = (options = {}) => new Client({ ...options, url: options.url ?? HOME });

/** @type {typeof Api.openRoom} */
export const openRoom = (client, room, options) => new RoomStore(client, room, options);
