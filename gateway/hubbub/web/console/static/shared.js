// All that a plugin's modules may import from the console. Each name is described where it is defined.

export { get, path, query, request } from "./api.js";
export { fill, h, quoted } from "./dom.js";
export { attempt, confirmed, openDialog, toast } from "./feedback.js";
export { compact, duration, moment, number, plural, spaced } from "./format.js";
export { ICONS, icon } from "./icons.js";
export { failure, loading, paged, refill, region, repeat } from "./loading.js";
export {
  badge,
  box,
  button,
  card,
  causeList,
  check,
  empty,
  field,
  form,
  heading,
  input,
  muted,
  roomLink,
  select,
  senderOf,
  setting,
  submit,
  table,
  toggle,
} from "./parts.js";
export { decisionQueue } from "./queue.js";
export { tryLine } from "./rehearsal.js";
export { actionBadges, newRulesForm, requestOver, rulesListing, rulesPage, versionsCard } from "./rulebooks.js";
export { actorOf, auditDetails } from "./views/audit.js";
export { roomScope } from "./views/scope.js";
