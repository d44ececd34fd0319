// Automated Chromium never hides or throttles a tab, so this does what it would do to a hidden one.
{
  const [realSetTimeout, realClearTimeout] = [setTimeout, clearTimeout];
  const overdue = new Map();
  let hidden = false;

  Object.defineProperty(document, "hidden", { get: () => hidden });
  window.setTimeout = (callback, ms) => {
    const id = realSetTimeout(() => (hidden ? overdue.set(id, callback) : callback()), ms);
    return id;
  };
  window.clearTimeout = (id) => {
    overdue.delete(id);
    realClearTimeout(id);
  };
  // What the browser does once a minute.
  window.runOverdueTimers = async () => {
    for (const id of [...overdue.keys()]) {
      overdue.get(id)?.();
      overdue.delete(id);
      await new Promise((resolve) => realSetTimeout(resolve));
    }
  };
  window.setHidden = async (value) => {
    hidden = value;
    document.dispatchEvent(new Event("visibilitychange"));
    if (!hidden) await runOverdueTimers();
  };
}
