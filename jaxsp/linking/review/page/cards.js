// A pair: its two rows, why it scored as it did, and its label.

const FULL_BAR = 10; // log-odds
const FORBIDDEN = -500; // a share below this comes from a rule, or from having nothing to compare
const CERTAIN = 300; // and one above this from a rule of same_if

const signed = (value) => (value > 0 ? "+" : value < 0 ? "−" : "") + Math.abs(value).toFixed(1);
const probabilityText = (value) => (value > 0.99 && value < 1 ? value.toFixed(4) : value.toFixed(2));

function shareElement(value, remark) {
  const bar = element("div", value > 0 ? "for" : "against");
  bar.style.width = `${50 * Math.min(Math.abs(value) / FULL_BAR, 1)}%`;
  const text = value < FORBIDDEN ? "never" : value > CERTAIN ? "always" : signed(value);
  const amount = element("span", "", text);
  const track = element("div", "track", bar);
  return element("div", "share", amount, track, remark && element("small", "note", remark));
}

const line = (name, ...cells) => element("div", "line", element("div", "note", name), cells);

function columnLine(pair, name, column) {
  const texts = pair.rows.map((row) => comparedText(row, column));
  const state = pair.states[column];
  const cells = texts.map((text, side) =>
    cellElement(text, state === "~" ? withDifferences(text, texts[1 - side]) : [text]),
  );
  const [share, rarity] = pair.shares.slice(1 + 2 * column);
  let remark = rarity >= 0.1 && `${signed(rarity)} of it for rarity`;
  if (state === "-") remark = "missing, so no evidence";
  if (state === "x") remark = "taken as swapped with another column";
  return line(name, ...cells, shareElement(share + rarity, remark));
}

function uncomparedLine(pair) {
  const sides = pair.rows.map((row) => {
    const table = tableOf(row);
    const filled = uncomparedColumns(table).filter((place) => row.cells[place]);
    const text = filled.map((place) => `${table.columns[place]}: ${row.cells[place]}`).join("\n");
    return text ? cellElement(text) : element("div");
  });
  return sides.some((side) => side.children.length) && line("not compared", ...sides);
}

function betterLink(pair) {
  const [row] = pair.rows;
  const [best] = row.pairs.filter((other) => other !== pair && other.linked).sort(bestFirst);
  if (!best || (pair.linked && best.probability <= pair.probability)) return "";
  const kind = best.probability > pair.probability ? "a better" : "another";
  const partner = shownId(partnerOf(row, best).id);
  return `Row ${shownId(row.id)} has ${kind} link: ${partner}, at ${probabilityText(best.probability)}.`;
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
  const label = labelOf(card.ids);
  card.dataset.label = label ?? "";
  for (const choice of card.querySelectorAll("[data-answer]")) {
    choice.setAttribute("aria-pressed", choice.dataset.answer === String(label));
  }
}

// Pressing the button of the present label withdraws it.
const toggleLabel = (ids) => (label) => mark([[ids, label === labelOf(ids) ? null : label]]);

function labelledCard(ids, heading, lines, answer = toggleLabel(ids)) {
  const top = element("div", "bar", heading, answerButtons(answer));
  const card = element("article", "pair", top, lines);
  card.ids = ids;
  showLabel(card);
  return card;
}

function pairCard(pair, answer) {
  const linked = oneTable ? ["In different clusters", "In one cluster"] : ["Not linked", "Linked"];
  const heading = [
    element("b", "", `Probability ${probabilityText(pair.probability)}`),
    element("span", "note", `${linked[pair.linked]}. ${betterLink(pair)}`),
  ];
  const explained = (name, text, share) =>
    line(name, element("div", "note across", text), shareElement(share));
  const ofRules = pair.shares.slice(1 + 2 * run.compared.length);
  const rules = run.rules.map(
    (rule, k) => ofRules[k] > 0 && explained("same if", `Both have the same ${rule}`, ofRules[k]),
  );
  const lines = [
    line("row", ...pair.rows.map((row) => element("b", "", `${shownId(row.id)} in ${tableOf(row).name}`))),
    ...run.compared.map((name, column) => columnLine(pair, name, column)),
    ...rules,
    explained("rivals", "The other candidates of these two rows", pair.shares.at(-1)),
    explained("baseline", "Where every pair starts", pair.shares[0]),
    uncomparedLine(pair),
  ];
  return labelledCard(idsOf(pair), heading, lines, answer);
}
