// What labels do to clusters, and the labels that an action needs. Every function is pure.
//
// A unit is the rows that matches connect. A part is the rows that will be one cluster in the next
// run. A family is the parts that belong on one card, since they were together or were split.

const isMatch = ({ label }) => label === 1;
const idsIn = (rows) => rows.map((row) => row.id);

function disjointSets() {
  const parents = new Map();
  function head(id) {
    const path = [];
    for (; parents.has(id); id = parents.get(id)) path.push(id);
    for (const step of path) parents.set(step, id);
    return id;
  }
  // Says whether they were apart. The first one's head stays.
  function join(one, other) {
    const [kept, gone] = [head(one), head(other)];
    if (kept !== gone) parents.set(gone, kept);
    return kept !== gone;
  }
  return { head, join };
}

function unitsOf(labels) {
  const units = disjointSets();
  for (const { ids } of labels.filter(isMatch)) units.join(...ids);
  return units;
}

// Joins units as `overruling.py` does, unless a non-match or a shared source keeps them apart.
function guardedJoin(units, rows, labels) {
  const facts = new Map();
  function factsOf(id) {
    const head = units.head(id);
    if (!facts.has(head)) facts.set(head, { enemies: [], sources: new Set() });
    return facts.get(head);
  }
  for (const { ids } of labels.filter(({ label }) => label === 0)) {
    ids.forEach((id, side) => factsOf(id).enemies.push(ids[1 - side]));
  }
  for (const row of rows) if (row.source) factsOf(row.id).sources.add(row.source);
  return (...ids) => {
    if (units.head(ids[0]) === units.head(ids[1])) return true;
    ids.sort((a, b) => factsOf(b).enemies.length - factsOf(a).enemies.length);
    const [kept, gone] = ids.map(factsOf);
    if (gone.enemies.some((id) => units.head(id) === units.head(ids[0]))) return false;
    if ([...gone.sources].some((source) => kept.sources.has(source))) return false;
    for (const id of gone.enemies) kept.enemies.push(id);
    for (const source of gone.sources) kept.sources.add(source);
    return units.join(...ids);
  };
}

// The row's cluster by the model alone, before any label.
const originOf = (row) => row.byModel ?? row.cluster;

// Gives each row's cluster before the new marks. The run's labels shaped the run's clusters, so
// where one is withdrawn, the model's own clusters are the start.
function startingClusters(state, rows) {
  const ids = new Set(withdrawalsOf(state).flatMap(({ ids }) => ids));
  const related = disjointSets();
  for (const row of rows) related.join(`run ${row.cluster}`, `model ${originOf(row)}`);
  const groupOf = (row) => related.head(`run ${row.cluster}`);
  const changed = new Set(rows.filter(({ id }) => ids.has(id)).map(groupOf));
  return (row) => (changed.has(groupOf(row)) ? `model ${originOf(row)}` : `run ${row.cluster}`);
}

// The rows, as families of parts. `likeliest` has pairs of rows, the likeliest first.
function familiesOf(state, rows, likeliest) {
  const [labels, startOf] = [labelsOf(state), startingClusters(state, rows)];
  const parts = unitsOf(labels);
  const join = guardedJoin(parts, rows, labels);
  const matched = new Set(labels.filter(isMatch).flatMap(({ ids }) => ids));
  const by = (name) => [...grouped(rows, (row) => row[name])];
  function joinWherePossible(members) {
    const heads = [];
    for (const { id } of members) if (!heads.some((head) => join(head, id))) heads.push(id);
  }
  for (const [record, copies] of by("copies")) {
    if (record && copies.some(({ id }) => matched.has(id))) joinWherePossible(copies);
  }
  for (const [a, b] of likeliest) if (startOf(a) === startOf(b)) join(a.id, b.id);
  for (const members of grouped(rows, startOf).values()) joinWherePossible(members);

  const families = disjointSets();
  for (const { id } of rows) families.join(parts.head(id), id);
  for (const { ids } of labels.filter(({ decision }) => decision)) families.join(...ids);
  for (const [cluster, members] of [...by("cluster"), ...by("byModel")]) {
    if (cluster !== undefined) for (const { id } of members) families.join(members[0].id, id);
  }
  const inParts = [...grouped(rows, ({ id }) => parts.head(id)).values()];
  return [...grouped(inParts, ([first]) => families.head(first.id)).values()];
}

