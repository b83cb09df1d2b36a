// After Shift+Enter, JupyterLab keeps the next cell in view, and the output grows off the top of
// the screen. This keeps the output in view, until the learner does anything else.

import {answeringCells, isCode, isQuestion, isRunning, onRun} from "./cells.js";

const INPUTS = ["keydown", "pointerdown", "touchstart", "wheel"];

/** The stretches of the page to show after this cell has run, the most important first. */
function wanted(cells, index) {
  const cell = cells[index];
  const box = each => each.node.getBoundingClientRect();
  const output = cell.outputArea.node.getBoundingClientRect();
  const next = cells.slice(index + 1, index + 2).map(box);
  if (!output.height) return next;
  if (!isQuestion(cell)) return [output, ...next, box(cell)];
  const answering = answeringCells(cells, index);
  const subject = cell.node.querySelector(".rl-code") ? cell : cells.slice(0, index).findLast(isCode);
  const pause = cells[index + 1 + answering.length];
  return [output, ...[...answering, subject, pause].filter(Boolean).map(box)];
}

/** The least scrolling that shows each stretch, as far as those before it leave room. */
function distance(stretches, view) {
  let least = -Infinity, most = Infinity;
  const within = value => Math.min(Math.max(value, least), most);
  for (const {top, bottom} of stretches) {
    most = within(top - view.top);
    least = within(bottom - view.bottom);
  }
  return within(0);
}

export function showResults(notebook) {
  const scroller = notebook.outerNode;
  let followed;

  function show() {
    const index = notebook.widgets.indexOf(followed);
    if (index < 0) return;
    scroller.scrollTop += distance(wanted(notebook.widgets, index), scroller.getBoundingClientRect());
  }

  // Widgets are drawn after the run has ended. A frame later, JupyterLab has done its own scrolling.
  const sizes = new ResizeObserver(() => requestAnimationFrame(show));

  function stop() {
    followed = undefined;
    sizes.disconnect();
  }

  onRun(notebook, cell => {
    const ahead = notebook.activeCellIndex - notebook.widgets.indexOf(cell);
    if (notebook.widgets.some(isRunning) || ahead < 0 || ahead > 1) return;
    stop();
    followed = cell;
    sizes.observe(notebook.viewportNode);
  });

  for (const kind of INPUTS) window.addEventListener(kind, stop, {capture: true, passive: true});
  notebook.disposed.connect(() => INPUTS.forEach(kind => window.removeEventListener(kind, stop, true)));

  // After a click on an answer, the next Shift+Enter is meant for the cell that answers it.
  notebook.node.addEventListener("click", event => {
    const byPointer = event.detail > 0; // the arrow keys click too, and must keep the focus
    if (!byPointer || !event.target.closest(".rl-ask label")) return;
    const index = notebook.widgets.findIndex(cell => cell.node.contains(event.target));
    setTimeout(() => {
      notebook.activeCellIndex = index + 1;
      notebook.activeCell.node.focus({preventScroll: true});
    });
  });
}
