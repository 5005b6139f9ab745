// Fills the page from the JSON data in it.

function finding({ code, severity, message, count, episodes }, player) {
  const listed = episodes.flatMap((episode, i) => [i ? ", " : ": ", player.label(episode)]);
  const where = episodes.length
    ? [`in ${counted(count, "episode")}`, ...listed, count > episodes.length ? ", ..." : ""]
    : ["in all episodes"];
  return make(
    `div.finding.${severity}`,
    make("p", make("b", `${severity}: ${code}`), make("span.quiet", ...where)),
    make("p", message),
  );
}

function fill({ about, facts, histograms, findings, samples, table, fields, release }) {
  const player = new Player(samples);
  byId("about").textContent = about.join(" \u00b7 ");
  byId("facts").append(
    ...facts.map(([name, value, note]) =>
      make("div.card", make("strong", value), ` ${name}`, make("p.quiet", note)),
    ),
  );
  byId("histograms").append(...histograms.map(histogram));
  byId("findings").append(...findings.map((one) => finding(one, player)));
  if (!findings.length) byId("findings").append(make("p.quiet", "The checks found nothing."));
  episodeTable(table, player);
  byId("fields")
    .querySelector("tbody")
    .append(...fields.map((row) => make("tr", ...row.map((text) => make("td", text)))));
  byId("release").textContent = `Made by rlkit-data ${release}`;
}

fill(JSON.parse(byId("content").textContent));
