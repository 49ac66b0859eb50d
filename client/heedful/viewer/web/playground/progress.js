// What the page shows while a call runs: how far it has got, and its output kept in view.

class Progress {
  constructor() {
    // Someone who scrolls or types has chosen where to look.
    for (const type of ["wheel", "touchmove", "input"]) addEventListener(type, () => (this.follows = false), { passive: true });
  }

  start() {
    this.stop();
    Object.assign(this, { started: performance.now(), share: 0, follows: true });
    this.timer = setInterval(() => this.show(), 500); // A quick call shows no bar.
    byId("stop").hidden = false;
  }

  get seconds() {
    return (performance.now() - this.started) / 1000;
  }

  /** Until `share` is known, the bar only shows that work goes on. */
  show(share = this.share) {
    if (share > this.share) Object.assign(this, { share, expected: this.seconds / share });
    const left = Math.max(1, Math.ceil(this.expected - this.seconds));
    byId("progress").hidden = false;
    byId("progress-text").textContent = share ? `${Math.floor(100 * share)}% · about ${left} s left` : `${Math.floor(this.seconds)} s`;
    if (share) byId("progress-bar").value = share;
    else byId("progress-bar").removeAttribute("value");
  }

  /** Brings the output on screen, and in its own box scrolls to `top`. */
  follow(top) {
    if (!this.follows) return;
    byId("output").scrollIntoView({ block: "nearest" });
    byId("output").scrollTop = top;
  }

  stop() {
    clearInterval(this.timer);
    if (document.activeElement === byId("stop")) byId("go").focus({ preventScroll: true });
    byId("stop").hidden = byId("progress").hidden = true;
  }
}
