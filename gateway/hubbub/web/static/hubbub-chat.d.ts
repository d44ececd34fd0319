import type { Client, Data, Line, Options, RoomStore } from "./hubbub.js";

/** `<hubbub-chat url room>`. Its other attributes are `token-url`, `transport`, `lang`, `theme`, `maxlength`, `avatar-hosts` and `overlay`. */
export class HubbubChat extends HTMLElement {
  /** The viewer's JWT. Setting this or either of the next two connects again. */
  token: string | undefined;
  getToken: Options["getToken"];
  /** A client to share with the page, which then closes it. Otherwise this reads as the element's own. */
  client: Client | undefined;
  /** What to show for a custom event, such as a gift. A string is shown as text, and nothing hides the event. */
  renderCustom: ((event: Line) => Node | string | null | undefined) | undefined;
  /** The `data` of each line that the viewer sends. */
  lineData: (() => Data) | undefined;
  readonly store: RoomStore | undefined;
  /** Puts the live chat away, and shows just these lines, as for a replay. */
  showOnly(lines: { id: string; user: string; name?: string; text: string; mine?: boolean }[], note?: string): void;
}

declare global {
  interface HTMLElementTagNameMap {
    "hubbub-chat": HubbubChat;
  }
}