// The labels that make these rows those `parts`, each { rows, held }. Matches tie a part that is
// held. What was apart from the rows among the `neighbours` stays apart from every part.
function restated(labels, decision, parts, neighbours) {
  const partOf = new Map(parts.flatMap((part) => part.rows.map(({ id }) => [id, part])));
  const isFalse = ({ ids, label }) =>
    ids.every((id) => partOf.has(id)) &&
    (partOf.get(ids[0]) === partOf.get(ids[1])) !== (label === 1);
  const changes = labels.filter(isFalse).map(({ ids }) => labelled(ids, null, decision));
  const kept = labels.filter((one) => !isFalse(one));
  const refusals = kept.filter(({ label }) => label === 0).map(({ ids }) => ids);
  const refused = new Set(refusals.filter((ids) => ids.some((id) => partOf.has(id))).flat());
  const enemies = neighbours.filter((rows) => rows.some(({ id }) => refused.has(id)));

  const units = unitsOf(kept);
  const headsOf = (rows) => [...new Set(idsIn(rows).map(units.head))];
  // Two parts that matches do not tie would need a non-match for every pair of their rows.
  const holdsAll = enemies.some((rows) => headsOf(rows).length > 1);
  for (const { rows } of parts.filter(({ held }) => held || holdsAll)) {
    const [first, ...rest] = idsIn(rows);
    for (const id of rest)
      if (units.join(first, id)) changes.push(labelled([first, id], 1, decision));
  }

  const ofUnits = (ids) => JSON.stringify(ids.map(units.head).sort());
  const apart = new Set(refusals.map(ofUnits));
  parts.forEach(({ rows }, k) => {
    const others = [...parts.slice(k + 1).map((part) => part.rows), ...enemies].flatMap(headsOf);
    const needed = headsOf(rows).flatMap((head) => others.map((other) => [head, other]));
    for (const ids of needed)
      if (!apart.has(ofUnits(ids))) changes.push(labelled(ids, 0, decision));
  });
  return changes;
}

// Whether a match, old or new, may be what connects these rows to others.
function restsOnLabels(state, rows) {
  const ids = new Set(idsIn(rows));
  const matches = [...state.earlier.values(), labelsOf(state)].flat().filter(isMatch);
  return matches.some((match) => match.ids.some((id) => ids.has(id)));
}

const spansClusters = (rows) => rows.some((row) => originOf(row) !== originOf(rows[0]));

// Confirms one part, or joins several.
function asOne(state, decision, rows, neighbours) {
  return restated(labelsOf(state), decision, [{ rows, held: true }], neighbours);
}

// The rest are not confirmed, unless it may be the leaving rows that held them together.
function separated(state, decision, rows, leaving, neighbours, hasRules) {
  const gone = new Set(leaving);
  const rest = rows.filter((row) => !gone.has(row));
  const held = hasRules || spansClusters(rest) || restsOnLabels(state, leaving);
  const parts = [
    { rows: leaving, held: true },
    { rows: rest, held },
  ];
  return restated(labelsOf(state), decision, parts, neighbours);
}

// If the model had the rows together, it is enough to withdraw what parted them.
function reunited(state, decision, rows, neighbours) {
  const held = spansClusters(rows) || restsOnLabels(state, rows);
  return restated(labelsOf(state), decision, [{ rows, held }], neighbours);
}

function contradictEachOther(labels) {
  const units = unitsOf(labels);
  return labels.some(({ ids, label }) => label === 0 && units.head(ids[0]) === units.head(ids[1]));
}

function breaksOnePer(labels, rows) {
  const units = unitsOf(labels);
  const sourced = rows.filter((row) => row.source);
  return grouped(sourced, (row) => `${row.source} ${units.head(row.id)}`).size < sourced.length;
}

function breaksOneToOne(labels) {
  const matches = labels.filter(isMatch);
  return [0, 1].some((side) => grouped(matches, ({ ids }) => ids[side]).size < matches.length);
}

// Between two tables: a match, which replaces the other links of its rows on those `sides`.
function relinked(state, ids, links, sides) {
  const matches = labelsOf(state)
    .filter(isMatch)
    .map((match) => match.ids);
  const rivals = [...links, ...matches].filter((other) => sides.some((k) => other[k] === ids[k]));
  return [...rivals.map((other) => labelled(other, 0)), labelled(ids, 1)];
}
