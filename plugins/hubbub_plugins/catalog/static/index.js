// The console's page: each site's crawl, the actions' backlog, and works to find, merge and split.

import { box, h, heading } from "../../shared.js";
import { showReport, showSites } from "./sites.js";
import { forgetChoice, showWorks } from "./works.js";

/** @import { View, Visit } from "../../types.js" */

const FILM = "M3 4h14v12H3zM7 4v12M13 4v12M3 8h4M3 12h4M13 8h4M13 12h4";

/** @type {View[]} */
export const views = [{ path: "catalog", title: "Catalogue", icon: FILM, key: "c", show }];
export const onSignOut = [forgetChoice];

/** @param {Visit} visit */
function show(visit) {
  const [part, site] = visit.subject.split("/");
  const isWorks = part === "works";
  const tabs = box(
    "tabs",
    h("a", { href: "#/catalog", "aria-current": !isWorks && "true" }, "Sites"),
    h("a", { href: "#/catalog/works", "aria-current": isWorks && "true" }, "Works"),
  );
  document.title = `${site || "Catalogue"} · Hubbub`;
  return [
    heading("Catalogue", "Each site's videos are rows, and the rows of one film are a work.", tabs),
    isWorks ? showWorks(visit) : site ? showReport(visit, site) : showSites(visit),
  ];
}
