// A solved exercise rewrites the contents page, and JupyterLab never reloads an open file by itself.

export async function reloadContents(app) {
  for (const {context} of [...app.shell.widgets("main")]) {
    if (!context?.isReady || context.path.split("/").pop() !== "00-contents.md") continue;
    const onDisk = await app.serviceManager.contents.get(context.path, {content: false}).catch(() => {});
    const isStale = onDisk && onDisk.last_modified !== context.contentsModel.last_modified;
    if (isStale && !context.model.dirty) await context.revert();
  }
}
