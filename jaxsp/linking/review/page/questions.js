// The pairs to label, one at a time, so that a key can only mark the pair in view.

const questions = excerpt.questions.map((place) => idsOf(pairs[place]));
const isAnswered = (ids) => labelOn(state, ids).label !== null;
let position = 0;

function nextUnanswered(from) {
  const found = questions.findIndex((ids, k) => k >= from && !isAnswered(ids));
  return found < 0 ? questions.length : found;
}

function endOfQuestions() {
  if (!questions.length) return element("p", "notice", "There are no pairs left to ask about.");
  const skipped = questions.filter((ids) => !isAnswered(ids)).length;
  const text =
    "That was the last pair. Download your labels, and give the file as --labels on the next run. ";
  const back = button(`Go to the ${number(skipped)} that you skipped`, () =>
    showQuestion(nextUnanswered(0)),
  );
  return element("p", "notice", text, skipped > 0 && back);
}

function showQuestion(wanted = position) {
  position = Math.max(0, Math.min(wanted, questions.length));
  const ids = questions[position];
  find("#questions .content").replaceChildren(ids ? pairCard(ids, answer) : endOfQuestions());
  find("#position").textContent = ids ? `Pair ${position + 1} of ${questions.length}` : "The end";
  find("#back").disabled = position === 0;
  find("#next").disabled = !ids;
}

function answer(label) {
  const asked = position;
  if (!mark([labelled(questions[asked], label)], () => showQuestion(asked))) return;
  showQuestion(nextUnanswered(asked + 1));
}

// If the pair has been scrolled out of view, the key only brings it back.
function answerByKey(label) {
  const card = find("#questions article");
  if (!card) return;
  const { top, bottom } = card.getBoundingClientRect();
  const covered = Math.max(find("header").getBoundingClientRect().bottom, 0);
  if (bottom > covered && top < window.innerHeight) answer(label);
  find("#questions article")?.scrollIntoView({ block: "nearest" });
}
