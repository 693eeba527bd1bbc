// A click on a column's heading sorts a table of the report by that column, and a second click reverses it.
for (const heading of document.querySelectorAll(".table th")) {
  const sort = () => {
    const body = heading.closest("table").tBodies[0];
    const direction = heading.ariaSort === "descending" ? 1 : -1;
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const number = (row) => Number(text(row).replace(/[,%]/g, ""));
    const order = (a, b) => number(a) - number(b) || text(a).localeCompare(text(b), "en", { numeric: true });
    body.append(...[...body.rows].sort((a, b) => direction * order(a, b)));
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
  };
  heading.tabIndex = 0;
  heading.addEventListener("click", sort);
  heading.addEventListener("keydown", ({ key }) => key === "Enter" && sort());
}
