// A pair: its two rows, why it scored as it did, and its label.

const FULL_BAR = 10; // log-odds
const FORBIDDEN = -500; // a share below this comes from a rule, or from having nothing to compare
const CERTAIN = 300; // and one above this from a rule of same_if

const signed = (value) => (value > 0 ? "+" : value < 0 ? "−" : "") + Math.abs(value).toFixed(1);

function shareElement(value, remark) {
  const bar = element("div", value > 0 ? "for" : "against");
  bar.style.width = `${50 * Math.min(Math.abs(value) / FULL_BAR, 1)}%`;
  const text = value < FORBIDDEN ? "never" : value > CERTAIN ? "always" : signed(value);
  const amount = element("span", "", text);
  const track = element("div", "track", bar);
  return element("div", "share", amount, track, remark && element("small", "note", remark));
}

function barHeading() {
  const sides = [
    element("span", "says-against", "◂ against"),
    element("span", "says-for", "for ▸"),
  ];
  return element("div", "share", element("span"), element("small", "sides", sides));
}

const line = (name, ...cells) =>
  element("div", "line", element("div", "note", isolated(name)), cells);

function columnLine(rows, name, column, pair) {
  const sides = rows.map((row) => comparedCells(row, column));
  const state = pair?.states[column] ?? "~";
  const cells = sides.map((texts, side) => {
    const other = sides[1 - side].join(" ");
    const pieces = texts.map((text) =>
      isolated(state === "~" && other ? withDifferences(text, other) : text),
    );
    return cellElement(texts.join(" "), separatedBy(" ", pieces));
  });
  if (!pair) return line(name, ...cells);
  const [share, rarity] = pair.shares.slice(1 + 2 * column);
  let remark = rarity >= 0.1 && `${signed(rarity)} of it for a rare value`;
  if (state === "-") remark = "missing, so no evidence";
  if (state === "x") remark = "swapped with another column";
  return line(name, ...cells, shareElement(share + rarity, remark));
}

function uncomparedLine(rows) {
  const sides = rows.map((row) => {
    const table = tableOf(row);
    const filled = uncomparedColumns(table).filter((place) => row.cells[place]);
    const named = filled.map((place) => [table.columns[place], row.cells[place]]);
    const lines = named.map((texts) => element("span", "", separatedBy(": ", texts.map(isolated))));
    return filled.length ? cellElement(named.join("\n"), separatedBy("\n", lines)) : element("div");
  });
  return sides.some((side) => side.children.length) && line("not compared", ...sides);
}

function contextLines(pair) {
  const explained = (name, text, share) =>
    line(name, element("div", "note across", text), shareElement(share));
  const ofRules = pair.shares.slice(1 + 2 * run.compared.length);
  const rules = run.rules.map(
    (rule, k) => ofRules[k] > 0 && explained("same if", `Both have the same ${rule}`, ofRules[k]),
  );
  return [
    ...rules,
    explained("rivals", "Other rows that fit either of these", pair.shares.at(-1)),
    explained("baseline", "Where every pair starts, before any column is seen", pair.shares[0]),
  ];
}

function comparisonLines(rows, pair) {
  const names = rows.map((row) =>
    element("b", "", rowName(row), " in ", isolated(tableOf(row).name)),
  );
  return [
    line("row", ...names, pair && barHeading()),
    ...run.compared.map((name, column) => columnLine(rows, name, column, pair)),
    ...(pair ? contextLines(pair) : []),
    uncomparedLine(rows),
  ];
}

function answerButtons(answer) {
  const buttons = [1, 0].map((label) => {
    const made = button(label ? "Match" : "Not a match", () => answer(label));
    made.dataset.answer = label;
    return made;
  });
  return element("span", "answers bar", buttons);
}

function showLabel(card) {
  const { label } = labelOn(state, card.ids);
  card.dataset.label = label ?? "";
  const isPending = label !== null && label !== earlierLabel(state, card.ids).label;
  card.querySelector(".pending").textContent = isPending
    ? "Your mark applies from the next run."
    : "";
  for (const choice of card.querySelectorAll("[data-answer]")) {
    choice.setAttribute("aria-pressed", choice.dataset.answer === String(label));
  }
}

// Pressing the button of the present label withdraws it.
const toggleLabel = (ids) => (label) =>
  mark([labelled(ids, label === labelOn(state, ids).label ? null : label)]);

// The page may have no score for the pair, or not even its rows.
function pairCard(ids, answer = toggleLabel(ids)) {
  const pair = pairWith(ids);
  const rows = pair?.rows ?? rowsWith(ids);
  const heading = pair
    ? [
        element("b", "", `Probability ${probabilityText(pair.probability)}`),
        element("span", "note", outcomeOf(pair)),
      ]
    : element("b", "", "Rows ", separatedBy(" and ", ids.map(shownId).map(isolated)));
  const top = element("div", "bar", heading, element("b", "pending"), answerButtons(answer));
  const card = element("article", "pair", top, rows.every(Boolean) && comparisonLines(rows, pair));
  card.ids = ids;
  showLabel(card);
  return card;
}
