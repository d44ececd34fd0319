// The client's logic that needs no browser. test_package.py runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { SendQueue } from "../../gateway/hubbub/web/static/client/send-queue.js";
import { fetchToken } from "../../gateway/hubbub/web/static/client/tokens.js";
import { openRoom } from "../../gateway/hubbub/web/static/hubbub.js";
import { safeAvatar } from "../../gateway/hubbub/web/static/pane/rows.js";
import { Words } from "../../gateway/hubbub/web/static/pane/words.js";

const chat = (id, user = "ana") => ({ kind: "chat", id, user, text: id, at: 1 });
const crowd = (count, from = 0) => Array.from({ length: count }, (_, index) => chat(`line ${from + index}`));

/** A store whose client the test plays. */
function staged(limit) {
  const listeners = {};
  const client = { url: "", state: "open", user: { id: "me", name: "Me" }, now: () => 1, share: () => ({ release() {} }) };
  client.on = (type, listener) => ((listeners[type] = listener), () => {});
  const store = openRoom(client, "show", { limit });
  const emit = (type, value) => listeners[type]({ room: "show", ...value });
  return {
    client,
    store,
    emit,
    hear: (...events) => emit("batch", { events }),
    shown: () => store.getSnapshot().lines.map(({ kind, text, status }) => [text, status].filter(Boolean).join(":") || kind),
    /** Returns a function that gives the receipt. */
    send(text) {
      let answer;
      client.send = () => new Promise((resolve) => (answer = resolve));
      const sent = store.send(text);
      return (receipt) => (answer(receipt instanceof Error ? Promise.reject(receipt) : { text, id: text, status: "accepted", ...receipt }), sent);
    },
  };
}

for (const receiptFirst of [true, false]) {
  test(`an own line shows once when its ${receiptFirst ? "receipt" : "event"} is first`, async () => {
    const { send, hear, shown } = staged();
    const answer = send("hi");
    assert.deepEqual(shown(), ["hi:sending"]);
    await (receiptFirst ? answer() : hear(chat("hi", "me")));
    assert.deepEqual(shown(), ["hi"]);
    await (receiptFirst ? hear(chat("hi", "me")) : answer());
    assert.deepEqual(shown(), ["hi"]);
  });
}

for (const [how, events, expected] of [
  ["a deletion", [chat("hi", "me"), { kind: "delete", target: "hi" }], ["deleted"]],
  ["the deletion of a line that never came", [{ kind: "delete", target: "hi" }], ["deleted"]],
  ["a purge", [{ kind: "delete", user: "me" }], []],
  ["a clearing", [{ kind: "clear", id: "c" }], ["clear"]],
]) {
  test(`a receipt that follows ${how} brings nothing back`, async () => {
    const { send, hear, shown } = staged();
    const answer = send("hi");
    hear(...events);
    await answer();
    assert.deepEqual(shown(), expected);
  });
}

test("a refusal is told however many lines have passed", async () => {
  const { send, hear, shown } = staged();
  await send("hm")({ status: "held" });
  hear(...crowd(500));
  hear({ kind: "decision", target: "hm", status: "rejected" });
  assert.deepEqual([shown().length, shown().at(-1)], [200, "hm:refused"]);
});

test("a refusal may overtake its receipt", async () => {
  const { send, hear, shown } = staged();
  const answer = send("hm");
  hear({ kind: "decision", target: "hm", status: "rejected" });
  await answer({ status: "held" });
  assert.deepEqual(shown(), ["hm:refused"]);
});

test("a rejected line can be sent again", async () => {
  const { client, store, send, shown } = staged();
  await send("hi")({ status: "rejected", reason: "room_busy" });
  client.send = async (_, text) => ({ status: "accepted", id: "1", text });
  await store.retry(store.getSnapshot().lines[0].key);
  assert.deepEqual(shown(), ["hi"]);
});

test("an unconfirmed line is sent again under its first ref, and only with a connection", async () => {
  const { client, store } = staged();
  const refs = [];
  client.send = async (...args) => (refs.push(args[4]), Promise.reject(new Error("timeout")));
  await store.send("hi");
  for (client.state of ["reconnecting", "open"]) await store.retry(store.getSnapshot().lines[0].key);
  assert.ok(refs[0]);
  assert.deepEqual(refs, [refs[0], refs[0]]);
});

