// The views, the keys, and what follows a mark.

const VIEWS = {
  questions: showQuestion,
  records: showRecords,
  clusters: showClusters,
  summary: showThresholds,
  labels: showLabels,
};
const QUESTION_KEYS = new Map([
  ["y", () => answerByKey(1)],
  ["n", () => answerByKey(0)],
  ["j", () => showQuestion(position + 1)],
  ["k", () => showQuestion(position - 1)],
]);
const COMMON_KEYS = new Map([
  ["u", undo],
  ["d", download],
]);

function showView(name) {
  for (const tab of document.querySelectorAll("nav button")) {
    tab.setAttribute("aria-pressed", tab.dataset.view === name);
    find(`#${tab.dataset.view}`).hidden = tab.dataset.view !== name;
  }
  VIEWS[name]();
  window.scrollTo(0, 0);
}

function showMarks() {
  find("#count").textContent = counted(marks.size, "new mark");
  find("#undo").disabled = !undoable.length;
  document.querySelectorAll("article.pair").forEach(showLabel);
  document.querySelectorAll("article.cluster").forEach(showVerdict);
  find("#progress").textContent = outlook();
}

function onKey(event) {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (modified || event.repeat || event.target.matches("[type=search], select")) return;
  // A layout without Latin letters goes by where the key is.
  const isLatin = /^[a-z]$/i.test(event.key);
  const letter = (isLatin ? event.key : event.code.replace("Key", "")).toLowerCase();
  const action = COMMON_KEYS.get(letter) || (!find("#questions").hidden && QUESTION_KEYS.get(letter));
  if (!action) return;
  event.preventDefault();
  action();
}

function sayWhatIsLeftOut() {
  const total = run.tables.reduce((sum, table) => sum + table.total, 0);
  if (chosenRows.length < total) {
    const text = `To stay small, this page holds only the ${number(chosenRows.length)} most doubtful of ${number(total)} rows. The output has all the results.`;
    for (const note of document.querySelectorAll(".left-out")) note.textContent = text;
  }
  if (run.labels === null) {
    notify("This run's labels are too many for a page. Add the rows of the download to their file.");
  }
}

for (const tab of document.querySelectorAll("nav button")) {
  tab.addEventListener("click", () => showView(tab.dataset.view));
}
find("[data-view=clusters]").hidden = !oneTable;
find("#records select").append(...ROW_FILTERS.map(([name]) => element("option", "", name)));
find("#records .bar").addEventListener("input", showRecords);
find("#clusters .bar").addEventListener("input", showClusters);
find("#back").addEventListener("click", QUESTION_KEYS.get("k"));
find("#next").addEventListener("click", QUESTION_KEYS.get("j"));
find("#undo").addEventListener("click", undo);
find("#download").addEventListener("click", download);
document.addEventListener("keydown", onKey);
document.addEventListener("marked", showMarks);
sayWhatIsLeftOut();
showMarks();
showView("questions");
