"use strict";
const cards = [...document.querySelectorAll("article")];
const earlier = JSON.parse(document.querySelector("main").dataset.earlier);
const marked = () => cards.filter((card) => card.dataset.label);
let current = 0;
let unsaved = false;

function select(index) {
  current = Math.max(0, Math.min(index, cards.length - 1));
  cards.forEach((card, k) => card.classList.toggle("current", k === current));
  document.getElementById("count").textContent = `${marked().length} of ${cards.length} marked`;
}

function move(step) {
  select(current + step);
  cards[current]?.focus();
}

function mark(label) {
  if (!cards.length) return;
  cards[current].dataset.label = label;
  for (const button of cards[current].querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.dataset.label === label);
  }
  unsaved = true;
  move(label ? 1 : 0);
}

// The ' keeps an id such as =1+1 text in a spreadsheet, and jaxsp takes it off again.
const cell = (id) => `"${id.replace(/^[=+@-]/, "'$&").replaceAll('"', '""')}"`;

function download() {
  const rows = [...earlier, ...marked().map((c) => [...JSON.parse(c.dataset.ids), c.dataset.label])];
  const lines = rows.map(([left, right, label]) => `${cell(left)},${cell(right)},${label}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["left_id,right_id,label\n", ...lines], { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
  unsaved = false;
}

const keys = new Map([
  ["y", () => mark("1")],
  ["n", () => mark("0")],
  ["u", () => mark("")],
  ["j", () => move(1)],
  ["k", () => move(-1)],
  ["d", download],
]);

document.addEventListener("keydown", (event) => {
  const action = keys.get(event.key.toLowerCase());
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  event.preventDefault();
  action();
});
cards.forEach((card, k) => {
  card.addEventListener("focusin", () => select(k));
  for (const button of card.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      select(k);
      mark(button.dataset.label);
    });
  }
});
document.getElementById("download").addEventListener("click", download);
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
select(0);
