// The GraphBuilder's lower bar: opening, saving, uploading, and copying as Python.

const PIECE = 2 ** 21;

function fileBar({ send, listen }) {
  let uploadingTo = {};
  const upload = async () => {
    const [file] = picker.files;
    for (let offset = 0; file && (offset < file.size || !offset); offset += PIECE) {
      const piece = await file.slice(offset, offset + PIECE).arrayBuffer();
      const fields = { name: file.name, offset, is_last: offset + PIECE >= file.size, ...uploadingTo };
      send("upload", fields, piece.byteLength ? [piece] : []);
    }
    picker.value = "";
  };
  const picker = html("input", { type: "file", hidden: true, onchange: upload });
  const pick = (operand) => {
    uploadingTo = operand;
    picker.click();
  };

  const open = () => send("open", { path: path.value });
  const onkeydown = ({ key }) => key === "Enter" && open();
  const path = html("input", { class: "wide", "aria-label": "File", spellcheck: "false", onkeydown });
  const notice = html("span", { class: "faint", role: "status" });
  const code = html("textarea", { readonly: true, hidden: true, rows: 12, "aria-label": "Python", wrap: "off" });

  listen("msg:custom", async (message) => {
    if (message.exists) {
      const replace = () => (refill(notice), send("save", { path: message.exists, replace: true }));
      return refill(notice, `${message.exists} exists. `, button("Replace", replace));
    }
    if (!message.code) return (notice.textContent = message.notice);
    Object.assign(code, { value: message.code, hidden: false }).select();
    const isCopied = await navigator.clipboard?.writeText(message.code).then(
      () => true,
      () => false,
    );
    notice.textContent = isCopied ? "Copied" : "Press Ctrl+C to copy";
  });

  // Clears the notice and the code, which describe the graph as it was before a change.
  const reset = (name) => {
    path.placeholder = `${name}.armnb, or a .tflite or .onnx file to open`;
    [notice.textContent, code.hidden] = ["", true];
  };
  const bar = html(
    "div",
    { class: "bar" },
    path,
    button("Open", open),
    button("Save", () => send("save", { path: path.value })),
    button("Upload…", () => pick({})),
    button("Copy as Python", () => send("code")),
    notice,
    picker,
  );
  return { elements: [bar, code], pick, reset };
}
