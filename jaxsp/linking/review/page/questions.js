// The pairs to label, one at a time, so that a key can only mark the pair in view.

const questions = excerpt.questions.map((place) => pairs[place]);
const isAnswered = (pair) => labelOf(idsOf(pair)) !== null;
let position = questions.findLastIndex(isAnswered) + 1;

function endOfQuestions() {
  if (!questions.length) return element("p", "notice", "There are no pairs left to ask about.");
  const skipped = questions.filter((pair) => !isAnswered(pair)).length;
  const text = `That was the last pair, and you skipped ${number(skipped)}. Download your labels, and give the file as --labels on the next run.`;
  return element("p", "notice", text);
}

function showQuestion(wanted = position) {
  position = Math.max(0, Math.min(wanted, questions.length));
  const pair = questions[position];
  find("#questions .content").replaceChildren(pair ? pairCard(pair, answer) : endOfQuestions());
  find("#position").textContent = pair ? `Pair ${position + 1} of ${questions.length}` : "The end";
  find("#back").disabled = position === 0;
  find("#next").disabled = !pair;
}

function answer(label) {
  const asked = position;
  mark([[idsOf(questions[asked]), label]], () => showQuestion(asked));
  showQuestion(asked + 1);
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
