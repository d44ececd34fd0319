// A constructed sheet needs no build step, no request, and no exception in a Content-Security-Policy.

/** @type {(colors: Record<string, string>) => string} */
const palette = (colors) => Object.entries(colors).map(([name, color]) => `--_${name}: var(--hubbub-${name}, ${color});`).join("");

const LIGHT = `color-scheme: light; --_name: 27%; ${palette({
  background: "#fff", well: "#f3f1f9", border: "#dfdbec", text: "#1e1a30", muted: "#655f7d",
  accent: "#5f3df0", "on-accent": "#fff", good: "#0b7044", warn: "#855300", bad: "#b81f41",
})}`;
const DARK = `color-scheme: dark; --_name: 77%; ${palette({
  background: "#191626", well: "#0e0c17", border: "#332e4b", text: "#ece9f8", muted: "#a9a3c2",
  accent: "#ae9aff", "on-accent": "#160f33", good: "#45dd98", warn: "#ffc55c", bad: "#ff8fa5",
})}`;
const HEART = 'content: "\\2665\\fe0e";';

const CSS = `
:host { display: block; height: 480px; min-width: 0; }
:host([hidden]), [hidden] { display: none !important; }
#pane { ${LIGHT} }
@media (prefers-color-scheme: dark) { :host(:not([theme="light"])) #pane { ${DARK} } }
:host([theme="dark"]) #pane, :host([overlay]) #pane { ${DARK} }

* { box-sizing: border-box; margin: 0; }
:focus-visible { outline: 2px solid var(--_accent); outline-offset: -2px; }
button, input { font: inherit; }
button { padding: 0; border: 0; background: none; color: inherit; cursor: pointer; }
:disabled { opacity: .55; cursor: default; }
.link { flex: none; min-height: 24px; padding-inline: 4px; border-radius: 6px; color: var(--_accent); font-size: .87em; font-weight: 600; }
.link:hover { text-decoration: underline; }

#pane {
  --_tint: color-mix(in srgb, var(--_accent) 9%, transparent);
  container-type: size; display: flex; flex-direction: column; height: 100%; overflow: hidden;
  border: var(--hubbub-frame, 1px solid var(--_border)); border-radius: var(--hubbub-radius, 16px);
  background: var(--_background); color: var(--_text); text-align: start;
  font: var(--hubbub-font-size, 15px)/1.45 var(--hubbub-font, system-ui, sans-serif);
}

#heading { display: flex; align-items: baseline; gap: 10px; padding: 11px 14px; border-bottom: 1px solid var(--_border); white-space: nowrap; }
#room, #viewer { overflow: hidden; text-overflow: ellipsis; }
#room::before { content: "# "; color: var(--_muted); }
#audience, #viewer { color: var(--_muted); font-size: .87em; }
#viewer { flex: 1; text-align: end; }

#cards { flex: none; max-height: 45%; overflow-y: auto; scrollbar-width: thin; }
details { padding: 0 14px; border-bottom: 1px solid var(--_border); background: var(--_tint); font-size: .93em; }
summary { display: flex; align-items: baseline; gap: 8px; padding-block: 8px; cursor: pointer; list-style: none; }
summary::-webkit-details-marker { display: none; }
summary::after { content: ""; flex: none; padding: 3px; border: solid var(--_muted); border-width: 0 2px 2px 0; transform: translateY(-3px) rotate(45deg); }
[open] > summary::after { transform: rotate(225deg); }
summary > span { flex: 1; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
[open] > summary > span { white-space: normal; overflow-wrap: anywhere; }
summary bdi, #poll summary, .subject bdi { font-weight: 650; }
.label, .notice::before { flex: none; color: var(--_accent); font-size: .78em; font-weight: 700; letter-spacing: .06em; text-transform: uppercase; }
.options { display: grid; gap: 5px; }
.options button {
  display: flex; justify-content: space-between; gap: 10px; min-width: 0; padding: 5px 10px; border: 1px solid var(--_border); border-radius: 9px;
  background: linear-gradient(color-mix(in srgb, var(--_accent) 24%, transparent) 0 0) 0 0 / var(--share) 100% no-repeat var(--_background);
  text-align: start; overflow-wrap: anywhere; transition: background-size .4s;
}
.options button > span { flex: none; font-variant-numeric: tabular-nums; }
.options [aria-disabled="false"]:hover, .options [aria-pressed="true"] { border-color: var(--_accent); }
.options [aria-disabled="true"] { cursor: default; }
.options [aria-pressed="true"] { font-weight: 650; }
.options [aria-pressed="true"] bdi::after { content: " ✓"; }
.tally { padding-block: 5px 8px; color: var(--_muted); font-size: .87em; }

#middle, .log { position: relative; display: flex; flex: 1; flex-direction: column; min-height: 0; }
#scroller { display: flex; flex: 1; flex-direction: column-reverse; min-height: 0; overflow: hidden auto; overscroll-behavior: contain; scrollbar-width: thin; }
#page { display: flex; flex: 1 0 auto; flex-direction: column; padding: 6px; }
#lines { flex: 1 0 auto; }
#lines:empty { display: grid; place-items: center; }
#lines:empty::before { content: attr(data-empty); color: var(--_muted); }
/* Clipping keeps stacked accents inside their own row. */
#lines > * { margin-block: 1px; padding: 4px 8px; overflow: hidden; border-radius: 9px; overflow-wrap: anywhere; }
#earlier { align-self: center; }
#latest, #toast:not(:empty) { position: absolute; left: 50%; width: max-content; max-width: 92%; padding: 5px 14px; border-radius: 16px; font-size: .87em; font-weight: 600; translate: -50%; }
#latest { bottom: 8px; background: var(--_accent); color: var(--_on-accent); }
#toast:not(:empty) { top: 8px; background: var(--_text); color: var(--_background); pointer-events: none; }

.line { position: relative; display: flex; gap: 8px; }
.line:has(.body > :not(.quote):dir(rtl)) { direction: rtl; }
.body { flex: 1; min-width: 0; padding-top: 1px; }
.avatar { position: relative; flex: none; width: 1.6em; height: 1.6em; overflow: hidden; border-radius: 50%; background: hsl(var(--hue) 50% 36%); }
.avatar::before { content: attr(data-initial); display: grid; place-items: center; height: 100%; color: #fff; font-size: .75em; font-weight: 700; text-transform: uppercase; }
.avatar img { position: absolute; inset: 0; width: 100%; height: 100%; object-fit: cover; }
.name { margin-inline-end: 2px; color: hsl(var(--hue) 70% var(--_name)); font-weight: 650; }
.text, .pin-text { unicode-bidi: isolate; }
.badge { display: inline-block; max-width: 9em; padding: 0 5px; overflow: hidden; border-radius: 5px; box-shadow: inset 0 0 0 1px var(--_border); color: var(--_muted); font-size: .74em; font-weight: 700; line-height: 1.6; text-overflow: ellipsis; vertical-align: -.35em; white-space: nowrap; }
.badge[data-role] { background: var(--_role, var(--_accent)); box-shadow: none; color: var(--_on-accent); }
[data-role="host"] { --_role: var(--_bad); }
[data-role="moderator"] { --_role: var(--_good); }
[data-role="vip"] { --_role: var(--_warn); }
.quote { overflow: hidden; color: var(--_muted); font-size: .84em; text-overflow: ellipsis; white-space: nowrap; }
.quote::before { content: "↳ "; }
.mine { background: var(--_tint); }
.mention, .held { --_tone: var(--_warn); }
.rejected, .refused, .failed { --_tone: var(--_bad); }
.approved { --_tone: var(--_good); }
.mention, .held, .rejected, .refused, .failed { background: color-mix(in srgb, var(--_tone) 9%, transparent); }
.mention { box-shadow: inset 3px 0 var(--_tone); }
:is(.sending, .rejected, .refused, .failed) .text { color: var(--_muted); }
.outcome { display: flex; flex-wrap: wrap; align-items: center; gap: 0 6px; }
.verdict { color: var(--_tone, var(--_muted)); font-size: .84em; font-weight: 600; }
#pane:not([data-state="open"]) .failed .retry { display: none; }
.sending .outcome { animation: hubbub-wait .8s; }
@keyframes hubbub-wait { from, to { height: 0; overflow: hidden; } }
.more { position: absolute; top: 3px; inset-inline-end: 4px; width: 28px; height: 24px; border-radius: 7px; background: var(--_background); box-shadow: 0 0 0 1px var(--_border); line-height: 1; opacity: 0; }
.more:focus-visible { opacity: 1; }
@media (hover: hover) { .line:hover .more { opacity: 1; } .line[class="line"]:has(.more):hover { background: var(--_well); } }
#lines .notice, #lines .custom { margin-block: 5px; padding: 7px 12px; font-weight: 600; }
.notice { border: 1px solid var(--_accent); }
.notice::before { content: attr(data-label); display: block; }
.custom { background: linear-gradient(100deg, color-mix(in srgb, var(--_warn) 20%, transparent), var(--_tint)); }
.marker { display: flex; align-items: center; gap: 10px; color: var(--_muted); font-size: .84em; }
.marker::before, .marker::after { content: ""; flex: 1; border-top: 1px dashed; opacity: .5; }
.gap { color: var(--_warn); }

#hearts { position: absolute; right: 44px; bottom: 30px; pointer-events: none; }
#hearts i { position: absolute; font: 24px/1 sans-serif; opacity: 0; }
#hearts i::before { ${HEART} }

#sheet { position: absolute; inset: auto 0 0; max-height: 100%; padding: 10px 12px; overflow-y: auto; border-top: 1px solid var(--_border); background: var(--_background); box-shadow: 0 -8px 20px #0002; }
.subject, #reply { display: flex; align-items: start; justify-content: space-between; gap: 8px; }
.subject p { flex: 1; max-height: 2.9em; overflow: hidden; overflow-wrap: anywhere; }
/* The second half of a double tap was aimed at what was here before. */
.deeds { display: flex; flex-wrap: wrap; gap: 6px; margin-top: 8px; animation: hubbub-settle .4s; }
@keyframes hubbub-settle { from, to { pointer-events: none; } }
.deeds button { flex: auto; min-height: 36px; padding-inline: 12px; border: 1px solid var(--_border); border-radius: 9px; background: var(--_well); font-size: .9em; font-weight: 600; }
.deeds button:hover { border-color: currentColor; }
.danger { color: var(--_bad); }

#problem:not(:empty) { padding: 10px 14px; background: color-mix(in srgb, var(--_bad) 10%, var(--_background)); color: var(--_bad); overflow-wrap: anywhere; }
#composer { padding: 10px; border-top: 1px solid var(--_border); }
#composer > p:not(:empty) { padding: 0 4px 8px; color: var(--_muted); font-size: .87em; overflow-wrap: anywhere; }
#composer > p:is(.bad, #excess) { color: var(--_bad); font-weight: 600; }
#composer > p.warn:not(:empty) { color: var(--_warn); }
#reply { align-items: center; }
#reply .link { font-size: 1em; }
.box { display: flex; gap: 6px; }
/* Under 16px, iOS zooms in on focus. */
#text { flex: 1; width: 0; padding: 8px 12px; border: 1px solid var(--_border); border-radius: 10px; background: var(--_well); color: inherit; font-size: max(16px, 1em); }
#text::placeholder { color: var(--_muted); opacity: 1; }
#text:placeholder-shown { text-overflow: ellipsis; }
#text[aria-invalid="true"] { outline-color: var(--_bad); }
#send { padding: 0 14px; border-radius: 10px; outline-offset: 1px; background: var(--_accent); color: var(--_on-accent); font-weight: 650; }
#heart { display: grid; place-content: center; min-width: 42px; padding-inline: 4px; border: 1px solid var(--_border); border-radius: 10px; line-height: 1; touch-action: manipulation; }
#heart::before { ${HEART} color: #f0386b; font: 21px/1 sans-serif; }
#heart:active::before { scale: 1.25; }
#heart-count { color: var(--_muted); font-size: 11px; font-weight: 600; }

/* A phone on its side, or with its keyboard up. */
@container (max-height: 400px) {
  #heading:not(:has(.link:not([hidden]))) { display: none; }
  summary { padding-block: 3px; }
  #lines > .line { margin-block: 0; padding-block: 2px; }
  #composer { padding: 5px; }
  #composer > p:not(:empty) { padding-bottom: 4px; }
  #text { padding-block: 6px; }
}
@media (prefers-reduced-motion) { * { transition: none !important; } }
@media (forced-colors: active) { button, .badge, .mention { border: 1px solid; } }

/* Each line has its own dark plate, so it reads over any picture. */
:host([overlay]) #pane { border: 0; border-radius: 0; background: none; font-size: var(--hubbub-font-size, 20px); }
:host([overlay]) #scroller { overflow: hidden; mask-image: linear-gradient(transparent, #000 2em); }
:host([overlay]) #lines { display: flex; flex-direction: column; align-items: start; justify-content: end; gap: 3px; }
:host([overlay]) #lines::before, :host([overlay]) summary::after { display: none; }
:host([overlay]) :is(#lines > *, details) { max-width: 100%; border: 0; border-radius: 12px; background: var(--hubbub-background, #14111fe0); box-shadow: none; }
:host([overlay]) #cards { max-height: none; }
:host([overlay]) details { margin: 6px; }
:host([overlay]) summary > span { white-space: normal; }
`;

/** @type {CSSStyleSheet | undefined} */
let sheet;

export function styleSheet() {
  if (!sheet) (sheet = new CSSStyleSheet()).replaceSync(CSS);
  return sheet;
}