for (const [how, type, news, expected] of [
  ["its event", "batch", { events: [chat("hi", "me")] }, ["hi"]],
  ["history", "batch", { events: [chat("hi", "me")], history: true }, ["hi"]],
  ["the viewer's standing", "standing", { banned: null, held: [{ id: "1", text: "hi" }] }, ["hi:held"]],
]) {
  for (const order of ["before", "after"]) {
    test(`${how} confirms a line ${order} its receipt is given up`, async () => {
      const { send, emit, shown } = staged();
      const answer = send("hi");
      if (order === "before") emit(type, news);
      await answer(new Error("timeout"));
      if (order === "after") emit(type, news);
      assert.deepEqual(shown(), expected);
    });
  }
}

test("scroll-back that finds nothing does not stop the chat", async () => {
  const { client, store, emit, hear, shown } = staged();
  emit("batch", { events: [chat("a")], history: true });
  client.earlier = async () => ({ events: [], more: false });
  await store.loadEarlier();
  hear(chat("b"));
  assert.deepEqual(shown(), ["a", "b"]);
});

test("a gap replaces the state", () => {
  const { store, emit, hear, shown } = staged();
  hear({ kind: "state", key: "modes", value: { closed: true } });
  emit("batch", { events: [], gap: true, state: { pin: "p" } });
  assert.deepEqual([store.getSnapshot().state, shown()], [{ pin: "p" }, ["gap"]]);
});

/** Gives the client a history to page through, and returns the list of its requests. */
function giveHistory(client, events) {
  const asked = [];
  client.earlier = async (_, before, limit) => {
    asked.push(before);
    const end = before ? events.findIndex(({ id }) => id === before) : events.length;
    if (end < 0) throw new Error("not_found");
    return { events: events.slice(Math.max(0, end - limit), end), more: end > limit };
  };
  return asked;
}

/** A store on a clock that `pass` moves. */
function clocked(context, limit) {
  context.mock.timers.enable({ apis: ["setTimeout", "Date"], now: 1e6 });
  const stage = staged(limit);
  stage.client.now = () => Date.now();
  return { ...stage, pass: (seconds) => (context.mock.timers.tick(seconds * 1000), new Promise(setImmediate)) };
}

test("a gap takes only the lines that history no longer has", async (context) => {
  const { client, emit, hear, send, shown, pass } = clocked(context);
  hear(chat("kept"), chat("rude"));
  send("draft");
  giveHistory(client, [chat("kept"), chat("new")]);
  emit("batch", { events: [chat("new")], gap: true });
  assert.deepEqual(shown(), ["kept", "rude", "draft:sending", "gap", "new"]);
  await pass(3);
  assert.deepEqual(shown(), ["kept", "draft:sending", "gap", "new"]);
});

test("a gap takes every line if history does not answer", async (context) => {
  const { client, store, emit, hear, shown, pass } = clocked(context);
  client.earlier = () => Promise.reject(new Error("away"));
  for (const id of ["a", "b"]) hear(chat(id)), emit("batch", { events: [], gap: true });
  await pass(3);
  assert.deepEqual([shown(), store.getSnapshot().more], [["gap"], true]);
});

test("lines from before a long gap are checked in two requests", async (context) => {
  const { client, emit, hear, shown, pass } = clocked(context);
  const read = [chat("a"), chat("b"), chat("c")];
  const asked = giveHistory(client, [...read, ...crowd(5000)]);
  hear(...read);
  emit("batch", { events: [], gap: true });
  await pass(3);
  assert.deepEqual([shown(), asked], [["a", "b", "gap"], [undefined, "c"]]);
});

test("nothing is asked about lines that have scrolled away since a gap", async (context) => {
  const { client, emit, hear, pass } = clocked(context, 3);
  const asked = giveHistory(client, []);
  hear(chat("a"));
  emit("batch", { events: crowd(3), gap: true });
  await pass(3);
  assert.deepEqual(asked, []);
});

const later = (event) => ({ ...event, at: 1e6 + 500 });
for (const [when, history, sends, expected] of [
  ["is sent if it never arrived", [chat("old"), later(chat("other"))], 1, "hi"],
  ["is sent if the same words are only from before it", [chat("hi", "me")], 1, "hi"],
  ["is shown if it did arrive", [later(chat("hi", "me"))], 0, "hi"],
  ["is not sent if it may have arrived masked", [later(chat("**", "me"))], 0, "hi:failed"],
  ["is not sent if history does not reach back to it", crowd(900).map(later), 0, "hi:failed"],
]) {
  test(`a line whose ref is forgotten ${when}`, async (context) => {
    const { client, store, send, shown, pass } = clocked(context);
    await send("hi")(new Error("timeout"));
    await pass(200);
    giveHistory(client, history);
    client.send = context.mock.fn(async () => ({ status: "accepted", id: "2" }));
    const [{ key }] = store.getSnapshot().lines;
    await Promise.all([store.retry(key), store.retry(key)]);
    assert.deepEqual([client.send.mock.callCount(), shown()], [sends, [expected]]);
  });
}

