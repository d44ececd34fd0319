// Defines <hubbub-chat>. hubbub-chat.d.ts describes it.

import { HubbubChat } from "./pane/element.js";

export { HubbubChat };

// A server that renders pages imports this too, and has no elements.
if (globalThis.customElements && !customElements.get("hubbub-chat")) customElements.define("hubbub-chat", HubbubChat);
