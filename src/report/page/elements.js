"use strict";

// Children that are strings become text nodes, so that no name or log is ever read as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2))
    if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const card = (title, explanation, ...content) =>
  html("section", {}, html("h2", {}, title), html("p", {}, explanation), ...content);

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const geometricMean = (values) => Math.exp(sum(values.map(Math.log)) / values.length);
const countText = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
const timeText = (time) => (time ? time.toFixed(time < 10 ? 2 : time < 1000 ? 1 : 0) : "");
const ratioText = (ratio) => (ratio ? `${ratio.toFixed(2)}×` : "");
const shapeText = (problem) => `${problem.m}×${problem.n}×${problem.k}`;

// Within this factor of the vendor library, a time is neither a win nor a loss.
const LEVEL = 1.02;
const outcome = (speedup) => (speedup > LEVEL ? "win" : speedup < 1 / LEVEL ? "loss" : "");
