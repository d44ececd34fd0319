/** Hubbub's client, for browsers and Node.js. */

/** Starts connecting at once, and stays connected until `close()`. */
export function connect(options?: Options): Client;

/** Joins the room, and keeps what a pane shows of it. Call it before the client has had that room's history. */
export function openRoom(client: Client, room: string, options?: { /** 200 by default. */ limit?: number }): RoomStore;

export interface Options {
  /** The node, with its path prefix if it has one. The default is where this module was loaded from. */
  url?: string | URL;
  rooms?: string[];
  /** The viewer's JWT. With neither this nor `getToken`, the viewer is a guest. */
  token?: string;
  /** Called when there is no token, before one expires and after one is refused. `null` means a guest; an empty answer is retried. */
  getToken?: (request: { signal: AbortSignal }) => string | null | Promise<string | null>;
  /** Use this transport and no other. */
  transport?: Transport | "auto";
  /** Watch without being counted as a viewer, and without events that are only for this user. */
  onlooker?: boolean;
}

export interface Client {
  /** The node's address. */
  readonly url: string;
  readonly state: State;
  /** The transport in use while the state is `open`. */
  readonly transport: Transport | null;
  /** Who the node says the viewer is, once it has. */
  readonly user: { id: string; name: string } | null;
  /** The node's clock in Unix milliseconds, to compare with an event's `at`. */
  now(): number;
  /** Returns a function that removes the listener. */
  on<Type extends keyof Events>(type: Type, listener: (value: Events[Type]) => void): () => void;
  /** Starts after `cursor`, or with recent history. Does nothing in a room that is already joined. */
  join(room: string, cursor?: string): void;
  leave(room: string): void;
  /** For a store. It joins until every sharer has called `release`, and gives what the client has heard already. */
  share(room: string): RoomFacts & { release(): void };
  /**
   * Resolves with the node's verdict, whatever it is. Lines are sent in order, and repeated safely until
   * they have one. Rejects with a `HubbubError` when there will be none. To try such a line again without
   * doubling it, give both tries the same random `ref`, which a node remembers for five minutes.
   */
  send(room: string, text: string, data?: Data, replyTo?: string, ref?: string): Promise<Receipt>;
  /** `option` counts from 0. It is queued with the lines, and settled as they are. */
  vote(room: string, poll: string, option: number): Promise<Verdict>;
  report(room: string, target: string, reason?: string): Promise<Verdict>;
  /** Calls a route under `/v1/` with the viewer's token, as a moderator's page does. */
  call(method: string, path: string, body?: Data): Promise<unknown>;
  /** Any plugin's command that has a receipt. */
  command(op: string, room: string, fields?: Data): Promise<Verdict>;
  /** Sent at most once, and not at all while there is no connection. A refusal comes as an `error`. */
  react(room: string, name?: string, count?: number): void;
  /** The events just before the one whose id is `before`, oldest first. */
  earlier(room: string, before?: string, limit?: number): Promise<{ events: RoomEvent[]; more: boolean }>;
  /** Changes transport without losing or repeating an event. */
  useTransport(transport: Transport | "auto"): void;
  close(): void;
}

export type Transport = "websocket" | "stream" | "poll";

/** `closed` is final. */
export type State = "connecting" | "open" | "reconnecting" | "closed";

export interface Events {
  batch: Batch;
  /** On joining, and then every few seconds while it changes. */
  presence: { room: string; viewers: number };
  /** On joining, and then a few times a second while they change. */
  reactions: { room: string; totals: Record<string, number> };
  /** The viewer's own ban and held lines. It replaces the last, and is cleared on reconnecting until the node repeats it. */
  standing: Standing;
  /** Any other frame of a plugin's. */
  frame: { type: string; room?: string } & Data;
  status: { state: State; transport: Transport | null };
  /** With `room`, the client has left that room. Otherwise it keeps trying, unless it is now `closed`. */
  error: HubbubError;
}

export interface Batch {
  room: string;
  /** Oldest first, and possibly empty. Ignore kinds that you do not know. */
  events: RoomEvent[];
  /** Pass it to `join` to carry on from here, after a reload for example. */
  cursor: string;
  /** These events happened before the viewer joined. */
  history: boolean;
  /** Events before these were lost. */
  gap: boolean;
  /** How many lines were sampled out because the room is busy. */
  skipped: number;
  /** With `history` or `gap`: the room's whole state, which replaces what the page has. */
  state?: RoomState;
}

export type RoomState = { pin?: unknown; modes?: Data; poll?: Poll } & Data;

export interface RoomFacts {
  /** Absent until the room's first batch. */
  state?: RoomState;
  viewers?: number;
  reactions?: Record<string, number>;
  standing?: Standing;
}

export interface Poll {
  id: string;
  question: string;
  options: string[];
  votes: number[];
  closed: boolean;
  /** Unix milliseconds. */
  ends_at: number;
  /** The store lost who had voted, so some may have voted twice. */
  inexact: boolean;
}

