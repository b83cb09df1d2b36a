// Remembers the guess at the example, and offers a returning reader their place.
(() => {
  const example = document.querySelector(".example");
  const [begin, resume] = ["begin", "continue"].map(id => document.getElementById(id));

  function show() {
    for (const radio of example.querySelectorAll(".asking input")) {
      radio.checked = progress.answer(radio.name) === radio.value;
    }
    const lesson = progress.lessonOf(progress.resume());
    const hasMore = progress.route() && course.lessons.some(({slug}) => progress.state(slug) !== "finished");
    resume.hidden = !lesson && !hasMore;
    begin.hidden = !resume.hidden;
    resume.href = lesson ? progress.address(lesson.page) : "#routes";
    resume.textContent = lesson ? `Continue: ${lesson.title}` : "Route finished: choose another";
    for (const card of document.querySelectorAll(".route-cards a")) {
      card.ariaCurrent = card.dataset.route === progress.route()?.slug ? "true" : null;
    }
  }

  example.querySelector(".asking").addEventListener("change", ({target}) => progress.setAnswer(target.name, target.value));
  // The run is taller than what is left of the first screen.
  example.querySelector("details").addEventListener("toggle", ({target}) => target.open && target.scrollIntoView());
  document.addEventListener("progresschange", show);
  show();
})();
