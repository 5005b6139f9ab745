"use strict";
// Everything from the dataset enters the page through these, as text nodes and never as markup.

const byId = (id) => document.getElementById(id);

/** make("p.quiet", "text", child): an element with classes and children. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children);
  return element;
}

function makeSvg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function link(text, onclick) {
  return Object.assign(make("button.link", text), { onclick });
}

function heading(title, note = "") {
  return make("h3", title, make("span.quiet", note));
}

/** Fills a description list from [term, description, class] entries. */
function describe(list, entries) {
  list.replaceChildren(
    ...entries.flatMap(([term, text, kind = ""]) => [make("dt", term), make(`dd.${kind}`, text)]),
  );
}

const counted = (count, noun) => `${formatted(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatted(value) {
  const size = Math.abs(value);
  if (!Number.isFinite(value)) return String(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(3);
  return value.toLocaleString(
    "en",
    size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 },
  );
}
