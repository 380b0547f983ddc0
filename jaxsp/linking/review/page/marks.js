// The labels: this run's, and the marks made here, which the browser keeps.

const STORE = `jaxsp ${run.key}`;
const keyOf = (ids) => JSON.stringify(oneTable ? [...ids].sort() : ids);
const earlier = new Map((run.labels ?? []).map(([a, b, label]) => [keyOf([a, b]), label]));
const marks = new Map(storedMarks()); // 1, 0, or null for an earlier label that is withdrawn
const undoable = [];
let unsaved = false;

function storedMarks() {
  try {
    return JSON.parse(localStorage.getItem(STORE)) ?? [];
  } catch {
    return [];
  }
}

function labelOf(ids) {
  const key = keyOf(ids);
  return (marks.has(key) ? marks.get(key) : earlier.get(key)) ?? null;
}

function allLabels() {
  const entries = [...new Map([...earlier, ...marks])];
  return entries.map(([key, label]) => ({ ids: JSON.parse(key), label }));
}

function applyMarks(changes) {
  for (const [ids, label] of changes) {
    const key = keyOf(ids);
    marks.delete(key);
    if (label !== (earlier.get(key) ?? null)) marks.set(key, label);
  }
  try {
    localStorage.setItem(STORE, JSON.stringify([...marks]));
  } catch {
    unsaved = true;
    notify("This browser cannot keep your marks. Download them before you close the page.");
  }
  document.dispatchEvent(new Event("marked"));
}

// One step that can be undone, made of [ids, label] changes.
function mark(changes, afterUndo = () => {}) {
  undoable.push({ changes: changes.map(([ids]) => [ids, labelOf(ids)]), afterUndo });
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

function download() {
  const given = allLabels().filter(({ label }) => label !== null);
  const lines = given.map(({ ids, label }) => `${ids.map(csvCell)},${label}\n`);
  const link = element("a");
  link.href = URL.createObjectURL(
    new Blob(["left_id,right_id,label\n", ...lines], { type: "text/csv" }),
  );
  link.download = "labels.csv";
  link.click();
  unsaved = false;
}

// Another tab with the same page has marked something.
window.addEventListener("storage", (event) => {
  if (event.key !== STORE) return;
  marks.clear();
  for (const [key, label] of storedMarks()) marks.set(key, label);
  document.dispatchEvent(new Event("marked"));
});
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
