// Lines that fly across a stage. All fly at one speed, so none catches up with another in its lane.

const CROSSING_MS = 8000;
const SLOWEST_PX_PER_MS = 0.08;
const STANDING_MS = 4000;
const SPACING_PX = 32;
const LANE_HEIGHT_EM = 1.6;
// Timers and animations can stall, so the lanes alone do not bound the page.
const MAX_BULLETS = 120;

const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export class Danmaku {
  /** When each lane next has room. @type {number[]} */
  #freeAt = [];
  #laneHeight = 0;
  #laneCount = 0;
  #stage;

  /** @param {HTMLElement} stage */
  constructor(stage) {
    this.#stage = stage;
    // Measured here, because measuring for each line of a flood would lay the page out each time.
    const measure = () => {
      this.#laneHeight = parseFloat(getComputedStyle(stage).fontSize) * LANE_HEIGHT_EM;
      this.#laneCount = Math.floor(stage.clientHeight / this.#laneHeight);
    };
    new ResizeObserver(measure).observe(stage);
    measure();
    document.addEventListener("visibilitychange", () => {
      stage.replaceChildren();
      this.#freeAt = [];
    });
  }

  /**
   * Drops the line if the stage is full or unseen: a queue would only show it late. Otherwise returns how to take it off.
   * @param {{id: string, user: string, text: string, color: unknown, mode?: unknown, mine: boolean}} line
   */
  launch({ id, user, text, color, mode, mine }) {
    if (document.hidden || this.#stage.childElementCount >= MAX_BULLETS) return;
    const lane = this.#pickLane(mine, mode === "bottom");
    if (lane < 0) return;

    const bullet = document.createElement("span");
    bullet.className = mine ? "bullet mine" : "bullet";
    bullet.dir = "auto";
    bullet.textContent = text;
    Object.assign(bullet.dataset, { id, user });
    if (typeof color === "string" && /^#[0-9a-f]{6}$/i.test(color)) bullet.style.color = color;
    bullet.style.top = `${lane * this.#laneHeight}px`;
    this.#stage.append(bullet);

    const stands = reducedMotion.matches || mode === "top" || mode === "bottom";
    const { animation, busyMs } = stands ? this.#stand(bullet) : this.#fly(bullet);
    animation.onfinish = () => bullet.remove();
    this.#freeAt[lane] = performance.now() + busyMs;
    return () => bullet.remove();
  }

  /** A viewer's own line always gets a lane. @param {boolean} mine @param {boolean} fromBelow */
  #pickLane(mine, fromBelow) {
    const lanes = Array.from({ length: this.#laneCount }, (_, lane) => this.#freeAt[lane] ?? 0);
    const isFree = lanes.map((freeAt) => freeAt <= performance.now());
    const free = fromBelow ? isFree.lastIndexOf(true) : isFree.indexOf(true);
    return free < 0 && mine ? lanes.indexOf(Math.min(...lanes)) : free;
  }

  /** @param {HTMLElement} bullet */
  #fly(bullet) {
    const [stageWidth, width] = [this.#stage.clientWidth, bullet.offsetWidth];
    const speed = Math.max(stageWidth / CROSSING_MS, SLOWEST_PX_PER_MS);
    const path = { transform: [`translateX(${stageWidth}px)`, "translateX(-100%)"] };
    const animation = bullet.animate(path, { duration: (stageWidth + width) / speed, fill: "forwards" });
    return { animation, busyMs: (width + SPACING_PX) / speed };
  }

  /** @param {HTMLElement} bullet */
  #stand(bullet) {
    bullet.classList.add("standing");
    const fade = { opacity: [0, 1, 1, 0], offset: [0, 0.05, 0.9, 1] };
    return { animation: bullet.animate(fade, { duration: STANDING_MS, fill: "forwards" }), busyMs: STANDING_MS };
  }
}
