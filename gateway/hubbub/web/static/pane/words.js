// All that the pane says, in English and in Chinese. A `{}` takes a value.

/** @satisfies {Record<string, [string, string]>} */
const PHRASES = {
  chat: ["Chat", "聊天"],
  message: ["Message", "消息"],
  say: ["Say something…", "说点什么…"],
  send: ["Send", "发送"],
  heart: ["Send a heart", "点赞"],
  empty: ["No messages yet.", "还没有消息。"],
  watching: ["{} watching", "{} 人在看"],
  as: ["as {}", "身份：{}"],
  you: ["You", "你"],
  connecting: ["Connecting…", "正在连接…"],
  reconnecting: ["Reconnecting… What you send will wait.", "正在重新连接…消息将在连接后发出。"],
  earlier: ["Earlier messages", "更早的消息"],
  latest: ["↓ Latest", "↓ 回到最新"],
  unread: ["↓ {} new", "↓ {} 条新消息"],
  gap: ["Some messages were missed", "错过了部分消息"],
  skipped: ["Busy room: {} skipped", "消息较多，已略过 {} 条"],
  clear: ["A moderator cleared the chat", "管理员清空了聊天"],
  notice: ["Notice", "公告"],
  pinned: ["Pinned", "置顶"],
  poll: ["Poll", "投票"],
  votes: ["Votes: {}", "{} 票"],
  left: ["{} left", "剩余 {}"],
  ended: ["Ended", "已结束"],
  voted: ["You have voted", "你已投票"],
  level: ["Lv {}", "Lv {}"],
  tooLong: ["Too long by {}. Shorten it to send.", "超出 {} 个字，请删减后发送。"],
  replying: ["Replying to {}", "回复 {}"],
  unseenLine: ["an earlier message", "较早的消息"],

  "role.host": ["Host", "主播"],
  "role.moderator": ["Mod", "房管"],
  "role.vip": ["VIP", "VIP"],
  "role.subscriber": ["Subscriber", "订阅者"],

  actions: ["Actions for {}", "对 {} 的操作"],
  reply: ["Reply", "回复"],
  mention: ["Mention", "@ 提及"],
  mute: ["Mute", "屏蔽"],
  unmute: ["Unmute {}", "取消屏蔽 {} 人"],
  report: ["Report", "举报"],
  spam: ["Spam", "垃圾信息"],
  abuse: ["Abuse", "辱骂骚扰"],
  other: ["Something else", "其他"],
  pin: ["Pin", "置顶"],
  unpin: ["Unpin", "取消置顶"],
  delete: ["Delete", "删除"],
  timeOut: ["Time out 10 min", "禁言 10 分钟"],
  ban: ["Ban…", "封禁…"],
  confirmBan: ["Ban from this room for good", "在本房间永久封禁"],
  cancel: ["Cancel", "取消"],
  retry: ["Send again", "重新发送"],
  edit: ["Edit", "编辑"],
  dismiss: ["Dismiss", "移除"],
  done: ["Done.", "已完成。"],
  reported: ["Reported to the moderators.", "已向管理员举报。"],
  muted: ["You will not see this user's messages.", "你将不再看到该用户的消息。"],
  notDone: ["That did not work: {}.", "操作失败：{}。"],

  "status.sending": ["Sending…", "发送中…"],
  "status.held": ["Waiting for a moderator", "等待管理员审核"],
  "status.approved": ["Approved by a moderator", "已通过管理员审核"],
  "status.refused": ["Not sent: a moderator refused it.", "未发送：未通过管理员审核。"],
  "status.deleted": ["A moderator deleted your message.", "你的消息已被管理员删除。"],
  "status.rejected": ["Not sent: {}.", "未发送：{}。"],
  "status.failed": ["Not confirmed: {}.", "未能确认发送：{}。"],
  tryIn: [" Try again in {}.", "请在 {}后重试。"],

  banned: ["You are banned from this chat.", "你已被禁止在此发言。"],
  timedOut: ["You are timed out for {}.", "你已被禁言，剩余 {}。"],
  slowWait: ["Slow mode: you can send again in {}.", "慢速模式：{}后可再次发言。"],
  "mode.closed": ["Chat is closed.", "聊天已关闭。"],
  "mode.privileged_only": ["Hosts, moderators and VIPs only.", "仅主播、管理员和 VIP 可发言。"],
  "mode.roles_only": ["Only for: {}.", "仅限以下身份发言：{}。"],
  "mode.signed_in_only": ["Sign in to chat.", "登录后即可发言。"],
  "mode.no_newcomers": ["Newcomers may not chat for now.", "新观众暂时不能发言。"],
  "mode.slow": ["Slow mode: one message every {}.", "慢速模式：每 {}可发一条。"],

  cannotJoin: ["Cannot join this room: {}.", "无法进入房间：{}。"],
  "end.disconnected": ["A moderator has disconnected you.", "管理员已断开你的连接。"],
  "end.token_revoked": ["Your sign-in has been revoked.", "你的登录已被撤销。"],
  "end.token_expired": ["Your sign-in has expired. Sign in again to chat.", "登录已过期，请重新登录。"],
  "end.bad_token": ["Your sign-in was not accepted: {}.", "登录无效：{}。"],

  "why.already_voted": ["you have already voted", "你已经投过票"],
  "why.banned": ["you are banned from this room", "你已被本房间封禁"],
  "why.timed_out": ["you are timed out", "你已被禁言"],
  "why.blocked_name": ["your name has a blocked word", "你的昵称含有屏蔽词"],
  "why.blocked_pattern": ["it has something that is not allowed here", "含有不允许的内容"],
  "why.blocked_word": ["it has a blocked word", "含有屏蔽词"],
  "why.closed": ["the connection has ended", "连接已结束"],
  "why.empty": ["it has nothing to read", "内容为空"],
  "why.forbidden": ["you may not do that in this room", "你没有此权限"],
  "why.longer_ban": ["they are already banned for longer", "该用户已有更长的封禁"],
  "why.no_newcomers": ["newcomers may not chat for now", "新观众暂时不能发言"],
  "why.overloaded": ["the server is busy", "服务器繁忙"],
  "why.poll_closed": ["the poll has ended", "投票已结束"],
  "why.privileged_only": ["only hosts, moderators and VIPs may chat", "仅主播、管理员和 VIP 可发言"],
  "why.queue_full": ["too many are waiting", "等待处理的消息过多"],
  "why.rate_limited": ["you are sending too fast", "发送太快"],
  "why.read_only": ["chat is read-only for now", "聊天暂时为只读"],
  "why.roles_only": ["chat is for some roles only", "仅限特定身份发言"],
  "why.room_busy": ["the room is too busy", "房间消息过多"],
  "why.room_closed": ["chat is closed", "聊天已关闭"],
  "why.signed_in_only": ["only signed-in viewers may chat", "仅登录用户可发言"],
  "why.slow_mode": ["slow mode is on", "已开启慢速模式"],
  "why.maybe_sent": ["it may have been sent, so check the chat first", "消息可能已发出，请先查看聊天记录"],
  "why.timeout": ["the server did not answer", "服务器没有响应"],
  "why.too_long": ["it is too long", "内容过长"],
  "why.unknown_target": ["that message is gone", "该消息已不存在"],
};

