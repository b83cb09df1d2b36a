// Hides the rest of a lesson while it would give a result away. progress.js remembers how far the
// reader has got. With no script, all of it shows, and a reply waits for its fold to be opened.
document.addEventListener("DOMContentLoaded", () => {
  const article = document.querySelector("article");
  if (!progress.lesson) return;
  const TRIALS = ".tag_explore, .cell:has(.rl-crash)";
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
    const pause = {last, folds, name: progress.nameOf(form), start: reply, text: "Guess first. The lesson goes on from here.", action: "Skip the question"};
    pause.refresh = () => {
      const guess = form.elements.answer.value;
      if (!guess) return;
      Object.assign(pause, {text: "Your guess is recorded.", action: "Show what happened"});
      if (pause.isPassed) reply.replaceChildren(form.querySelector(`.${guess} > p`).cloneNode(true));
    };
    form.addEventListener("change", () => update());
    return pause;
  }

  function trial(last) {
    const section = last.closest("section");
    const name = `${section?.id} ${[...section?.querySelectorAll(TRIALS) ?? []].indexOf(last)}`;
    return {last, folds: [], name, text: "Try it above first: what follows gives the results away.", action: "Go on"};
  }

  const pauses = [...article.querySelectorAll(`.tag_predict, ${TRIALS}`)]
    .filter(cell => cell.querySelector("form"))
    .map(cell => (cell.matches(".tag_predict") ? question : trial)(cell));
  const bar = element("div", {className: "pause"});
  let passed = 0;

  // What a link from another page, or printing, has shown is not remembered: its questions wait.
  const remembered = () => [...pauses.map(({name}) => progress.hasPassed(name)), false].indexOf(false);
  const remember = count => progress.pass(pauses.slice(0, count).map(({name}) => name));

  // A lesson is finished with its review or, if it has none, when the reader reaches its end.
  const attempts = [...article.querySelectorAll(".rl-review fieldset")];
  const end = new IntersectionObserver(seen => seen.at(-1).isIntersecting && !attempts.length && progress.finish());
  for (const attempt of attempts) {
    attempt.addEventListener("change", () => {
      const isNew = progress.state(progress.lesson.slug) !== "finished";
      if (isNew && attempts.every(each => each.querySelector(":checked"))) progress.finish();
    });
  }

  function update(count = passed) {
    passed = Math.min(Math.max(passed, count), pauses.length);
    while (pauses[passed] && progress.hasPassed(pauses[passed].name)) passed++;
    pauses.forEach((pause, number) => {
      if (number < passed && !pause.isPassed) for (const fold of pause.folds) fold.open = true;
      pause.isPassed = number < passed;
      for (const fold of pause.folds) fold.hidden = !pause.isPassed;
      pause.refresh?.();
    });
    bar.remove();
    for (const part of article.querySelectorAll("[hidden=until-found]")) part.hidden = false;
    const pause = pauses[passed];
    if (remembered() === pauses.length) end.observe(document.querySelector(".prev-next-footer"));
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
    remember(count);
    update(count);
    start.tabIndex = -1;
    start.focus({preventScroll: true});
    start.scrollIntoView({block: pause.start ? "start" : "nearest"});
  }

  const linked = () => document.getElementById(decodeURIComponent(location.hash.slice(1)));

  const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";

  /** Whether a link to `target` has to pass this pause. A section's link shows all its own text. */
  function hides(pause, target) {
    const isOwn = target.matches("section section") && pause.last.closest("section") === target;
    return isOwn || [...pause.folds, ...following(pause.last)].some(part => part.contains(target));
  }

  const pausesBefore = target => target ? pauses.findLastIndex(pause => hides(pause, target)) + 1 : 0;

  function followLink(mustScroll = false) {
    const target = linked(), count = pausesBefore(target);
    if (!article.contains(target)) return;
    if (count <= passed && !mustScroll && target.checkVisibility()) return;
    update(count);
    for (let fold = target; (fold = fold.parentElement.closest("details"));) fold.open = true;
    target.scrollIntoView();
  }

  /** Scroll to the last thing that the reader did in a lesson that they have not finished. */
  function reopen() {
    if (!isFresh || location.hash || progress.state(progress.lesson.slug) !== "started") return;
    const pause = pauses[passed - 1];
    const done = [...article.querySelectorAll(":is(.tag_predict, .rl-review):has(input:checked)")];
    if (pause) done.push(pause.start?.closest(".cell") ?? pause.last);
    const place = [...article.querySelectorAll(".cell, .rl-review")]
      .findLast(part => done.includes(part) && !part.closest("[hidden]"));
    if (!place) return;
    const note = element("p", {className: "reopened", tabIndex: -1, textContent: "You had got to here. "});
    note.append(element("a", {href: "#main-content", textContent: "Go to the top"}));
    place.before(note);
    note.focus({preventScroll: true});
    note.scrollIntoView({behavior: "instant"});
  }

  // Fired for a link too. The browser does not say where a search found its match.
  article.addEventListener("beforematch", ({target}) => {
    if (target.contains(linked())) return followLink();
    remember(Infinity);
    update();
  });
  addEventListener("hashchange", () => {
    const count = pausesBefore(linked());
    followLink();
    if (!count) return;
    remember(count); // a jump within the lesson is the reader's own choice to skip
    update();
  });
  addEventListener("beforeprint", () => update(Infinity));
  addEventListener("DOMContentLoaded", reopen); // after progress.js has restored the answers
  update();
  followLink(isFresh); // otherwise the browser goes back to where the reader was
});
