// What a lesson's cells are, by the rules of learner/chapter.py and team/cells.py.

export const isCode = cell => cell?.model.type === "code";
export const matches = (cell, pattern) => isCode(cell) && pattern.test(cell.model.sharedModel.getSource());
export const isLesson = notebook => notebook.widgets.some(cell => matches(cell, /^%load_ext +retrylab/m));
export const isQuestion = cell => matches(cell, /^predict\(/m);
export const isRunning = cell => isCode(cell) && cell.model.executionState === "running";

/** The code cells between the question at this index and the next prose. */
export function answeringCells(cells, index) {
  const after = cells.slice(index + 1);
  const prose = after.findIndex(cell => !isCode(cell));
  return prose < 0 ? after : after.slice(0, prose);
}

/** Call `changed(cell)` whenever a cell starts or ends a run. */
export function onRun(notebook, changed) {
  const seen = new WeakSet();
  const connect = () => {
    for (const cell of notebook.widgets.filter(cell => !seen.has(cell))) {
      seen.add(cell);
      cell.model.stateChanged.connect((_, {name}) => name === "executionState" && changed(cell));
    }
  };
  notebook.modelContentChanged.connect(connect);
  connect();
}
