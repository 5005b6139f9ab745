// Histograms, and lines over the steps of an episode.

function histogram({ title, note, unit, counts, labels, range, total }) {
  const most = Math.max(...counts, 1);
  const bar = (count, side) => {
    const element = make("i");
    element.style[side] = count ? `max(2px, ${(100 * count) / most}%)` : 0;
    return element;
  };
  const card = make("figure.card", heading(title, note));
  if (range) {
    const columns = counts.map((count, i) =>
      Object.assign(make("div", bar(count, "height")), { title: `${labels[i]}: ${counted(count, unit)}` }),
    );
    const [low, high] = range.map(formatted);
    const axis =
      counts.length > 1 ? [low, `tallest: ${counted(most, unit)}`, high] : ["", `always ${low}`, ""];
    card.append(
      make("div.columns", ...columns),
      make("div.axis.quiet", ...axis.map((text) => make("span", text))),
    );
  } else {
    const share = (count) =>
      Object.assign(make("span.quiet", `${((100 * count) / total).toFixed(1)}%`), {
        title: `${counted(count, unit)}`,
      });
    card.append(
      make(
        "div.rows",
        ...counts.flatMap((count, i) => [make("span", labels[i]), bar(count, "width"), share(count)]),
      ),
    );
  }
  return card;
}

/** A line with a cursor, over `frames` steps. A click on it calls `seek`. */
function line(name, values, frames, seek) {
  const finite = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const height = (value) => (high > low ? 92 - (84 * (value - low)) / (high - low) : 50);
  const strokes = Array.from(values, (value, step) => {
    if (!Number.isFinite(value)) return "";
    const point = `${step + 0.5} ${height(value).toFixed(1)}`;
    return Number.isFinite(values[step - 1]) ? `L${point}` : `M${point}h0`;
  });
  const svg = makeSvg("svg", { viewBox: `0 0 ${frames} 100`, preserveAspectRatio: "none" });
  const cursor = makeSvg("line", { y1: 0, y2: 100 });
  svg.append(makeSvg("path", { d: strokes.join("") }), cursor);
  svg.onclick = (event) => {
    const box = svg.getBoundingClientRect();
    seek(Math.floor((frames * (event.clientX - box.left)) / box.width));
  };
  const now = make("b");
  const span = finite.length ? ` ${formatted(low)} to ${formatted(high)}` : "";
  return {
    element: make("figure", make("figcaption", make("span", name, make("span.quiet", span)), now), svg),
    show(step) {
      for (const end of ["x1", "x2"]) cursor.setAttribute(end, step + 0.5);
      now.textContent = step < values.length ? formatted(values[step]) : "";
    },
  };
}

/** Several things that each have an `element` and can `show` a step, as one. */
function together(selector, parts) {
  return {
    element: make(selector, ...parts.map((part) => part.element)),
    show: (step) => parts.forEach((part) => part.show(step)),
  };
}
