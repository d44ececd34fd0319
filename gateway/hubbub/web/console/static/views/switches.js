// The switches that degrade the service on every node.

import { get, request } from "../api.js";
import { h } from "../dom.js";
import { attempt, confirmed, toast } from "../feedback.js";
import { region } from "../loading.js";
import { box, button, card, form, heading, input, setting, submit, toggle } from "../parts.js";

/** @import { Switches, Visit } from "../types.js" */

/** Those that are on. @param {Switches} switches */
export const switchesInWords = ({ read_only, viewer_rate, bypass }) =>
  [
    read_only && "chat is read-only",
    viewer_rate && `viewers are sent at most ${viewer_rate} lines a second`,
    bypass.length && `lines skip ${bypass.join(", ")}`,
  ].filter(Boolean);

/** @param {Visit} visit */
export function showSwitches({ setup, signal }) {
  /** A control moves only once the node has agreed. @param {() => Promise<Partial<Switches>>} findChanges */
  async function change(findChanges) {
    if (await attempt(async () => request("PATCH", "/v1/switches", await findChanges())))
      toast("Changed on every node.");
    controls.refresh();
  }

  /** @param {MouseEvent} click @param {boolean} read_only */
  async function setReadOnly(click, read_only) {
    click.preventDefault();
    const consequence = "In every room, only hosts, moderators and VIPs will be able to send.";
    if (!read_only || (await confirmed("Make chat read-only?", consequence, "Make read-only")))
      change(async () => ({ read_only }));
  }

  /** @param {MouseEvent} click @param {string} filter @param {boolean} skip */
  function setBypass(click, filter, skip) {
    click.preventDefault();
    change(async () => {
      // Read again, since the whole set is written and another operator may have changed it.
      /** @type {Switches} */
      const { bypass } = await get("/v1/switches");
      return { bypass: [...bypass.filter((name) => name !== filter), ...(skip ? [filter] : [])] };
    });
  }

  /** @param {Switches} now */
  function render(now) {
    const degraded = switchesInWords(now).join("; ");
    const reset = () => change(async () => ({ read_only: false, viewer_rate: null, bypass: [] }));
    const rate = input({
      type: "number",
      min: 0.1,
      max: 1e6,
      step: "any",
      value: now.viewer_rate,
      placeholder: "Off",
      "aria-label": "Lines a second",
    });
    const setRate = () => change(async () => ({ viewer_rate: Number(rate.value) || null }));
    const readOnly = toggle({
      checked: now.read_only,
      "aria-label": "Read-only",
      onclick: (click) => setReadOnly(click, !now.read_only),
    });
    const bypasses = setup.bypassable.map((filter) => {
      const [label, checked] = [`Skip ${filter}`, now.bypass.includes(filter)];
      return setting(
        label,
        "",
        toggle({ checked, "aria-label": label, onclick: (click) => setBypass(click, filter, !checked) }),
      );
    });
    return box(
      "stack narrow",
      box(
        `callout row ${degraded ? "warn" : "good"}`,
        h("p", {}, degraded ? `Degraded: ${degraded}.` : "Full service: every switch is off."),
        degraded && button("Turn all off", reset, { class: "small" }),
      ),
      card("Shed load", [
        setting("Read-only", "Only hosts, moderators and VIPs may send.", readOnly),
        form(
          "setting",
          setRate,
          h(
            "span",
            {},
            "Lines a second for each viewer",
            h("small", {}, "The rest are sampled out. This can only lower the configured rate."),
          ),
          box("row rate", rate, submit("Set", "")),
        ),
      ]),
      card("Skip a filter", [
        bypasses,
        setup.essential.length > 0 &&
          h("p", { class: "padded muted" }, `These always apply: ${setup.essential.join(", ")}.`),
      ]),
    );
  }

  const controls = region(signal, 3000, () => get("/v1/switches"), render);
  return [heading("Switches", "For an overload or a failing filter. They stay on across restarts."), controls.element];
}
