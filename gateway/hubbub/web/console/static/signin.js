// The sign-in page.

import { addressOf, request, setCredential } from "./api.js";
import { h } from "./dom.js";
import { problemOf } from "./format.js";
import { field, form, input, submit } from "./parts.js";

const NOT_ACCEPTED = "That is neither the API key nor a valid token.";
const EXPLANATIONS = new Map([
  ["bad_token", NOT_ACCEPTED],
  ["forbidden", "That token is not a host's or a moderator's."],
  ["token_expired", "Your token has expired. Sign in with a new one to carry on."],
  ["token_revoked", "Your token has been revoked."],
]);

/** @param {unknown} error */
export const explainRefusal = (error) => EXPLANATIONS.get(Object(error).code) ?? problemOf(error);

export const logo = (size = 26) =>
  h("img", { src: addressOf("/console/icon.svg"), alt: "", width: size, height: size });

/** @param {string} why Why the last sign-in ended. @param {() => Promise<void>} enter */
export function signInPage(why, enter) {
  const secret = input({ type: "password", required: true, dir: "ltr" });
  const problem = h("p", { class: "failure", role: "alert" }, why);

  async function signIn() {
    const given = secret.value.trim().replace(/^Bearer /, "");
    try {
      if (!/^[ -~]+$/.test(given)) throw new Error(NOT_ACCEPTED); // a header could not carry it
      await request("GET", "/v1/me", undefined, given);
    } catch (error) {
      problem.textContent = explainRefusal(error);
      return secret.select();
    }
    setCredential(given);
    await enter();
  }

  const hint = [
    "Make a token with ",
    h("code", {}, "hubbub token"),
    ". What you enter stays in this tab until you close it or sign out.",
  ];
  const parts = [
    logo(44),
    h("h1", {}, "Hubbub console"),
    problem,
    field("API key or token", secret),
    submit("Sign in"),
  ];
  return h("main", { class: "signin" }, form("card stack", signIn, parts, h("p", { class: "muted" }, hint)));
}
