// What a tab remembers over a reload. Without storage, as in Node.js or a sandboxed frame, it remembers nothing.

const FORMAT = 1;

/** @param {string} name @returns {any} */
export function recall(name) {
  try {
    const kept = globalThis.document && JSON.parse(sessionStorage.getItem(`hubbub.${name}`) ?? "null");
    return kept?.format === FORMAT ? kept.value : undefined;
  } catch {
    return undefined;
  }
}

/** @param {string} name @param {unknown} [value] Nothing, to forget. */
export function keep(name, value) {
  try {
    if (globalThis.document) sessionStorage.setItem(`hubbub.${name}`, JSON.stringify({ format: FORMAT, value }));
  } catch {
    // Storage is full or forbidden, and the page works without it.
  }
}