test("a line whose ref is forgotten is not sent while it may be held", async (context) => {
  const { client, store, emit, send, pass } = clocked(context);
  await send("darn")(new Error("timeout"));
  await pass(400);
  emit("standing", { banned: null, held: [{ id: "1", text: "****" }] });
  giveHistory(client, []);
  await store.retry(store.getSnapshot().lines[0].key);
  assert.equal(store.getSnapshot().lines[0].reason, "maybe_sent");
});

test("an unconfirmed line keeps its ref through a rejection", async () => {
  const { client, store, send } = staged();
  await send("hi")(new Error("timeout"));
  const [[{ key }], refs] = [store.getSnapshot().lines, []];
  client.send = async (...args) => (refs.push(args[4]), { status: "rejected", reason: "rate_limited" });
  await store.retry(key);
  await store.retry(key);
  assert.deepEqual(refs, [key, key]);
});

test("a line is not resent by a device that slept past its time", async (context) => {
  context.mock.timers.enable({ apis: ["Date"] });
  let link = null;
  const queue = new SendQueue({ link: () => link, send: async () => ({ status: "accepted" }) });
  const sent = queue.add("{}", false);
  context.mock.timers.tick(600_000);
  link = {};
  queue.flush();
  await assert.rejects(sent, { code: "timeout" });
});

test("a paused list changes only by deletions, and what waits is bounded", () => {
  const { store, hear, shown } = staged(3);
  hear(chat("a"), chat("b"));
  store.pause(true);
  hear(...crowd(10), { kind: "delete", target: "a" });
  assert.deepEqual([shown(), store.getSnapshot().unread], [["b"], 3]);
  store.pause(false);
  assert.deepEqual(shown(), ["line 7", "line 8", "line 9"]);
});

test("scroll-back leaves out what was deleted while it was read", async () => {
  const { client, store, emit, hear, shown } = staged();
  emit("batch", { events: [chat("c")], history: true });
  client.earlier = async () => (hear({ kind: "delete", target: "a" }), { events: [chat("a"), chat("b")], more: false });
  await store.loadEarlier();
  assert.deepEqual(shown(), ["b", "c"]);
});

test("a timeout ends by itself", (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const { client, store, emit } = staged();
  emit("standing", { banned: { until: 5000, message: "" }, held: [] });
  assert.equal(store.getSnapshot().banned.until, 5000);
  client.now = () => 5001;
  context.mock.timers.tick(5000);
  assert.equal(store.getSnapshot().banned, null);
});

test("only null makes a guest of getToken's answer", async () => {
  assert.deepEqual([await fetchToken(() => null), await fetchToken(() => "jwt\n")], [null, "jwt"]);
  for (const answer of ["", "\n", {}, "<!doctype html>"]) await assert.rejects(fetchToken(() => answer), { code: "get_token_failed" });
});

test("a getToken that hangs is given up, with its request", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  let request;
  const fetching = fetchToken((given) => new Promise(() => (request = given)));
  context.mock.timers.tick(10_000);
  await assert.rejects(fetching, { code: "get_token_failed" });
  assert.ok(request.signal.aborted);
});

test("an avatar is https, and on an allowed host", () => {
  const bad = ["javascript:alert(1)", "data:image/svg+xml,", "http://a.test/", "//a.test/", "/logout", "https://u:p@a.test/", 7, ["https://a.test/"]];
  assert.deepEqual(bad.filter((address) => safeAvatar(address, [])), []);
  assert.deepEqual(["https://a.test/1", "https://a.test.b.test/1"].map((address) => safeAvatar(address, ["a.test"])), ["https://a.test/1", undefined]);
});

test("times are said as people say them", () => {
  const words = new Words("en-GB");
  const said = [0.2, 30.02, 59, 599.5, 600.02, 5400, 86_399, 86_400 * 7].map((seconds) => words.duration(seconds));
  assert.deepEqual(said, ["1 second", "30 seconds", "59 seconds", "10 minutes", "10 minutes", "1 hour 30 minutes", "1 day", "7 days"]);
});
