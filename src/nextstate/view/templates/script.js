// Search and "next problem" in an episode, and the playground's form. Pages can be read without this.
const isWide = matchMedia("(min-width: 900px)");

function layOutOutlines() {
  for (const outline of document.querySelectorAll(".outline")) outline.open = isWide.matches;
}

// Returns the step after the one in view that passes the test. After the last one it starts again.
// An episode's opening and its ending count as steps.
function nextStep(episode, test, direction = 1) {
  const steps = [...episode.querySelectorAll(".searched")];
  const top = isWide.matches ? 0 : episode.querySelector("aside").getBoundingClientRect().bottom;
  const inView = steps.filter((step) => {
    const box = step.getBoundingClientRect();
    return box.bottom > top && box.top < innerHeight;
  });
  const current = inView.find((step) => step.matches(":target") || step.querySelector(":target"));
  const first = current ? steps.indexOf(current) + direction : Math.max(steps.indexOf(inView[0]), 0);
  for (let count = 0; count < steps.length; count++) {
    const step = steps.at((first + direction * count) % steps.length);
    if (test(step)) return step;
  }
}

function goTo(step, control) {
  location.replace("#" + (step.querySelector(".turn") ?? step).id);
  control.focus({ preventScroll: true });
}

// Returns a step's text nodes, without the viewer's own labels.
function textsOf(step) {
  const texts = [];
  const walker = document.createTreeWalker(step, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest("h3, summary, button")) texts.push(walker.currentNode);
  }
  return texts;
}

function mentions(step, words) {
  return textsOf(step).map((text) => text.data).join("").toLowerCase().includes(words);
}

function filterOutline(episode, words) {
  const items = episode.querySelectorAll(".outline li");
  const steps = episode.querySelectorAll(".step");
  let found = 0;
  steps.forEach((step, index) => {
    items[index].hidden = !mentions(step, words);
    if (!items[index].hidden) found++;
  });
  const isOutsideTurns = [...episode.querySelectorAll(".searched:not(.step)")].some((part) => mentions(part, words));
  const summary = `${found} of ${steps.length} turns${isOutsideTurns ? ", and before or after them" : ""}`;
  episode.querySelector("output").value = words ? summary : "";
  CSS.highlights?.clear();
}

// Marks the words in a step, and brings the first place into view, even from inside a fold.
function highlight(step, words) {
  const ranges = [];
  for (const node of textsOf(step)) {
    const text = node.data.toLowerCase();
    for (let at = text.indexOf(words); at >= 0; at = text.indexOf(words, at + words.length)) {
      const range = new Range();
      range.setStart(node, Math.min(at, node.length));
      range.setEnd(node, Math.min(at + words.length, node.length));
      ranges.push(range);
    }
  }
  if (!ranges.length) return;
  CSS.highlights?.set("found", new Highlight(...ranges));
  let fold = ranges[0].startContainer.parentElement.closest("details");
  while (fold) {
    fold.open = true;
    fold = fold.parentElement.closest("details");
  }
  const box = ranges[0].getBoundingClientRect();
  if (box.top < 60 || box.bottom > innerHeight) scrollBy(0, box.top - innerHeight / 2);
}

function markCurrentTurn() {
  document.querySelector(".outline [aria-current]")?.removeAttribute("aria-current");
  const turn = document.querySelector(".turn:target");
  const link = turn?.closest(".episode").querySelector(`.outline a[href="#${turn.id}"]`);
  if (!link) return;
  link.setAttribute("aria-current", "true");
  const list = link.closest("ol");
  list.scrollTop = link.offsetTop - list.clientHeight / 2;
}

document.addEventListener("click", ({ target }) => {
  const episode = target.closest(".episode");
  if (target.matches(".next-problem")) {
    goTo(nextStep(episode, (step) => step.matches(".has-problem")), target);
  } else if (target.closest(".outline a")) {
    target.closest(".outline").open = isWide.matches;
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.matches(".search")) {
    filterOutline(target.closest(".episode"), target.value.toLowerCase());
  } else if (target.matches(".tool-choice")) {
    target.form.elements.arguments.value = target.selectedOptions[0].dataset.arguments;
  }
});

document.addEventListener("keydown", ({ target, key, shiftKey }) => {
  if (key !== "Enter" || !target.matches(".search") || !target.value) return;
  const words = target.value.toLowerCase();
  const step = nextStep(target.closest(".episode"), (step) => mentions(step, words), shiftKey ? -1 : 1);
  if (!step) return;
  goTo(step, target);
  highlight(step, words);
});

addEventListener("hashchange", markCurrentTurn);
isWide.addEventListener("change", layOutOutlines);
addEventListener("load", markCurrentTurn);
layOutOutlines();
