// Checks whether a widget is still connected to its kernel, and keeps its record up to date.

const QUIET_MS = 300;
const CHECK_MS = 250;

// Returns a function that tells whether messages reach the Python object.
async function connectionOf(model) {
  if (model.isRecord) return () => false;
  const manager = model.widget_manager;
  if (!manager?.get_model) return () => true; // not Jupyter, so there is no way to tell
  const [whole, kernel] = [await manager.get_model(model.get("_id")), manager.kernel];
  if (!kernel) return () => whole.comm_live;
  let isLost = false;
  kernel.statusChanged.connect((_, status) => (isLost ||= /restarting|dead/.test(status)));
  return () => whole.comm_live && !isLost && manager.kernel === kernel && kernel.connectionStatus === "connected";
}

function keepRecord(model) {
  const connection = connectionOf(model);
  const request = async () => (await connection)() && model.send({ action: "record" });
  model.on("change", debounced(QUIET_MS, request));

  // After a reload, JupyterLab no longer knows which output an update is for, so this code replaces the output.
  const { kernel, context } = model.widget_manager ?? {};
  const isOurs = (metadata) => metadata?.armnb === model.get("_id");
  const replace = (_, { header, content: { data, metadata } }) => {
    if (header.msg_type !== "update_display_data" || !isOurs(metadata)) return;
    for (const { outputs } of context?.model.cells ?? []) {
      for (let place = 0; place < (outputs?.length ?? 0); place++) {
        const old = outputs.get(place);
        if (isOurs(old.metadata) && old.data["text/html"] !== data["text/html"])
          outputs.set(place, { output_type: "display_data", data, metadata });
      }
    }
  };
  kernel?.iopubMessage.connect(replace);
  return () => kernel?.iopubMessage.disconnect(replace);
}
