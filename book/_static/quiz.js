// Marks the placement quiz. With no script, the reader opens each question's answer instead.
(() => {
  const FINISHED = "quiz/finished";
  const MARKS = {right: "✓ Right", wrong: "✗ Wrong", unknown: "Not known"};
  const [quiz, result, finish] = ["quiz", "result", "finish"].map(id => document.getElementById(id));
  const questions = [...quiz.querySelectorAll(".quiz-question")];
  const radios = [...quiz.querySelectorAll("input")];
  const lessons = [...result.querySelectorAll("[data-lesson]")];
  const recommended = () => lessons.filter(lesson => !lesson.hidden);
  const slugs = () => recommended().map(lesson => lesson.dataset.lesson);
  const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const write = (selector, text) => quiz.querySelector(selector).textContent = text;

  function markOf(question) {
    const choice = question.querySelector(":checked")?.value ?? "unknown";
    return choice === "unknown" ? choice : choice === question.dataset.answer ? "right" : "wrong";
  }

  function show() {
    for (const radio of radios) radio.checked = progress.answer(radio.name) === radio.value;
    const answered = quiz.querySelectorAll(":checked").length;
    const isFinished = Boolean(progress.answer(FINISHED));
    quiz.className = isFinished ? "finished" : "unfinished";
    result.hidden = !isFinished;
    finish.hidden = isFinished;
    const rest = answered < questions.length ? " The rest will count as “I don't know”." : "";
    write("#finish span", `You have answered ${answered} of ${questions.length}.${rest}`);
    questions.forEach((question, index) => {
      question.querySelector("fieldset").disabled = isFinished;
      for (const place of [question.querySelector(".count"), result.querySelector(".marks").children[index]]) {
        place.dataset.mark = isFinished ? markOf(question) : "";
        place.querySelector("b").textContent = MARKS[place.dataset.mark] ?? "";
      }
    });
    if (isFinished) recommend();
  }

  function recommend() {
    const missed = questions.filter(question => markOf(question) !== "right");
    const needed = missed.flatMap(question => question.dataset.lessons.split(" "));
    for (const lesson of lessons) {
      lesson.hidden = !(missed.length ? needed.includes(lesson.dataset.lesson) : "untested" in lesson.dataset);
    }
    const count = recommended().length;
    const minutes = progress.minutesOf(slugs());
    const length = `${counted(count, "lesson")}, about ${counted(minutes, "minute")}`;
    write("#score", `You got ${questions.length - missed.length} of ${questions.length} right.`);
    write("#advice", missed.length ? `Recommended: ${length}`
      : count ? `You can skip what the quiz tests. To go further, take the rest: ${length}`
      : "The quiz has no lesson to recommend.");
    result.querySelector("#take-route").hidden = !count;
  }

  quiz.addEventListener("change", ({target}) => progress.setAnswer(target.name, target.value));
  finish.querySelector("button").addEventListener("click", () => {
    progress.setAnswer(FINISHED, "yes");
    result.focus({preventScroll: true});
    result.scrollIntoView({behavior: "instant"});
  });
  result.querySelector("#again").addEventListener("click", () => {
    for (const name of new Set([FINISHED, ...radios.map(radio => radio.name)])) progress.setAnswer(name, null);
    for (const fold of quiz.querySelectorAll("details")) fold.open = false;
    radios[0].focus();
  });
  result.querySelector("#take-route").addEventListener("click", () => {
    progress.setRoute("quiz", slugs());
    recommended()[0].querySelector("a").click();
  });
  document.addEventListener("progresschange", show);
  show();
})();
