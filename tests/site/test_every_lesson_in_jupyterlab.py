"""Take each lesson with Shift+Enter, on a laptop's screen, and check what is on it at each step."""

import pytest
from jupyterlab_page import PATIENCE, SETTLE, choose_from_menu
from lessons import ALL_NOTEBOOKS
from playwright.sync_api import expect

from retrylab import course
from retrylab.course.model import Question
from retrylab.learner.chapter import EXPLORER, QUESTION
from retrylab.learner.selection import records_a_review
from retrylab.team.cells import answering_cells

# Where each part of these cells is, in pixels from the top of the notebook's window.
SCREEN = """() => {
    const view = document.querySelector(".jp-WindowedPanel-outer").getBoundingClientRect();
    const place = part => {
        const box = part?.getBoundingClientRect();
        return box?.height ? [box.top, box.bottom].map(y => Math.round(y - view.top)) : null;
    };
    const cells = [...document.querySelectorAll(".jp-Notebook .jp-Cell")].map(cell => ({
        input: place(cell.querySelector(".jp-InputArea")),
        output: place(cell.querySelector(".jp-OutputArea")),
        reply: place(cell.querySelector(".rl-reply")),
        pictures: [...cell.querySelectorAll(".rl-time")].map(place).filter(Boolean),
        error: Boolean(cell.querySelector("[data-mime-type='application/vnd.jupyter.stderr']")),
    }));
    return {height: Math.round(view.height), cells};
}"""


class Learner:
    def __init__(self, page, notebook):
        self.page = page
        self.cells = [cell for cell in notebook.cells if not records_a_review(cell)]
        self.questions = {index: name for name, index in notebook.uses(QUESTION).items()}
        self.explorers = set(notebook.uses(EXPLORER).values())
        self.faults, self.runs = [], 0

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def look(self, index):
        self.page.evaluate(SETTLE)
        screen = self.page.evaluate(SCREEN)
        self.at, self.height, self.screen = index, screen["height"], screen["cells"]

    def check(self, holds, fault):
        if not holds:
            self.faults.append(f"cell {self.at}, {self.cells[self.at].source[:40]!r}: {fault}")

    def sees(self, what, top, bottom):
        fault = f"{what} is at {top} to {bottom} px, on a screen of {self.height}"
        self.check(top >= -2 and bottom <= self.height + 2, fault)

    def sees_nothing_from(self, index):
        shown = [n for n, cell in enumerate(self.screen) if n >= index and cell["input"]]
        self.check(not shown, f"cells {shown} show too soon")

    def take_lesson(self):
        self.look(0)
        for index, cell in enumerate(self.cells):
            expect(self.cell(index)).to_contain_class("jp-mod-active")
            if waiting := [at for at in self.questions if self.explanation_of(at) > index]:
                self.sees_nothing_from(self.explanation_of(min(waiting)))
            if self.cell(index).locator(".rl-pause").count():
                self.page.keyboard.press("Shift+Enter")  # goes on, after an explorer or crash test
            expect(self.cell(index).locator(".jp-InputArea")).to_be_visible()
            self.page.keyboard.press("Shift+Enter")
            if cell.cell_type == "code":
                self.see_result(index)

    def explanation_of(self, question):
        return question + 1 + len(answering_cells(self.cells, question))

    def see_result(self, index):
        self.runs += 1
        prompt = self.cell(index).locator(".jp-InputPrompt")
        expect(prompt).to_have_text(f"[{self.runs}]:", timeout=PATIENCE)
        if index in self.questions or index in self.explorers:
            self.cell(index).locator(".jupyter-widgets").first.wait_for()
        self.look(index)
        seen = self.screen[index]
        is_meant = "raises-exception" in self.cells[index].metadata.get("tags", [])
        self.check(is_meant or not seen["error"], "it shows an error")
        if seen["output"]:
            top, bottom = seen["output"]
            self.sees("the output", top, min(bottom, top + self.height))
        if index in self.explorers:
            self.sees_nothing_from(index + 1)
        elif index in self.questions:
            self.guess(index)
        for question in self.questions:
            if self.explanation_of(question) == index + 1:
                self.see_answer(question, index)

    def guess(self, index):
        question = course.find(self.questions[index], Question)
        above = max(n for n in range(index) if self.cells[n].cell_type == "code")
        top = self.screen[index]["output"] if question.code else self.screen[above]["input"]
        self.sees("the question with its code", top[0], self.screen[index + 1]["input"][1])

        wrong = next(n for n, choice in enumerate(question.choices) if not choice.right)
        self.cell(index).locator(".widget-radio-box label").nth(wrong).click()
        self.cell(index).get_by_text("Your guess is recorded").wait_for()
        self.look(index)
        self.check(not self.screen[index]["reply"], "the reply comes before the run")

    def see_answer(self, question, index):
        replies = [n for n in range(question + 1, index + 1) if self.screen[n]["reply"]]
        self.check(len(replies) == 1, f"the run gives {len(replies)} replies")
        if replies == [index]:
            expect(self.cell(index).locator(".rl-reply")).to_contain_text("Not what you guessed")
            self.sees("the reply", *self.screen[index]["reply"])
        for picture in self.screen[index]["pictures"][:1]:
            self.sees("the timeline", *picture)


@pytest.mark.parametrize("notebook", ALL_NOTEBOOKS, ids=lambda notebook: notebook.slug)
def test_each_guess_comes_first_and_each_result_is_on_screen(open_notebook, notebook):
    with open_notebook(notebook.path.name) as page:
        learner = Learner(page, notebook)
        learner.take_lesson()
        choose_from_menu(page, "Kernel", "Shut Down Kernel")  # and its servers with it
    assert not learner.faults, "\n".join(learner.faults)
