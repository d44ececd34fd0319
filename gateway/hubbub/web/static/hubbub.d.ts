/** Hubbub's browser client. */

/** Starts connecting at once, and stays connected until `close()`. */
export function connect(options?: Options): Client;

export interface Options {
  /** The node, with its path prefix if it has one. The default is where this module was loaded from. */
  url?: string | URL;
  rooms?: string[];
  /** The viewer's JWT. With neither this nor `getToken`, the viewer is a guest. */
  token?: string;
  /** Called when there is no token, before one expires and after one is refused. `null` means a guest. */
  getToken?: () => string | null | Promise<string | null>;
  /** Use this transport and no other. */
  transport?: Transport | "auto";
}

export interface Client {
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
  /**
   * Resolves with the node's verdict, whatever it is. Lines are sent in order, and repeated safely until
   * they have one. Rejects with a `HubbubError` when there will be none.
   */
  send(room: string, text: string, data?: Data, replyTo?: string): Promise<Receipt>;
  /** `option` counts from 0. It is queued with the lines, and settled as they are. */
  vote(room: string, poll: string, option: number): Promise<Verdict>;
  /** Likewise, reports the line whose id is `target` to the room's moderators. */
  report(room: string, target: string, reason?: string): Promise<Verdict>;
  /** Likewise, for any plugin's command that has a receipt. */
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
  /** Replaces the room's last. On reconnecting it is cleared, until the node repeats what still holds. */
  standing: Standing;
  /** Any other frame of a plugin's. */
  frame: { type: string; room?: string } & Data;
  status: { state: State; transport: Transport | null };
  /** With `room`, the client has left that room. Otherwise it keeps trying, unless it is now `closed`. */
  error: HubbubError;
}

export interface Standing {
  room: string;
  /** `until` is in Unix milliseconds, and null for a permanent ban. */
  banned: { until: number | null; message: string } | null;
  /** The viewer's own lines that wait for a moderator, oldest first. */
  held: { id: string; text: string }[];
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
  /** All earlier `chat` lines are deleted. */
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

export class HubbubError extends Error {
  constructor(body: { error: string; message: string; room?: string; retry_after?: number });
  /** One of the node's error codes, or `queue_full`, `timeout`, `closed` or `get_token_failed`. */
  readonly code: string;
  readonly room: string | undefined;
  /** Seconds. */
  readonly retryAfter: number | undefined;
}
