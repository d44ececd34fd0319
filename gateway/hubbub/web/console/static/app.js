// Moves between the sign-in page and the console.

import { guardAim } from "./aim.js";
import { get, hasCredential, onRefused, setCredential } from "./api.js";
import { fill } from "./dom.js";
import { clearToasts, closeDialogs } from "./feedback.js";
import { failure } from "./loading.js";
import { withAdditions } from "./plugins.js";
import { openShell } from "./shell.js";
import { explainRefusal, signInPage } from "./signin.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let session = new AbortController();

function signOut(why = "") {
  session.abort();
  setCredential("");
  closeDialogs();
  clearToasts();
  document.title = "Sign in · Hubbub";
  fill(root, signInPage(why, enter));
  root.querySelector("input")?.focus();
}

async function enter() {
  session.abort();
  const { signal } = (session = new AbortController());
  try {
    const [me, setup] = await Promise.all([get("/v1/me"), get("/v1/console")]);
    await openShell(root, me, setup, signal, () => {
      // Only here: a draft should outlast a token that expires.
      for (const forget of withAdditions("onSignOut", [])) forget();
      history.replaceState(null, "", location.pathname);
      signOut();
    });
  } catch (error) {
    if (!signal.aborted) fill(root, failure(error, enter));
  }
}

guardAim();
onRefused((error) => signOut(explainRefusal(error)));
if (hasCredential()) enter();
else signOut();
