// Steps through the sample episodes.

const STEP_MILLISECONDS = 120;
const TEXT_STEP_MILLISECONDS = 1200;

class Player {
  constructor(samples) {
    this.samples = samples;
    for (const { episode, why } of samples) {
      byId("sample").append(new Option(`episode ${episode}${why && ` (${why})`}`, episode));
    }
    byId("sample").onchange = (event) => this.open(Number(event.target.value));
    byId("step").oninput = (event) => this.seek(Number(event.target.value));
    byId("back").onclick = () => this.seek(this.step - 1);
    byId("next").onclick = () => this.seek(this.step + 1);
    byId("play").onclick = () => (this.timer ? this.pause() : this.play());
    document.onkeydown = (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (move && !event.target.matches("input, select")) this.seek(this.step + move);
    };
    this.open(samples[0].episode);
  }

  /** An episode's number, which opens it if the player has it. */
  label(episode) {
    if (!this.samples.some((sample) => sample.episode === episode)) return String(episode);
    const open = () => this.open(episode).then(() => byId("player").scrollIntoView({ behavior: "smooth" }));
    return Object.assign(link(episode, open), { title: "Open in the player" });
  }

  async open(episode) {
    const sample = (this.sample = this.samples.find((one) => one.episode === episode));
    const seek = (step) => this.seek(step);
    let total = 0;
    this.totals = sample.rewards.map((reward) => (total += reward));
    this.views = [
      together("div.lines", [
        line("reward", sample.rewards, sample.frames, seek),
        line("return so far", this.totals, sample.frames, seek),
      ]),
    ];
    byId("rewards").replaceChildren(this.views[0].element);
    byId("sample").value = episode;
    byId("step").max = sample.frames - 1;
    describe(byId("metadata"), sample.metadata);
    this.seek(0);
    const panels = await Promise.all(sample.panels.map((one) => panel(one, sample.frames, seek)));
    if (sample !== this.sample) return; // Another was opened meanwhile.
    byId("panels").replaceChildren(...panels.map((one) => one.element));
    this.views.push(...panels);
    this.show(this.step);
  }

  seek(step) {
    this.pause();
    this.show(Math.min(Math.max(step, 0), this.sample.frames - 1));
  }

  play() {
    const last = this.sample.frames - 1;
    const pace = this.sample.panels[0].kind === "text" ? TEXT_STEP_MILLISECONDS : STEP_MILLISECONDS;
    if (this.step === last) this.show(0);
    this.timer = setInterval(() => (this.step < last ? this.show(this.step + 1) : this.pause()), pace);
    byId("play").textContent = "Pause";
  }

  pause() {
    this.timer = clearInterval(this.timer);
    byId("play").textContent = "Play";
  }

  show(step) {
    const { steps, length } = this.sample;
    const cut = steps.length < length ? `, ${formatted(steps.length)} shown` : "";
    this.step = byId("step").value = step;
    byId("position").textContent = steps[step] ? `step ${step} of ${formatted(length)}${cut}` : "final state";
    describe(byId("decision"), this.decision(step));
    const { options = [], unlisted } = steps[step] ?? {};
    byId("options").replaceChildren(
      ...options.map(([name, legal, taken]) =>
        make(`span.${legal ? "" : "illegal"}.${taken ? "taken" : ""}`, name),
      ),
      ...(unlisted ? [make("span.quiet", `and ${formatted(unlisted)} more`)] : []),
    );
    this.views.forEach((view) => view.show(step));
  }

  decision(step) {
    const { steps, rewards, length, end } = this.sample;
    const entries = [];
    if (steps[step]) {
      const { action, teacher, mask, illegal } = steps[step];
      if (action === null) entries.push(["action", "hidden by the log", "quiet"]);
      else entries.push(illegal ? ["action", `${action} (illegal)`, "error"] : ["action", action]);
      if (teacher) entries.push(["teacher", teacher]);
      entries.push(["reward", formatted(rewards[step])]);
      if (mask) entries.push(["mask", mask, "quiet"]);
    }
    return step >= length - 1 ? [...entries, ["end", end]] : entries;
  }
}
