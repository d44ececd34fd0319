// A room's modes, which follow other moderators' changes too.

import {
  attempt,
  box,
  duration,
  failure,
  fill,
  get,
  h,
  path,
  repeat,
  request,
  select,
  setting,
  toggle,
} from "../../shared.js";

/** @import { Additions, RoomVisit } from "../../types.js" */

/** @type {Additions["roomCards"]} */
export const roomCards = [{ order: 20, title: "Modes", show: modeControls }];

/** @type {(zero: string, lengths: number[]) => HTMLSelectElement} */
const lengthChoice = (zero, lengths) =>
  select(
    [0, ...lengths].map((seconds) => [seconds, seconds ? duration(seconds) : zero]),
    { class: "small" },
  );

/** @param {RoomVisit} visit */
function modeControls({ room, signal, refreshChat }) {
  const address = path`/v1/rooms/${room}/modes`;
  /** @type {[string, string, HTMLInputElement | HTMLSelectElement][]} */
  const controls = [
    ["slow", "Slow mode", lengthChoice("Off", [3, 5, 10, 30, 60, 300])],
    ["signed_in_only", "Signed-in viewers only", toggle()],
    ["roles_only", "Subscribers only", toggle()],
    ["privileged_only", "Hosts, moderators and VIPs only", toggle()],
    ["no_newcomers", "No newcomers", toggle()],
    ["newcomer_seconds", "Users count as new for", lengthChoice("One line", [600, 3600, 86_400, 604_800])],
    ["closed", "Closed", toggle()],
  ];
  const roles = h("small");
  const problem = box("problem");
  const fields = h(
    "fieldset",
    { disabled: true },
    controls.map(([mode, label, control]) => setting([label, mode === "roles_only" && roles], "", control)),
  );
  let [begun, ended] = [0, 0];

  async function load() {
    const settledAt = ended;
    const modes = await get(address);
    // An answer from before a change would flip its control back.
    if (begun !== settledAt) return;
    for (const [mode, , control] of controls) show(control, modes[mode]);
    const others = modes.roles_only.some((/** @type {string} */ role) => role !== "subscriber");
    roles.textContent = others ? `The roles that may chat: ${modes.roles_only.join(", ")}` : "";
    fields.disabled = false;
    fill(problem);
  }
  const refresh = repeat(signal, 3000, load, (error) => fill(problem, failure(error, refresh)));

  for (const [mode, , control] of controls) {
    control.addEventListener("change", async () => {
      const value = control instanceof HTMLSelectElement ? Number(control.value) : control.checked;
      const wanted = mode === "roles_only" ? (value ? ["subscriber"] : []) : value;
      begun++;
      await attempt(() => request("PATCH", address, { [mode]: wanted }));
      ended++;
      refreshChat();
      refresh();
    });
  }
  return [problem, fields];
}

/** @param {HTMLInputElement | HTMLSelectElement} control @param {number | boolean | string[]} value */
function show(control, value) {
  if (control instanceof HTMLInputElement) control.checked = Boolean(Array.isArray(value) ? value.length : value);
  else if (control.value !== String(value)) {
    const listed = [...control.options].some((option) => option.value === String(value));
    if (!listed) {
      control.querySelector(".unlisted")?.remove();
      control.append(h("option", { class: "unlisted", value: String(value) }, `${value} s`));
    }
    control.value = String(value);
  }
}
