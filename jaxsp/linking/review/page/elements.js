"use strict";
// Building elements. Users' text only ever becomes a text node.

const PAGE_SIZE = 25;
const FOLD_AT = 280; // characters

const find = (selector) => document.querySelector(selector);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun, plural = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : plural}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

// Arabic or Hebrew would otherwise reorder the dates and numbers beside it.
const isolated = (content) => element("bdi", "", content);
const separatedBy = (separator, pieces) =>
  pieces.flatMap((piece, k) => (k ? [separator, piece] : [piece]));

// The first click of a double click may bring another pair under the pointer.
function button(label, action, className = "") {
  const made = element("button", className, label);
  made.addEventListener("click", (event) => event.detail > 1 || action());
  return made;
}

function cellElement(text, pieces = isolated(text)) {
  const body = element("div", "text", pieces);
  if (text.length <= FOLD_AT && text.split("\n").length <= 4) return element("div", "", body);
  const toggle = () => {
    more.textContent = body.classList.toggle("folded") ? "Show all" : "Show less";
  };
  const more = button("", toggle, "more");
  toggle();
  return element("div", "", body, more);
}

// What it holds is made only when it is opened.
function foldedAway(summary, fill) {
  const content = element("div");
  const details = element("details", "", element("summary", "", summary), content);
  details.addEventListener("toggle", () => fill(content), { once: true });
  return details;
}

// With `keepsPlace`, it shows as many as before, and the window does not move.
function showInPages(container, items, render, noun, keepsPlace = false) {
  const [list, top] = [element("div", "list"), window.scrollY];
  const shown = keepsPlace ? container.querySelector(".list")?.children.length : 0;
  const showMore = (count = PAGE_SIZE) => {
    list.append(...items.slice(list.children.length, list.children.length + count).map(render));
    more.hidden = list.children.length >= items.length;
  };
  const more = button("Show more", showMore);
  showMore(Math.max(shown ?? 0, PAGE_SIZE));
  const total = element("p", "note total", noun && counted(items.length, noun));
  container.replaceChildren(total, list, element("p", "", more));
  if (keepsPlace) window.scrollTo(0, top);
}

function notify(message) {
  if (!find("#notice").textContent.includes(message)) find("#notice").append(`${message} `);
}
