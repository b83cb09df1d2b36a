// Hides the rest of a lesson while it would give a result away. Only the view changes: the file
// is as it was, and Run All runs hidden cells too.

import {answeringCells, isCode, isQuestion, isRunning, matches, onRun} from "./cells.js";

const TO_TRY = /^explore\(|\bcrash_test\(/m;
const QUESTION = {text: "The explanation appears when you have run the code above.", action: "Skip the question"};
const TRIAL = {text: "Try it above first: what follows gives the results away.", action: "Go on"};

function hasRun(cell) {
  if (!isCode(cell) || isRunning(cell) || cell.model.executionCount === null) return false;
  const failed = cell.model.outputs.toJSON().some(output => output.output_type === "error");
  return !failed || Boolean(cell.model.getMetadata("tags")?.includes("raises-exception"));
}

/** Each place at which the lesson pauses, in order. `index` is that of the first cell it hides. */
function pauses(cells) {
  const found = [];
  cells.forEach((cell, at) => {
    if (isQuestion(cell)) {
      const answering = answeringCells(cells, at);
      const toRun = answering.find(each => !hasRun(each) && matches(each, /\S/));
      found.push({cell, index: at + 1 + answering.length, isOver: answering.length > 0 && !toRun, toRun, ...QUESTION});
    } else if (matches(cell, TO_TRY) && !isCode(cells[at + 1])) {
      found.push({cell, index: at + 1, ...TRIAL});
    }
  });
  return found.filter(pause => pause.index < cells.length);
}

export function hideSpoilers(notebook) {
  const passed = new WeakSet();
  const bar = Object.assign(document.createElement("div"), {className: "rl-pause"});
  let current;

  /** Pass each pause at or before the cell `reached`, and hide what follows the next one. */
  function update(reached = -1) {
    const cells = notebook.widgets;
    const all = pauses(cells);
    reached = Math.max(reached, cells.findLastIndex(hasRun));
    for (const pause of all) if (pause.isOver || pause.index <= reached) passed.add(pause.cell);
    const before = current?.cell;
    current = all.find(pause => !passed.has(pause.cell));
    cells.forEach((cell, index) => {
      cell.toggleClass("rl-asks", matches(cell, /^predict\(.*\)\s*$/));
      cell.toggleClass("rl-paused", index === current?.index);
      cell.toggleClass("rl-hidden", index > current?.index);
    });
    if (!current) return bar.remove();
    if (current.cell !== before) {
      const text = Object.assign(document.createElement("span"), {textContent: current.text});
      bar.replaceChildren(text, button(current.action, goOn), button("Show the whole lesson", () => goOn(Infinity)));
    }
    const {node} = cells[current.index];
    if (bar.parentNode !== node) node.append(bar);
  }

  function goOn(reached = current.index) {
    const {index, toRun} = current;
    update(reached);
    // Later cells need the names that a skipped cell defines, so Shift+Enter goes on from there.
    notebook.activeCellIndex = toRun && !isRunning(toRun) ? notebook.widgets.indexOf(toRun) : index;
    notebook.activate();
    notebook.widgets[index].node.scrollIntoView({block: "nearest"});
  }

  function button(textContent, action) {
    return Object.assign(document.createElement("button"), {textContent, onclick: () => action()});
  }

  // Shift+Enter moves to the first hidden cell as its run begins. Any other way there is a skip:
  // a link, the table of contents, a search, an arrow key or Run All.
  notebook.activeCellChanged.connect(() => {
    const index = notebook.activeCellIndex;
    const isWaiting = isRunning(notebook.widgets[index - 1]) || bar.matches(":hover");
    update(isWaiting ? index - 1 : index);
  });

  // For a link within the notebook, JupyterLab only scrolls, and selects no cell.
  notebook.node.addEventListener("click", event => {
    const link = event.target.closest('a[href^="#"]');
    if (link && current) notebook.setFragment(link.hash);
  }, true);

  // JupyterLab would step over the hidden cell, unread.
  const onKey = event => {
    if (event.key !== "Enter" || !notebook.node.contains(event.target)) return;
    if (notebook.activeCellIndex !== current?.index) return;
    event.stopPropagation();
    if (bar.contains(event.target)) return;
    event.preventDefault();
    goOn();
  };
  window.addEventListener("keydown", onKey, true);
  notebook.disposed.connect(() => window.removeEventListener("keydown", onKey, true));

  onRun(notebook, () => update());
  notebook.model.cells.changed.connect(() => queueMicrotask(update));
  update(notebook.activeCellIndex);
}