/** @type {[string, number][]} */
const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60], ["second", 1]];

export class Words {
  #column;
  #compact;

  /** @param {string} language */
  constructor(language) {
    this.#column = /^zh\b/i.test(language) ? 1 : 0;
    this.language = ["en", "zh"][this.#column];
    this.#compact = new Intl.NumberFormat(this.language, { notation: "compact" });
  }

  /** @param {keyof PHRASES} name @param {string | number} [value] */
  say(name, value = "") {
    return PHRASES[name][this.#column].replace("{}", () => value.toLocaleString(this.language));
  }

  /** For a name that comes from the node, which may be a plugin's own. @param {string} name @param {string} [value] */
  find(name, value) {
    return Object.hasOwn(PHRASES, name) ? this.say(/** @type {keyof PHRASES} */ (name), value) : undefined;
  }

  /** @param {string} [reason] @param {string} [message] */
  why(reason = "", message = "") {
    return this.find(`why.${reason}`) ?? (message || reason.replaceAll("_", " "));
  }

  /** @param {string} role */
  role(role) {
    return this.find(`role.${role}`) ?? role;
  }

  /** @param {number} count */
  compact(count) {
    return this.#compact.format(count);
  }

  /** In the largest unit that fits, and the next one if there is a rest. Over a minute, seconds are rounded up. @param {number} seconds */
  duration(seconds) {
    const step = seconds > 86_400 ? 3600 : seconds > 60 ? 60 : 1;
    // The client's idea of the node's clock lags a little, which must not turn ten minutes into eleven.
    let rest = Math.max(1, Math.ceil(Math.round(seconds) / step)) * step;
    const parts = [];
    for (const [unit, size] of UNITS) {
      const count = Math.floor(rest / size);
      if (count) parts.push(count.toLocaleString(this.language, { style: "unit", unit, unitDisplay: "long" }));
      rest %= size;
    }
    return parts.join(" ");
  }
}
