// The page's state: the run's labels, and the marks made here. Every function is pure.
//
// A label is { ids, label, decision }. Its label is 1, 0, or null if it is withdrawn, and those of
// one decision about clusters share its name. A mark replaces the run's label on its pair.

const keyOf = (state, ids) => JSON.stringify(state.oneTable ? [...ids].sort() : ids);
const labelled = (ids, label, decision = "") => ({ ids, label, decision });

// An index may hold one pair in several decisions.
function startingState(oneTable, labels) {
  const earlier = grouped(labels, ({ ids }) => keyOf({ oneTable }, ids));
  return { oneTable, earlier, marks: new Map() };
}

const earlierLabel = (state, ids) =>
  state.earlier.get(keyOf(state, ids))?.[0] ?? labelled(ids, null);
const labelOn = (state, ids) => state.marks.get(keyOf(state, ids)) ?? earlierLabel(state, ids);
const isNew = (state, mark) => mark.label !== earlierLabel(state, mark.ids).label;
const newMarks = (state) => [...state.marks.values()].filter((mark) => isNew(state, mark));

// A mark that says nothing new is kept only to take back one that a download holds.
function withMarks(state, changes) {
  const marks = new Map(state.marks);
  for (const mark of changes) {
    const key = keyOf(state, mark.ids);
    const wasDownloaded = mark.wasDownloaded || marks.get(key)?.wasDownloaded;
    marks.delete(key);
    if (wasDownloaded || isNew(state, mark)) marks.set(key, { ...mark, wasDownloaded });
  }
  return { ...state, marks };
}

const afterDownload = (state) =>
  withMarks(
    state,
    newMarks(state).map((mark) => ({ ...mark, wasDownloaded: true })),
  );

const undoing = (state, changes) => changes.map(({ ids }) => labelOn(state, ids));

// The run's labels that still hold, and then the new ones.
function labelsOf(state) {
  const kept = [...state.earlier.values()].flat();
  const standing = kept.filter(({ ids, label }) => labelOn(state, ids).label === label);
  return [...standing, ...newMarks(state).filter(({ label }) => label !== null)];
}

// The labels of one decision make one entry.
const byDecision = (labels) => [...grouped(labels, (one) => one.decision || one).values()];

// An index keeps its labels, so it must be told of those that no longer hold.
function withdrawalsOf(state) {
  const replaced = newMarks(state).flatMap(({ ids }) => state.earlier.get(keyOf(state, ids)) ?? []);
  return replaced.map((earlier) => ({ ...earlier, label: "withdraw" }));
}

// The stored marks that apply here, and the others. Once a later run has a mark's label, the mark
// is settled. It then applies only to its own run, so that the file of labels can be edited.
function restored(state, stored, isOfTheseRows, labelsKey) {
  const [own, others] = [[], []];
  for (const mark of stored) {
    if (!isOfTheseRows(mark)) others.push(mark);
    else if (mark.labelsKey === labelsKey) own.push(mark);
    else if (!isNew(state, mark)) others.push({ ...mark, settled: mark.wasDownloaded });
    else (mark.settled ? others : own).push(mark);
  }
  return [withMarks({ ...state, marks: new Map() }, own), others];
}

function grouped(items, keyOfItem) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOfItem(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
