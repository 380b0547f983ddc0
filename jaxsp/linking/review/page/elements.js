"use strict";
// Building elements. Users' text only ever becomes a text node.

const PAGE_SIZE = 25;
const FOLD_AT = 280; // characters

const find = (selector) => document.querySelector(selector);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

// The first click of a double click may bring another pair under the pointer.
function button(label, action, className = "") {
  const made = element("button", className, label);
  made.addEventListener("click", (event) => event.detail > 1 || action());
  return made;
}

function cellElement(text, pieces = [text]) {
  const body = element("div", "text", pieces);
  if (text.length <= FOLD_AT && text.split("\n").length <= 4) return element("div", "", body);
  const toggle = () => {
    more.textContent = body.classList.toggle("folded") ? "Show all" : "Show less";
  };
  const more = button("", toggle, "more");
  toggle();
  return element("div", "", body, more);
}

function showInPages(container, items, render, noun) {
  const list = element("div");
  const showMore = () => {
    list.append(...items.slice(list.children.length, list.children.length + PAGE_SIZE).map(render));
    more.hidden = list.children.length >= items.length;
  };
  const more = button("Show more", showMore);
  const total = element("p", "note total", counted(items.length, noun));
  container.replaceChildren(total, list, element("p", "", more));
  showMore();
}

function notify(message) {
  find("#notice").textContent = message;
  find("#notice").hidden = false;
}
