// The views, the keys, and what follows a mark.

const VIEWS = {
  questions: showQuestion,
  records: showRecords,
  clusters: showClusters,
  summary: showThreshold,
  labels: showLabels,
};
const QUESTION_KEYS = new Map([
  ["y", () => answerByKey(1)],
  ["n", () => answerByKey(0)],
  ["j", () => showQuestion(position + 1)],
  ["k", () => showQuestion(position - 1)],
]);
const COMMON_KEYS = new Map([
  ["u", undoAndShow],
  ["d", download],
]);

function showView(name) {
  for (const tab of document.querySelectorAll("nav button")) {
    tab.setAttribute("aria-pressed", tab.dataset.view === name);
    find(`#${tab.dataset.view}`).hidden = tab.dataset.view !== name;
  }
  find("#legend").hidden = name === "clusters";
  find("#refusal").textContent = "";
  VIEWS[name]();
  window.scrollTo(0, 0);
}

function showMarks() {
  const [count, aside] = [byDecision(newMarks(state)).length, byDecision(setAside()).length];
  find("#count").textContent = counted(count, "new mark");
  find("#undo").disabled = !undoable.length;
  find("#clear").disabled = !count;
  find("#set-aside").hidden = !aside;
  find("#set-aside b").textContent = counted(aside, "earlier mark");
  document.querySelectorAll("article.pair").forEach(showLabel);
  if (!find("#clusters").hidden) showClusters(true);
  if (!find("#labels").hidden) find("#progress").textContent = outlook();
}

// A withdrawn label stays listed until the view is shown again, but one that returns must appear.
function undoAndShow() {
  undo();
  if (!find("#labels").hidden) showLabels(true);
}

function onKey(event) {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (modified || event.repeat || event.target.matches("[type=search], select")) return;
  // A layout without Latin letters goes by where the key is.
  const isLatin = /^[a-z]$/i.test(event.key);
  const letter = (isLatin ? event.key : event.code.replace("Key", "")).toLowerCase();
  const action =
    COMMON_KEYS.get(letter) || (!find("#questions").hidden && QUESTION_KEYS.get(letter));
  if (!action) return;
  event.preventDefault();
  action();
}

function sayWhatIsAmiss() {
  const total = run.tables.reduce((sum, table) => sum + table.total, 0);
  if (chosenRows.length < total) {
    const held = `${number(chosenRows.length)} most doubtful of ${number(total)} rows`;
    const text = `To stay small, this page holds only the ${held}. The output has all the results.`;
    for (const note of document.querySelectorAll(".left-out")) note.textContent = text;
  }
  if (run.onlyChanges) {
    const text = "This page holds only the index's changed rows, and the clusters near them.";
    for (const note of document.querySelectorAll(".left-out")) note.append(` ${text}`);
  }
  if (run.labels === null) {
    notify(
      "This run's labels are too many for a page. Add the rows of the download to their file.",
    );
  }
  const objection = newMarks(state).length && objectionTo(labelsOf(state));
  if (objection)
    notify("The marks that this browser kept conflict with this run's labels. See Your labels.");
}

for (const tab of document.querySelectorAll("nav button")) {
  tab.addEventListener("click", () => showView(tab.dataset.view));
}
find("[data-view=clusters]").hidden = !oneTable;
find("#records select").append(...ROW_FILTERS.map(([name]) => element("option", "", name)));
find("#records > .bar").addEventListener("input", showRecords);
find("#cluster-search").addEventListener("input", () => showClusters());
find("#clear").addEventListener("click", clearMarks);
find("#use-set-aside").addEventListener("click", () => settleSetAside(true));
find("#forget-set-aside").addEventListener("click", () => settleSetAside(false));
find("#back").addEventListener("click", QUESTION_KEYS.get("k"));
find("#next").addEventListener("click", QUESTION_KEYS.get("j"));
find("#undo").addEventListener("click", undoAndShow);
find("#download").addEventListener("click", download);
document.addEventListener("keydown", onKey);
document.addEventListener("marked", showMarks);
// A cluster's buttons stay in view just below the header, which may wrap.
new ResizeObserver(() => {
  document.body.style.setProperty("--header", `${find("header").offsetHeight}px`);
}).observe(find("header"));
load();
if (state.marks.size || runLabels.length) save();
position = nextUnanswered(0);
setUpThresholds();
sayWhatIsAmiss();
showMarks();
showView("questions");
