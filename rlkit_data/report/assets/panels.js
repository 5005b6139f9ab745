// The player's views of states. Each has an `element`, and can `show` a step.

const BACKGROUND = [20, 24, 33];
const WHITE = [255, 255, 255];
const PRIMARIES = [
  [255, 70, 70],
  [70, 255, 70],
  [80, 130, 255],
];
const SCENERY = [
  [104, 114, 134],
  [158, 116, 74],
  [40, 47, 62],
  [74, 110, 96],
];
const MARKS = [
  [255, 210, 63],
  [255, 84, 112],
  [255, 145, 48],
  [64, 200, 255],
  [96, 226, 140],
  [200, 130, 255],
  [240, 240, 240],
  [40, 190, 180],
  [255, 170, 200],
  [170, 200, 70],
  [110, 140, 255],
  [210, 170, 130],
];
const DENSE = 0.06; // A channel that marks more of the board than this is scenery.

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).arrayBuffer();
}

const PANELS = {
  text({ texts }) {
    const element = make("pre");
    return { element, show: (step) => (element.textContent = texts[step]) };
  },

  async lines({ names, data }, frames, seek) {
    const values = new Float32Array(await unpacked(data));
    const steps = values.length / names.length;
    return together(
      "div.lines",
      names.map((name, i) => line(name, values.subarray(i * steps, (i + 1) * steps), frames, seek)),
    );
  },

  async pictures({ style, shape, names, ranges, densities, data }) {
    const levels = new Uint8Array(await unpacked(data));
    const [channels, rows, columns] = shape;
    const cells = rows * columns;
    for (let i = channels * cells; i < levels.length; i++) levels[i] += levels[i - channels * cells];
    const colours = { board: boardColours(densities), colour: PRIMARIES, grey: names.map(() => WHITE) }[
      style
    ];

    /** A canvas whose every cell has the colour that `paint` makes of its levels. */
    const picture = (paint) => {
      const element = Object.assign(make("canvas"), { width: columns, height: rows });
      const image = new ImageData(columns, rows);
      image.data.fill(255);
      const show = (step) => {
        for (let cell = 0; cell < cells; cell++) {
          image.data.set(
            paint((channel) => levels[(step * channels + channel) * cells + cell]),
            4 * cell,
          );
        }
        element.getContext("2d").putImageData(image, 0, 0);
      };
      return { element, show };
    };
    // On a board even the faintest mark must show.
    const cover = (under, channel, level) => {
      const share = style === "board" && level ? 0.35 + (0.65 * level) / 255 : level / 255;
      return under.map((value, i) => value + share * (colours[channel][i] - value));
    };
    const densestFirst = names.map((_, i) => i).sort((a, b) => densities[b] - densities[a]);
    const whole = picture(
      {
        board: (level) =>
          densestFirst.reduce((under, channel) => cover(under, channel, level(channel)), BACKGROUND),
        colour: (level) => [0, 1, 2].map(level),
        grey: (level) => cover(BACKGROUND, channels - 1, level(channels - 1)),
      }[style],
    );
    const each = names.map((name, channel) => {
      const { element, show } = picture((level) => cover(BACKGROUND, channel, level(channel)));
      element.title = ranges[channel].map(formatted).join(" to ");
      return { element: make("figure", element, make("figcaption", name)), show };
    });
    return together("div.pictures", channels > 1 ? [whole, together("div.channels", each)] : [whole]);
  },
};

function boardColours(densities) {
  let [scenery, marks] = [0, 0];
  return densities.map((density) =>
    density > DENSE && scenery < SCENERY.length ? SCENERY[scenery++] : MARKS[marks++ % MARKS.length],
  );
}

async function panel(description, frames, seek) {
  const { element, show } = await PANELS[description.kind](description, frames, seek);
  return { element: description.title ? make("div", heading(description.title), element) : element, show };
}
