// Clusters as they will be after the marks, and the buttons that correct them.

const inOneCluster = ({ rows: [a, b], linked }) =>
  oneTable && (linked || originOf(a) === originOf(b));
const byProbability = (a, b) => b.probability - a.probability;
const likeliest = pairs
  .filter(inOneCluster)
  .sort(byProbability)
  .map((pair) => pair.rows);
const rowsOnPage = grouped(rows, (row) => row.cluster);
const familiesByState = new WeakMap();
const shownMembers = new Set();
let cardsInView = new Map(); // by what each shows, so that a mark leaves the others as they are

const isWhole = (part) => part.every((row) => rowsOnPage.get(row.cluster).length > row.links);
const decisionName = (kind, row) => `${kind} ${shownId(row.id)}`;

// The part that this one was taken out of or split from, unless it has joined other rows since.
function homeOf(part, earlierParts) {
  const hasItsOrigin = (row) => originOf(row) === originOf(part[0]);
  return part.every(hasItsOrigin) && earlierParts.find((other) => other.some(hasItsOrigin));
}

// The least sure first. In a family, the parts that stayed come before those that left.
function sortedFamilies() {
  const labels = labelsOf(state);
  const names = new Set(labels.filter((one) => !isMatch(one)).map(({ decision }) => decision));
  const isNamed = (row) => ["take out", "split"].some((kind) => names.has(decisionName(kind, row)));
  const units = unitsOf(labels);
  const families = familiesOf(state, rows, likeliest).map((parts) => {
    if (parts[1]) parts.sort((a, b) => a.some(isNamed) - b.some(isNamed) || b.length - a.length);
    const members = parts.flat();
    const weakest = members.reduce((least, row) => Math.min(least, row.links ? row.fit : 1), 1);
    const confirmed = parts.map((part) =>
      part.every(({ id }) => units.head(id) === units.head(part[0].id)),
    );
    return { parts, members, weakest, confirmed };
  });
  return families.sort((a, b) => a.weakest - b.weakest);
}

// Finding them takes a third of a second on a full page, and every key of a search needs them.
function presentFamilies() {
  if (!familiesByState.has(state)) familiesByState.set(state, sortedFamilies());
  return familiesByState.get(state);
}

function decide(row, changes) {
  if (!mark(changes)) return;
  const card = [...cardsInView.values()].find(({ members }) => members.includes(row));
  const { top, bottom } = card?.getBoundingClientRect() ?? {};
  if (top > window.innerHeight || bottom < 0) card.scrollIntoView();
}

function clusterName(part) {
  const numbers = [...new Set(part.map((row) => row.cluster))];
  const named = numbers.length > 3 ? [...numbers.slice(0, 3), "…"] : numbers;
  return `Cluster${numbers[1] === undefined ? "" : "s"} ${named.join(" + ")}`;
}

// With no query, it offers the card's other parts, and those of the likeliest candidates.
function joinChooser(family, part) {
  const every = presentFamilies().flatMap(({ parts }) => parts.map((rows) => ({ parts, rows })));
  const others = every.filter(({ rows }) => !rows.includes(part[0]));
  const holding = new Map(others.flatMap((other) => other.rows.map((row) => [row, other])));
  const candidates = part.flatMap((row) => row.pairs).sort(byProbability);
  const near = [...family.members, ...candidates.flatMap((pair) => pair.rows)];
  const nearest = new Set(near.map((row) => holding.get(row)));
  nearest.delete(undefined);

  function join({ parts, rows }) {
    const both = [...part, ...rows];
    const around = parts.flat().includes(part[0]) ? parts : [...family.parts, ...parts];
    const neighbours = around.filter(([first]) => !both.includes(first));
    decide(part[0], asOne(state, decisionName("join", part[0]), both, neighbours));
  }
  function describe({ rows }, query) {
    const name = `${clusterName(rows)}, ${counted(rows.length, "row")}: `;
    return element("span", "", name, rowSummary(searched(rows, query)[0]));
  }
  return chooser("Search by cluster number, id or text", "Join", (query) => {
    const found = query ? searched(others, query, ({ rows }) => rows) : [...nearest];
    return found.map((other) => ({
      describe: () => describe(other, query),
      choose: () => join(other),
    }));
  });
}

