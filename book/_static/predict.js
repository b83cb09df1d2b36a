// Hides the rest of a lesson while it would give a result away. With no script, all of it shows,
// and a reply waits for its fold to be opened.
document.addEventListener("DOMContentLoaded", () => {
  const article = document.querySelector("article");
  if (!article) return; // the search page
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const button = (textContent, onclick) => element("button", {type: "button", textContent, onclick});

  /** Everything in the lesson that comes after this element. */
  function following(start) {
    const found = [];
    for (let level = start; level !== article; level = level.parentElement) {
      for (let next = level.nextElementSibling; next; next = next.nextElementSibling) found.push(next);
    }
    return found;
  }

  function question(cell) {
    const form = cell.querySelector(".rl-question");
    let last = cell;
    const folds = [];
    while (last.nextElementSibling?.matches(".cell")) {
      last = last.nextElementSibling;
      folds.push(...last.querySelectorAll(":scope > details"));
    }
    const reply = element("div", {className: "rl reply", ariaLive: "polite"});
    (folds[0] ?? last).before(reply);
    cell.classList.add("scripted");
    const pause = {last, folds, start: reply, text: "Guess first. The lesson goes on from here.", action: "Skip the question"};
    pause.refresh = () => {
      const guess = form.elements.answer.value;
      if (!guess) return;
      Object.assign(pause, {text: "Your guess is recorded.", action: "Show what happened"});
      if (pause.isPassed) reply.replaceChildren(form.querySelector(`.${guess} > p`).cloneNode(true));
    };
    form.addEventListener("change", () => update());
    return pause;
  }

  const trial = last => ({last, folds: [], text: "Try it above first: what follows gives the results away.", action: "Go on"});

  const pauses = [...article.querySelectorAll(".tag_predict, .tag_explore, .cell:has(.rl-crash)")]
    .filter(cell => cell.querySelector("form"))
    .map(cell => (cell.matches(".tag_predict") ? question : trial)(cell));
  if (!pauses.length) return;
  const bar = element("div", {className: "pause"});
  let passed = history.state?.passed ?? 0; // kept for Back and for a reload

  function update(count = passed) {
    passed = Math.min(Math.max(passed, count), pauses.length);
    history.replaceState({...history.state, passed}, "");
    pauses.forEach((pause, number) => {
      if (number < passed && !pause.isPassed) for (const fold of pause.folds) fold.open = true;
      pause.isPassed = number < passed;
      for (const fold of pause.folds) fold.hidden = !pause.isPassed;
      pause.refresh?.();
    });
    bar.remove();
    for (const part of article.querySelectorAll("[hidden=until-found]")) part.hidden = false;
    const pause = pauses[passed];
    if (!pause) return;
    // The browser's own search still finds what is hidden in this way.
    for (const part of following(pause.last)) part.setAttribute("hidden", "until-found");
    bar.replaceChildren(
      button(pause.action, () => goOn(passed + 1)),
      element("span", {textContent: pause.text}),
      button("Show the whole lesson", () => goOn(Infinity)),
    );
    pause.last.after(bar);
  }

  function goOn(count) {
    const pause = pauses[passed];
    const start = pause.start ?? following(bar)[0] ?? pause.last;
    update(count);
    start.tabIndex = -1;
    start.focus({preventScroll: true});
    start.scrollIntoView({block: pause.start ? "start" : "nearest"});
  }

  const linked = () => document.getElementById(decodeURIComponent(location.hash.slice(1)));

  function followLink() {
    const target = linked();
    const before = pauses.filter(pause => following(pause.last).some(part => part.contains(target)));
    if (before.length <= passed) return;
    update(before.length);
    target.scrollIntoView();
  }

  // Fired for a link too. The browser does not say where a search found its match.
  article.addEventListener("beforematch", ({target}) => target.contains(linked()) ? followLink() : update(Infinity));
  addEventListener("hashchange", followLink);
  addEventListener("beforeprint", () => update(Infinity));
  update();
  followLink();
});
