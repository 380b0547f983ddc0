// The labels: this run's, and the marks made here, which the browser keeps.

const STORE = `jaxsp ${run.key}`;
const keyOf = (ids) => JSON.stringify(oneTable ? [...ids].sort() : ids);
const NO_MARK = { label: null, decision: "" };
// A label is 1, 0, or null if it is withdrawn. Those of one decision about a cluster share its name.
const earlier = new Map(
  (run.labels ?? []).map(([a, b, label, decision]) => [keyOf([a, b]), { label, decision }]),
);
const marks = new Map(storedMarks());
const undoable = [];
let unsaved = false;

function storedMarks() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORE)) ?? [];
    return stored.map(([key, label, decision = ""]) => [key, { label, decision }]);
  } catch {
    return [];
  }
}

const markOf = (ids) => marks.get(keyOf(ids)) ?? earlier.get(keyOf(ids)) ?? NO_MARK;
const labelOf = (ids) => markOf(ids).label;

function allLabels() {
  const entries = [...new Map([...earlier, ...marks])];
  return entries.map(([key, mark]) => ({ ids: JSON.parse(key), ...mark }));
}

function applyMarks(changes) {
  for (const [ids, label, decision = ""] of changes) {
    const key = keyOf(ids);
    marks.delete(key);
    if (label !== (earlier.get(key) ?? NO_MARK).label) marks.set(key, { label, decision });
  }
  try {
    const stored = [...marks].map(([key, { label, decision }]) => [key, label, decision]);
    localStorage.setItem(STORE, JSON.stringify(stored));
  } catch {
    unsaved = true;
    notify("This browser cannot keep your marks. Download them before you close the page.");
  }
  document.dispatchEvent(new Event("marked"));
}

// One step that can be undone, made of [ids, label, decision] changes.
function mark(changes, afterUndo = () => {}) {
  const before = changes.map(([ids]) => [ids, labelOf(ids), markOf(ids).decision]);
  undoable.push({ changes: before, afterUndo });
  applyMarks(changes);
}

function undo() {
  const step = undoable.pop();
  if (!step) return;
  applyMarks(step.changes);
  step.afterUndo();
}

// The ' keeps an id such as =1+1 text in a spreadsheet, and jaxsp takes it off again.
const csvCell = (id) => `"${id.replace(/^[=+@-]/, "'$&").replaceAll('"', '""')}"`;

// An index keeps its labels, so it must be told of those that no longer hold.
function withdrawals() {
  const changed = [...marks.keys()].filter((key) => run.ofAnIndex && earlier.has(key));
  return changed.map((key) => ({ ...earlier.get(key), ids: JSON.parse(key), label: "withdraw" }));
}

function labelsAsCsv() {
  const given = [...withdrawals(), ...allLabels().filter(({ label }) => label !== null)];
  const hasDecisions = given.some(({ decision }) => decision);
  const ofRow = run.withSources ? ["source", "id"] : ["id"];
  const header = ["left", "right"].flatMap((side) => ofRow.map((name) => `${side}_${name}`));
  const lines = given.map(({ ids, label, decision }) => {
    const cells = [...ids.flatMap(sourceAndId).map(csvCell), label];
    return hasDecisions ? [...cells, csvCell(decision)] : cells;
  });
  header.push(...(hasDecisions ? ["label", "decision"] : ["label"]));
  return [header, ...lines].map((cells) => `${cells}\n`);
}

function download() {
  const link = element("a");
  link.href = URL.createObjectURL(new Blob(labelsAsCsv(), { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
  unsaved = false;
}

// Another tab with the same page has marked something.
window.addEventListener("storage", (event) => {
  if (event.key !== STORE) return;
  marks.clear();
  for (const [key, mark] of storedMarks()) marks.set(key, mark);
  document.dispatchEvent(new Event("marked"));
});
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
