// A saved widget is dead once its kernel has gone, and JupyterLab then shows only an error.
// Ours have plain HTML beside them, which can take their place.

const VIEW = "application/vnd.jupyter.widget-view+json";

export function replaceDeadWidgets(notebook) {
  function replace() {
    for (const view of notebook.node.querySelectorAll(".jp-OutputArea-output.jupyter-widgets")) {
      if (view.childElementCount || !view.textContent.includes("model not found")) continue;
      const {outputs} = notebook.widgets.find(cell => cell.node.contains(view)).model;
      outputs.toJSON().forEach(({data: {[VIEW]: dead, ...data} = {}, ...output}, index) => {
        if (dead && data["text/html"]) outputs.set(index, {...output, data});
      });
    }
  }
  new MutationObserver(replace).observe(notebook.node, {childList: true, subtree: true});
  replace();
}
