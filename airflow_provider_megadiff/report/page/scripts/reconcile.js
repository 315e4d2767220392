// Sorts and filters the table of tables. Without scripts it still shows, with the failures first.
const tables = document.getElementById("tables");
if (tables) {
  const body = tables.tBodies[0];
  const rows = [...body.rows];
  const headings = [...tables.tHead.rows[0].cells];
  const names = new Intl.Collator(undefined, { numeric: true });
  const NAME_COLUMN = 1;

  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const sorted = heading.getAttribute("aria-sort");
      const descending = sorted ? sorted === "ascending" : column > NAME_COLUMN;
      const order = column === NAME_COLUMN ? names.compare : (first, second) => first - second;
      const key = (row) => row.cells[column].dataset.sort;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      for (const row of [...rows].sort((a, b) => (descending ? -1 : 1) * order(key(a), key(b)))) body.append(row);
    });
  });

  // In Airflow's tab this page has no origin and no cookie, so the page around it follows the links.
  body.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link && window.name === "megadiff-report") {
      event.preventDefault();
      parent.postMessage({ table: link.dataset.folder }, "*");
    }
  });

  const filter = document.getElementById("filter");
  filter.hidden = false;
  filter.addEventListener("input", () => {
    const wanted = filter.value.trim().toLowerCase();
    for (const row of rows) {
      const [state, table] = row.cells;
      row.hidden = !`${state.textContent} ${table.dataset.sort}`.toLowerCase().includes(wanted);
    }
  });
}
