// The search for layers and groups. Enter goes from one match to the next, and an exact match comes first.

function finder(graph, { choose, revealGroup }) {
  let [matches, place] = [[], -1];
  const count = html("span", { class: "faint" });

  const refresh = () => {
    const wanted = input.value.trim().toLowerCase();
    const layers = graph.scene.boxes.flatMap((box) => box.layers).map(([name, type]) => ({ id: name, name, type }));
    const groups = graph.scene.groups.map(([key, title]) => ({ id: key, name: title, type: "", isGroup: true }));
    const rank = ({ name, type }) => {
      const text = name.toLowerCase();
      const tests = [text === wanted, text.endsWith(`/${wanted}`), text.includes(wanted)];
      return [...tests, type.toLowerCase().includes(wanted)].indexOf(true);
    };
    matches = [...groups, ...layers].filter((each) => wanted && rank(each) >= 0).sort((a, b) => rank(a) - rank(b));
    graph.found = new Set(matches.map(({ id }) => id));
    count.textContent = wanted && `${place < 0 ? "" : `${place + 1} of `}${matches.length} found`;
    graph.mark();
  };

  const step = ({ key, shiftKey }) => {
    if (key !== "Enter" || !matches.length) return;
    place = (shiftKey ? Math.max(place, 0) + matches.length - 1 : place + 1) % matches.length;
    const { id, isGroup } = matches[place];
    if (isGroup) {
      revealGroup(id);
      graph.restOn(id);
    } else {
      choose(id);
    }
    refresh();
  };

  const restart = () => {
    place = -1;
    refresh();
  };
  const properties = { type: "search", placeholder: "Find…", "aria-label": "Find a layer" };
  const input = html("input", { ...properties, oninput: restart, onkeydown: step });
  return { input, count, refresh };
}
