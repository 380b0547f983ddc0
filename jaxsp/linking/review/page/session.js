// The present state, its copy in the browser's storage, and undoing.

// One store serves every page, and each mark says which rows it is about. So marks outlive a page.
const STORE = `jaxsp marks on ${oneTable ? "one table" : "two tables"}`;
const MOST_SETTLED = 2000; // marks, of about 20,000 that the storage can hold
const runLabels = (run.labels ?? []).map(([a, b, label, name]) => labelled([a, b], label, name));
const undoable = [];
let state = startingState(oneTable, runLabels);
let notInUse = [];
let unsaved = false;

// A 53-bit hash of the row's cells, or null if the row is not on this page.
function fingerprint(row) {
  if (!row) return null;
  let [low, high] = [0x811c9dc5, 0x9e3779b9];
  for (const character of JSON.stringify(row.cells)) {
    low = Math.imul(low ^ character.codePointAt(0), 0x01000193);
    high = Math.imul(high ^ character.codePointAt(0), 0x85ebca6b) ^ (high >>> 13);
  }
  return (low >>> 0) + (high >>> 11) * 2 ** 32;
}

const printsOf = (ids) => rowsWith(ids).map((row) => row && (row.print ??= fingerprint(row)));

function isOfTheseRows(mark) {
  const same = (print, side) => print && print === mark.prints[side];
  return mark.rowsKey === run.rowsKey || printsOf(mark.ids).every(same);
}

function stamped({ ids, label, decision }) {
  const { rowsKey, labelsKey } = run;
  return {
    ids,
    label,
    decision,
    prints: printsOf(ids),
    rowsKey,
    labelsKey,
    page: location.pathname,
  };
}

// Marks that were made in this file, when it showed other rows.
const setAside = () =>
  notInUse.filter(
    (mark) =>
      mark.page === location.pathname &&
      mark.label !== null &&
      !mark.settled &&
      !isOfTheseRows(mark),
  );

function load() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORE)) ?? [];
    [state, notInUse] = restored(state, stored, isOfTheseRows, run.labelsKey);
  } catch {
    // Without storage there is nothing to restore. Saving says so.
  }
}

function save() {
  try {
    const settled = notInUse.filter((mark) => mark.settled).slice(-MOST_SETTLED);
    const kept = [...settled, ...notInUse.filter((mark) => !mark.settled)];
    localStorage.setItem(STORE, JSON.stringify([...kept, ...state.marks.values()]));
  } catch {
    unsaved = true;
    notify("This browser cannot keep your marks. Download them before you close the page.");
  }
}

// A change also replaces any settled mark on its pair, which might otherwise apply again.
function apply(changes) {
  const keys = new Set(changes.map(({ ids }) => keyOf(state, ids)));
  notInUse = notInUse.filter((mark) => !(keys.has(keyOf(state, mark.ids)) && isOfTheseRows(mark)));
  state = withMarks(state, changes.map(stamped));
  save();
  document.dispatchEvent(new Event("marked"));
}

// Why the next run would refuse these labels, if it would.
function objectionTo(labels) {
  if (oneTable && contradictEachOther(labels)) {
    return "That contradicts your other labels. Under Clusters, take a row out or join two.";
  }
  if (oneTable && breaksOnePer(labels, rows))
    return "That would join two rows that one_per keeps apart.";
  if (run.oneToOne && breaksOneToOne(labels)) {
    return "Links are one to one, and one of these rows has a match. Withdraw that first.";
  }
  return "";
}

// One step that can be undone. Says whether it was taken.
function mark(changes, afterUndo = () => {}) {
  const objection = objectionTo(labelsOf(withMarks(state, changes)));
  const isRefused = Boolean(objection) && !objectionTo(labelsOf(state));
  find("#refusal").textContent = isRefused ? `Not marked. ${objection}` : "";
  if (isRefused) return false;
  undoable.push({ changes: undoing(state, changes), afterUndo });
  apply(changes);
  return true;
}

function undo() {
  const step = undoable.pop();
  if (!step) return;
  apply(step.changes);
  step.afterUndo();
}

function settleSetAside(areWanted) {
  const marks = setAside();
  if (areWanted && !mark(marks)) return;
  notInUse = notInUse.filter((mark) => !marks.includes(mark));
  apply([]);
}

// Another tab has marked something, so the steps taken here may no longer undo cleanly.
window.addEventListener("storage", (event) => {
  if (event.key !== STORE) return;
  const before = JSON.stringify(labelsOf(state));
  load();
  if (JSON.stringify(labelsOf(state)) !== before) undoable.length = 0;
  document.dispatchEvent(new Event("marked"));
});
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
