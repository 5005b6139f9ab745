// The episode table. It sorts and filters all its rows, and draws only the first few hundred.

const PAGE_ROWS = 500;

function episodeTable({ columns, rows, total }, player) {
  const table = byId("episodes").querySelector("table");
  const numeric = columns.map((_, i) => rows.every((row) => typeof row[i] !== "string"));
  const collator = new Intl.Collator("en", { numeric: true });
  const kind = (i) => (numeric[i] && i > 0 ? "number" : "");
  const text = (value) =>
    typeof value === "number" && !Number.isSafeInteger(value) ? formatted(value) : String(value ?? "");
  let [sorted, sign, limit] = [0, 1, PAGE_ROWS];

  function compare({ [sorted]: a }, { [sorted]: b }) {
    if (a === null || b === null) return (a === null) - (b === null); // Gaps go last either way.
    return sign * (numeric[sorted] ? a - b : collator.compare(a, b));
  }

  function draw() {
    const wanted = byId("filter").value.toLowerCase();
    const kept = rows
      .filter((row) => !wanted || row.some((value) => text(value).toLowerCase().includes(wanted)))
      .sort(compare);
    const cell = (value, i) => make(`td.${kind(i)}`, i ? text(value) : player.label(value));
    table.tBodies[0].replaceChildren(...kept.slice(0, limit).map((row) => make("tr", ...row.map(cell))));
    headers.forEach(
      (header, i) => (header.ariaSort = i === sorted ? (sign > 0 ? "ascending" : "descending") : null),
    );
    const sample =
      rows.length < total ? ` listed of ${formatted(total)}: the extreme, the faulty and a sample` : "";
    byId("shown").textContent =
      `${wanted && `${formatted(kept.length)} of `}${formatted(rows.length)}${sample}`;
    byId("more").hidden = kept.length <= limit;
  }

  const headers = columns.map((name, i) =>
    Object.assign(make(`th.${kind(i)}`, make("button.link", name)), {
      onclick() {
        [sorted, sign] = [i, i === sorted ? -sign : 1];
        draw();
      },
    }),
  );
  table.tHead.append(make("tr", ...headers));
  byId("filter").oninput = draw;
  byId("more").onclick = () => {
    limit += PAGE_ROWS;
    draw();
  };
  draw();
}
