// The present state, its copy in the browser's storage, undoing, and the download.

// One store serves every page, and each mark says which rows it is about. So marks outlive a page.
const STORE = `jaxsp marks on ${oneTable ? "one table" : "two tables"}`;
const MOST_SETTLED = 2000; // marks that are kept although a run has had them. Storage holds about 20,000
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

function apply(changes) {
  state = withMarks(state, changes.map(stamped));
  save();
  document.dispatchEvent(new Event("marked"));
}

// Why the next run would refuse these labels, if it would.
function objectionTo(labels) {
  if (oneTable && contradicted(labels).length) {
    return "That contradicts your other labels. Take a row out, or join the clusters, under Clusters.";
  }
  if (oneTable && breaksOnePer(labels, rows))
    return "That would join two rows that one_per keeps apart.";
  if (run.oneToOne && breaksOneToOne(labels)) {
    return "The links are one to one, and one of these rows has a match already. Withdraw that first.";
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

// The ' keeps an id such as =1+1 text in a spreadsheet, and jaxsp takes it off again.
const csvCell = (id) => `"${id.replace(/^[=+@-]/, "'$&").replaceAll('"', '""')}"`;

function labelsAsCsv() {
  const given = [...(run.ofAnIndex ? withdrawalsOf(state) : []), ...labelsOf(state)];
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
  state = afterDownload(state);
  save();
  unsaved = false;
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
