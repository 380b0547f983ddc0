// In plain words, why a pair is linked or not.

const probabilityText = (value) =>
  value > 0.99 && value < 1 ? value.toFixed(4) : value.toFixed(2);
const rowName = (row) => isolated(shownId(row.id));
const otherLinks = (row, pair) => row.pairs.filter((other) => other !== pair && other.linked);

function linkedElsewhere(row, pair) {
  const [best] = otherLinks(row, pair).sort(bestFirst);
  if (!best) return ["row ", rowName(row), " has another link."];
  const kind = best.probability > pair.probability ? "a better" : "another";
  const partner = [rowName(partnerOf(row, best)), `, at ${probabilityText(best.probability)}.`];
  return ["row ", rowName(row), ` has ${kind} link: `, ...partner];
}

function whyNotLinked(pair) {
  const [left, right] = pair.rows;
  if (run.top && left.links >= run.top) return linkedElsewhere(left, pair);
  if (pair.probability < run.threshold) return [`it is below the threshold of ${run.threshold}.`];
  if (run.oneToOne && right.links)
    return ["links are one to one, and ", ...linkedElsewhere(right, pair)];
  if (!pair.candidate) return ["it was not among the candidates."];
  return ["a label on a copy of one of these rows overrules it."];
}

function whyApart(pair) {
  const [one, other] = pair.rows;
  if (one.byModel !== undefined && one.byModel === other.byModel) return "labels keep them apart.";
  if (pair.probability < run.threshold) return `it is below the threshold of ${run.threshold}.`;
  if (!pair.candidate) return "it was not among the candidates.";
  const rules = one.source ? ", or one_per keeps some apart" : "";
  return `the other rows of their clusters are too unlike${rules}.`;
}

// What this run did with the pair.
function outcomeOf(pair) {
  const [apart, together] = oneTable
    ? ["In different clusters", "In one cluster"]
    : ["Not linked", "Linked"];
  if (earlierLabel(state, idsOf(pair)).label === pair.linked) {
    return [`${pair.linked ? together : apart}, by your label.`];
  }
  if (!pair.linked) return [`${apart}: `, ...(oneTable ? [whyApart(pair)] : whyNotLinked(pair))];
  const isIndirect = oneTable && pair.probability < run.threshold;
  return [isIndirect ? `${together}, through other rows.` : `${together}.`];
}
