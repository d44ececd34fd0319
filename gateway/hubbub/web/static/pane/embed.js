// The pages /embed and /overlay, which are the pane and nothing else.

import { HubbubChat } from "../hubbub-chat.js";

const query = new URLSearchParams(location.search);
const chat = new HubbubChat();
const signIn = () => (chat.token = new URLSearchParams(location.hash.slice(1)).get("token") ?? undefined);

document.documentElement.lang = query.get("lang") || navigator.language;
document.title = query.get("room") || "lobby";
chat.setAttribute("room", document.title);
for (const [name, value] of query) if (["transport", "theme", "maxlength"].includes(name)) chat.setAttribute(name, value);
chat.toggleAttribute("overlay", location.pathname.endsWith("/overlay"));
addEventListener("hashchange", signIn);
signIn();
document.querySelector("main")?.append(chat);
