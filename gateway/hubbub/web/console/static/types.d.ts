/** What the routes answer, as far as the console reads it. Times are Unix milliseconds. */

export type Child = Node | string | number | false | null | undefined | Child[];

export type Me = { user: string | null; name: string; everywhere: boolean; rooms: string[]; expires_at: number | null };
export type Setup = {
  pages: { name: string; module: string; styles: string[] }[];
  bypassable: string[];
  essential: string[];
  rulebooks: string[];
};

/** What a view is given. `signal` aborts when the view is left; `subject` is the rest of its address. */
export type Visit = { me: Me; setup: Setup; views: View[]; signal: AbortSignal; subject: string; query: URLSearchParams };
/**
 * The view at `#/PATH/SUBJECT?QUERY`, reached by `g` and then `key`. `needsEveryRoom` hides it from other staff,
 * `byRoom` links to it from each room with `?room=`, and `count` gives a number for the menu.
 */
export type View = {
  order?: number;
  path: string;
  title: string;
  icon?: string;
  key?: string;
  needsEveryRoom?: boolean;
  byRoom?: boolean;
  count?: () => Promise<number>;
  show: (visit: Visit) => Child;
};
/** What a card beside a room's chat is given. `tools` is an element in its header. */
export type RoomVisit = { room: string; signal: AbortSignal; refreshChat: () => void; tools: HTMLElement };
/**
 * A button on each chat line. `onHeld` also puts it on queued lines, `onNotices` on notices, and `onSender` names
 * the user in its hint. `control` makes an input for the chat's header, which gives `value`. Errors are shown.
 */
export type LineAction = {
  order?: number;
  label: string;
  key?: string;
  icon?: string;
  tone?: string;
  onSender?: boolean;
  onNotices?: boolean;
  onHeld?: boolean;
  control?: () => HTMLInputElement | HTMLSelectElement;
  act: (target: { room: string; line: Line; value?: string }) => unknown;
};
export type Mark = { user: string; label: string; tone?: string };
export type Waiting = { room: string; event: Line; at: number; why: Child };
export type Verdict = { label: string; key: string; tone: string; done: string; act: (line: Waiting) => Promise<unknown> };
export type Queue = {
  rooms: string | (() => Promise<string[]>);
  page: (room: string, limit: number) => Promise<{ lines: Waiting[]; total: number }>;
  verdicts: Verdict[];
  hint: string;
};
export type Draft = {
  filter: string;
  costly: boolean;
  judge: (text: string) => Promise<{ verdict: string | null; text: string; causes: Cause[] }>;
};
/**
 * What a plugin's module may export, beside a plain page. An item with no `order` comes last. The console's own
 * views have orders 10 to 40 and 70 to 90, its cards 10 and 30, and its line actions 10, 40 and 50. These `show`
 * functions are not async. An `icon` is an SVG path on a grid of 20. A `tone` is good, warn, bad or info.
 */
export type Additions = {
  views: View[];
  roomCards: { order?: number; title: string; show: (visit: RoomVisit) => Child }[];
  lineActions: LineAction[];
  /** Marks senders who are under a sanction. It is asked every 3 s, and before a held line is approved. */
  senderMarks: { find: (asked: { room: string; users: string[] }) => Promise<Mark[]> }[];
  /** Colours the audit log's actions that match. */
  auditTones: { action: RegExp; tone: string }[];
  /** Forgets what the moderator left unsaved. */
  onSignOut: (() => void)[];
};

export type Totals = { lines: number; deliveries: number; drops: number };
export type Cost = { kind: "user" | "address"; name: string } & Record<
  "share" | "held_bytes" | "slowed" | "refused" | "closed",
  number
>;
export type NodeReport = Totals & {
  node: string;
  url: string;
  status: string;
  version: string;
  started: number;
  lag_ms: number;
  problem?: string | null;
  warnings?: string[];
  sessions: number;
  rooms: number;
};
export type LostNode = { node: string; url: string; at: number };
export type Sample = { at: number; viewers: number } & Partial<Totals>;
export type Switches = { read_only: boolean; viewer_rate: number | null; bypass: string[] };

export type Bucket = { id: number; viewers: number };
export type Room = { room: string; viewers: number; held: number; buckets: Bucket[] };
export type Line = { kind: "chat"; id: string; at: number; user: string; name?: string; text: string };
export type RoomEvent =
  | Line
  | { kind: "notice"; id: string; at: number; text: string }
  | { kind: "clear"; id: string; at: number }
  | { kind: "delete"; id: string; at: number; target?: string; user?: string };

export type Cause = { rule: string; source: string; version: number; category: string };
export type Held = { event: Line; reason: string; filter: string; causes: Cause[] };
export type Step = { filter: string; verdict: string; reason: string | null; causes: Cause[] };
export type Rehearsal = { status: string; reason: string | null; text: string; steps: Step[]; bypassed: string[] };
export type Trace = {
  at: number;
  room: string;
  user: string;
  ref: string | null;
  id: string | null;
  text: string;
  status: "accepted" | "held" | "rejected";
  reason: string | null;
  deleted: boolean;
  decided_by: string | null;
  after?: boolean;
  name?: string;
  address: string | null;
  deleted_by?: string;
  steps: Step[];
  audience: { everyone: boolean; buckets: number[]; users: string[] } | null;
};
export type AuditEntry = {
  at: number;
  actor: string;
  action: string;
  room: string | null;
  details: Record<string, unknown>;
};

export type Rulebook = {
  nodes: { node: string; versions: Record<string, number>; refused: Record<string, string> }[];
};