function partHeading(part, hasLeft, isConfirmed) {
  const howItLeft = part.length > 1 ? "Split off" : "Taken out";
  const name = hasLeft ? howItLeft : clusterName(part);
  const verdict = isConfirmed ? "Confirmed. " : "";
  const cut = isWhole(part)
    ? ""
    : `It has ${number(part[0].links + 1)} rows, too many for this page to split.`;
  return [
    element("b", "", `${name}: ${counted(part.length, "row")}`),
    element("span", "note verdict", verdict, cut),
  ];
}

function partElement(family, k, common) {
  const part = family.parts[k];
  const home = homeOf(part, family.parts.slice(0, k));
  const isConfirmed = family.confirmed[k] && part.length > 1;
  const neighbours = family.parts.filter((other) => other !== part);
  const [ticked, canSplit] = [new Set(), part.length > 1 && isWhole(part)];
  function separate(leaving) {
    const name = decisionName(leaving[1] ? "split" : "take out", leaving[0]);
    decide(part[0], separated(state, name, part, leaving, neighbours, run.rules.length > 0));
  }
  function confirm() {
    decide(part[0], asOne(state, decisionName("confirm", part[0]), part, neighbours));
  }
  function putBack() {
    const name = decisionName("join", part[0]);
    const others = neighbours.filter((other) => other !== home);
    decide(part[0], reunited(state, name, [...home, ...part], others));
  }
  const search = element("div");
  function toggleSearch() {
    if (search.firstChild) search.replaceChildren();
    else search.append(joinChooser(family, part));
    search.querySelector("input")?.focus();
  }
  const split = Object.assign(
    button("Split off the ticked rows", () => separate([...ticked])),
    { disabled: true },
  );
  function controls(row) {
    const box = Object.assign(element("input"), {
      type: "checkbox",
      ariaLabel: `Tick row ${shownId(row.id)}`,
    });
    box.addEventListener("change", () => {
      ticked[box.checked ? "add" : "delete"](row);
      split.disabled = !ticked.size || ticked.size === part.length;
    });
    const takeOut = canSplit && button("Take out", () => separate([row]), "more");
    const fit = row.links ? element("span", "fit", row.fit.toFixed(2)) : "";
    return [element("label", "bar", canSplit && box, rowName(row)), fit, takeOut];
  }
  const actions = [
    !family.confirmed[k] && button("Confirm", confirm),
    home &&
      Object.assign(button("Put back", putBack), { title: `With row ${shownId(home[0].id)}` }),
    canSplit && part.length > 2 && split,
    button("Join with…", toggleSearch),
  ];
  const top = element(
    "div",
    "bar actions",
    partHeading(part, home, isConfirmed),
    element("span", "answers bar", actions),
  );
  const made = element(
    "div",
    "part",
    top,
    search,
    memberTable(part, common, controls, shownMembers),
  );
  made.dataset.confirmed = isConfirmed;
  return made;
}

function familyCard(family) {
  const common = commonValues(family.members, [...new Set(run.tables[0].compared.flat())]);
  const parts = family.parts.map((_, k) => partElement(family, k, common));
  return Object.assign(element("article", "cluster", parts), { members: family.members });
}

// A row with no duplicate is listed only if it is searched for.
function showClusters(keepsPlace = false) {
  const [query, before] = [find("#cluster-search").value, cardsInView];
  const isListed = ({ members }) => members.length > 1 && members.some((row) => row.chosen);
  const families = presentFamilies().filter((family) => query.trim() || isListed(family));
  cardsInView = new Map();
  function render(family) {
    const key = JSON.stringify([family.parts.map(idsIn), family.confirmed]);
    cardsInView.set(key, before.get(key) ?? familyCard(family));
    return cardsInView.get(key);
  }
  const found = searched(families, query, ({ members }) => members);
  showInPages(find("#clusters .content"), found, render, "cluster", keepsPlace);
}

function showClusterOf(row) {
  find("#cluster-search").value = shownId(row.id);
  showView("clusters");
}
