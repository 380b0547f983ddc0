// The labels so far, and whether more would help.

// The model's estimate rests on what it believes already, so it needs answers that could have
// surprised it. This is the number with which the gain from labels was measured.
const ENOUGH_ANSWERS = 50;
const FEW_CHANGES = 0.005; // as a share of the rows

function outlook() {
  const answers = labelsOf(state).filter(({ decision }) => !decision);
  const unused = answers.filter((answer) => isNew(state, answer)).length;
  const recent = unused ? `, ${number(unused)} since this run` : "";
  const hasDecisions = answers.length < labelsOf(state).length;
  const aside = hasDecisions ? " Decisions about clusters hold, but do not count here." : "";
  const sofar = `You have labelled ${counted(answers.length, "pair")}${recent}.${aside}`;
  const open = run.changes.filter((_, k) => !isAnswered(questions[k]));
  if (!questions.length) return `${sofar} No pair is left to ask about.`;
  if (!open.length)
    return `${sofar} No question is left here. Run again with your labels to get more.`;
  if (answers.length < ENOUGH_ANSWERS) {
    const more = Math.min(ENOUGH_ANSWERS - answers.length, open.length);
    return `${sofar} That is too few to tell, so label at least ${number(more)} more.`;
  }
  if (unused > answers.length / 2)
    return `${sofar} Run again with them, and the new page will tell.`;
  const changes = Math.max(
    open.reduce((sum, change) => sum + change),
    0,
  );
  const pairsLeft = counted(open.length, "unanswered pair");
  const decisions = counted(Math.round(changes), "other decision");
  const areFew = changes < Math.max(FEW_CHANGES * run.tables[0].total, 1);
  const verdict = areFew ? "would now teach it little" : "should still help";
  const expected = `The model expects the ${pairsLeft} to change about ${decisions}.`;
  return `${sofar} ${expected} So more labels ${verdict}.`;
}

function decisionCard(labels) {
  const [, kind, id] = labels[0].decision.match(/^(take out|\S+) (.*)/s);
  const together = labels.filter(isMatch).length;
  const apart = counted(labels.length - together, "non-match", "non-matches");
  const tally = `${counted(together, "match", "matches")} and ${apart}`;
  function withdraw() {
    mark(labels.map(({ ids, decision }) => labelled(ids, null, decision)));
    showLabels(true);
  }
  const [row] = rowsWith(labels[0].ids);
  const actions = [
    row && button("Show the cluster", () => showClusterOf(row)),
    button("Withdraw", withdraw),
  ];
  const heading = [
    element("b", "", `Decision: ${kind} `, isolated(id)),
    element("span", "note", tally),
  ];
  return element(
    "article",
    "decision",
    element("div", "bar", heading, element("span", "answers bar", actions)),
  );
}

// The latest first.
function showLabels(keepsPlace = false) {
  const entries = byDecision(labelsOf(state).reverse());
  const card = (labels) => (labels[0].decision ? decisionCard(labels) : pairCard(labels[0].ids));
  showInPages(find("#labels .content"), entries, card, "label", keepsPlace);
  find("#progress").textContent = outlook();
}

function clearMarks() {
  mark(newMarks(state).map(({ ids }) => earlierLabel(state, ids)));
  showLabels();
}
