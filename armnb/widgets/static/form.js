// The chosen layer's form. It is rebuilt from Python's state each time, and `update` keeps the focus and typed text.

const GIVEN = "given constant";
const TYPED = "typed values";

// `typing` is the set of operands whose values field is open, although they have no values to show yet.
function operandFields(form, place, { edit, pickArray, startTyping }, typing) {
  const [layer, { role, kind, link, shape, values, dtype, about }] = [form.name, form.operands[place]];
  const nameOf = ([name, output]) => `← ${name}${output ? ` [${output}]` : ""}`;
  const choices = new Map([
    ["(nothing)", () => edit("connect", { source: null, layer, place })],
    ["random constant", () => edit("seed", { layer, place, text: "" })],
    ...(kind === "given" ? [[GIVEN, () => {}]] : []),
    [TYPED, () => startTyping(place, `${role} values`)],
    ["an .npy file…", () => pickArray({ layer, place })],
    ...form.arrays.map((variable) => [`array ${variable}`, () => edit("array", { layer, place, variable })]),
    ...form.sources.map((source) => [nameOf(source), () => edit("connect", { source, layer, place })]),
  ]);
  const current = { none: "(nothing)", random: "random constant", given: GIVEN }[kind] ?? nameOf(link);
  const detail = (name, control) => fill(labelled("", control), { "data-key": `${role} ${name}` }, []);
  const typed = (name, text, action) =>
    detail(
      name,
      textField(`${role} ${name}`, text, (value) => edit(action, { layer, place, text: value }), { placeholder: name }),
    );
  const convert = (type) => edit("values", { layer, place, text: values, dtype: type });
  const source = dropdown(role, [...choices.keys()], current, (choice) => choices.get(choice)());
  return [
    fill(labelled(role, source), { "data-key": `operand ${role}` }, []),
    kind === "random" && typed("shape", shape, "seed"),
    (values || typing.has(place)) && typed("values", values, "values"),
    dtype && detail("type", dropdown(`${role} type`, form.dtypes, dtype, convert)),
    about && html("p", { class: "under" }, about),
  ];
}

function layerForm(form, isEditable, actions, typing) {
  const [layer, { edit, fold, choose, enter }] = [form.name, actions];
  const field = ({ name, text, choices, hint }) => {
    const commit = (value) => edit("set", { layer, field: name, text: value });
    const control = choices.length
      ? dropdown(name, choices.includes(text) ? choices : [text, ...choices], text, commit)
      : textField(name, text, commit, { placeholder: hint, title: hint });
    return fill(labelled(name, control), { "data-key": `field ${name}` }, []);
  };
  const heading = (text, list) => list.length > 0 && html("h4", { "data-key": text }, text);
  const link = ([name, type]) => button(`${type} ${shorten(name, 40)}`, () => choose(name), { class: "link" });
  return [
    button("✕", () => choose(""), { class: "close", "aria-label": "Close the form", tabindex: -1 }),
    html("h3", {}, form.title),
    form.problem && html("p", { class: "problem", "data-key": "problem" }, form.problem),
    form.inner.length > 0 &&
      html(
        "div",
        { class: "bar", "data-key": "inner" },
        form.inner.map((name) => button(`Open ${name}`, () => enter(layer, name))),
      ),
    html(
      "fieldset",
      { disabled: !isEditable },
      labelled(
        "name",
        textField("name", layer, (text) => edit("rename", { layer, text })),
      ),
      form.fields.map(field),
      heading("Operands", form.operands),
      form.operands.map((_, place) => operandFields(form, place, actions, typing)),
    ),
    heading("Result", form.outputs),
    form.outputs.map((text) => html("p", {}, text)),
    heading("In the same box", form.beside),
    form.beside.map((each) => html("p", {}, link(each))),
    html(
      "div",
      { class: "bar" },
      button("Delete", () => edit("remove", { layer }), { disabled: !isEditable }),
      form.groups.map(([key, title]) => button(`Fold ${shorten(title, 24)}`, () => fold(key))),
    ),
    html("p", { class: "about" }, form.about.replace(/(?<!\n)\n(?![\n-])/g, " ")),
  ];
}

// Returns the form's panel, and the function that shows a form in it.
function formPanel(actions) {
  const element = html("div", { class: "form", hidden: true });
  const typing = new Set();
  let shown = { form: {}, isEditable: true };
  const startTyping = (place, label) => {
    typing.add(place);
    show(shown.form, shown.isEditable);
    element.querySelector(`[aria-label="${CSS.escape(label)}"]`).focus();
  };
  const show = (form, isEditable) => {
    const [old, renamed] = form.renamed ?? [];
    const isSameLayer = form.name === shown.form.name || (old === shown.form.name && renamed === form.name);
    const hadFocus = element.contains(document.activeElement);
    shown = { form, isEditable };
    if (!isSameLayer) {
      if (hadFocus) actions.focusGraph(); // this also commits any typed text to the previous layer
      typing.clear();
      refill(element);
    }
    element.hidden = !form.name;
    if (form.name) update(element, layerForm(form, isEditable, { ...actions, startTyping }, typing));
  };
  return { element, show };
}