export type Data = Record<string, unknown>;

export type RoomEvent = { id: string; at: number; data?: Data } & (
  /** `roles` and `profile` come from the sender's token. Unlike `data`, no viewer can set them. */
  | { kind: "chat"; user: string; name?: string; text: string; roles?: string[]; profile?: Data; reply_to?: string }
  | { kind: "notice"; text: string }
  /** The site's own event, such as a gift. Only the backend and plugins can publish one. */
  | { kind: "custom"; name: string }
  /** A change to the room's state. A `value` of null removes the key. */
  | { kind: "state"; key: string; value: unknown }
  | { kind: "delete"; target?: string; user?: string }
  /** Deletes all earlier chat lines. */
  | { kind: "clear" }
  /** Only to the sender of the held line `target`. An accepted line also arrives as `chat`, with that id. */
  | { kind: "decision"; target: string; status: "accepted" | "rejected"; ref?: string }
);

export type Receipt = { ref: string; message?: string } & (
  | { status: "accepted"; id: string; text: string }
  | { status: "held"; id: string; reason?: string }
  | { status: "rejected"; reason: string; /** Seconds. */ retry_after?: number }
);

export type Verdict = { ref: string; status: Receipt["status"]; reason?: string; message?: string; retry_after?: number };

export interface Standing {
  room: string;
  banned: Ban | null;
  /** The viewer's own lines that wait for a moderator, oldest first. */
  held: { id: string; text: string }[];
}

export interface Ban {
  /** Unix milliseconds, or null for good. */
  until: number | null;
  message: string;
}

/** `subscribe` and `getSnapshot` are bound, as React's `useSyncExternalStore` needs. */
export interface RoomStore {
  /** Calls the listener after each change. Returns a function that removes it. */
  subscribe: (listener: (view: RoomView) => void) => () => void;
  /** The same object until something changes. So is each of its lines. */
  getSnapshot: () => RoomView;
  /** The line shows at once, and its `status` says what became of it. It never rejects. */
  send(text: string, options?: { data?: Data; replyTo?: string }): Promise<void>;
  /**
   * Sends a `rejected` or `failed` line again. A `failed` one may have arrived, so it needs a connection, and an old one
   * is first looked for in history. If that leaves doubt, its `reason` becomes `maybe_sent`, and it is not sent.
   */
  retry(key: string): Promise<void>;
  dismiss(key: string): void;
  /** In the room's present poll. */
  vote(option: number): Promise<Verdict>;
  /** Hides a user's lines in this tab. */
  mute(user: string): void;
  unmuteAll(): void;
  /** While paused, `lines` stays still for a reader who has scrolled back, and new ones count as `unread`. */
  pause(paused: boolean): void;
  /** Pauses, and puts earlier lines in front, up to three times the limit in all. */
  loadEarlier(): Promise<void>;
  /** Leaves the room. The client stays open. */
  close(): void;
}

export interface RoomView {
  lines: readonly Line[];
  state: RoomState;
  reactions: Record<string, number>;
  viewers: number | null;
  banned: Ban | null;
  /** When slow mode next lets the viewer send, by `client.now()`. */
  slowUntil: number;
  /** The viewer's vote. Its `option` is null if it was cast elsewhere. */
  voted: { poll: string; option: number | null } | null;
  muted: readonly string[];
  connection: State;
  user: Client["user"];
  /** Why the room cannot be shown any more. */
  error: HubbubError | null;
  paused: boolean;
  unread: number;
  /** `loadEarlier` may find more. */
  more: boolean;
}

export interface Line {
  /** Unique in the list. */
  key: string;
  /** The last three are markers, which have no text. */
  kind: "chat" | "notice" | "custom" | "gap" | "skipped" | "clear";
  at: number;
  id?: string;
  user?: string;
  name?: string;
  text?: string;
  roles?: string[];
  profile?: Data;
  data?: Data;
  reply_to?: string;
  mine?: boolean;
  /** What became of the viewer's own line. A plainly published one has none, and a `deleted` one has no text. */
  status?: "sending" | "held" | "approved" | "refused" | "rejected" | "failed" | "deleted";
  /** Of `rejected` and `failed`: the code, the node's words, and the seconds to wait. */
  reason?: string;
  message?: string;
  retryAfter?: number;
  /** When an attempt that got no receipt began, by `Date.now()`. */
  unsureSince?: number;
  /** Of `skipped`. */
  count?: number;
}

export class HubbubError extends Error {
  constructor(body: { error: string; message: string; room?: string; retry_after?: number });
  /** One of the node's error codes, or `queue_full`, `timeout`, `closed` or `get_token_failed`. */
  readonly code: string;
  readonly room: string | undefined;
  /** Seconds. */
  readonly retryAfter: number | undefined;
}
