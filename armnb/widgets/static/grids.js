// A tensor as a table of numbers, or as a heat map.

const MOST_NUMBERS = 200;

function tensorGrid(grid, asHeatMap, edit) {
  const { texts, heat, wrong, first, origin } = grid;
  const isMap = asHeatMap ?? texts.length * (texts[0]?.length ?? 0) > MOST_NUMBERS;
  const cell = (text, row, column) => {
    const place = `[${[grid.rows[row], origin[1] + column].filter((index) => index !== "").join(", ")}]`;
    const isFirst = first?.[0] === row && first?.[1] === column;
    const hue = grid.title === "difference" ? "#f4511e" : heat[row][column] < 0 ? "#ab47bc" : "#1e88e5";
    const tint = `${hue} ${Math.abs(heat[row][column]) * (isMap ? 100 : 35)}%`;
    const commit = (typed) => edit(grid.name, origin[0] + row, origin[1] + column, typed);
    const content = edit ? textField(`${grid.name}${place}`, text, commit, { size: Math.max(text.length, 3) }) : text;
    return html(
      "td",
      {
        class: isFirst ? "wrong first" : wrong[row][column] && "wrong",
        style: `background: color-mix(in srgb, ${tint}, transparent)`,
        title: `${place} is ${text}${isFirst ? ": the first mismatch" : ""}`,
      },
      !isMap && content,
    );
  };
  const rows = texts.map((line, row) =>
    html(
      "tr",
      {},
      !isMap && html("th", {}, grid.rows[row]),
      line.map((text, column) => cell(text, row, column)),
    ),
  );
  const style = `--cell: ${clamp(Math.floor(240 / Math.max(texts.length, texts[0]?.length ?? 1)), 4, 9)}px`;
  const part = grid.is_part ? `, the part from row ${origin[0]}, column ${origin[1]}` : "";
  return html(
    "figure",
    {},
    html("figcaption", {}, html("b", {}, `${grid.title}: ${shorten(grid.name, 30)}`), html("br"), grid.about + part),
    html("div", { class: "scrolling" }, html("table", { class: isMap ? "tensor map" : "tensor", style }, rows)),
  );
}
