const filter = document.getElementById("filter");
if (filter) {
  filter.hidden = false;
  filter.addEventListener("input", () => {
    // A position that is typed or pasted, as in items[3].price, finds the path items[*].price.
    const wanted = filter.value.trim().toLowerCase().replace(/\[\d+\]/g, "[*]");
    for (const entry of document.querySelectorAll("[data-paths]:not(#columns *)")) {
      entry.hidden = !entry.dataset.paths.toLowerCase().includes(wanted);
    }
    for (const group of document.querySelectorAll("[data-group]:not(#columns, #columns *)")) {
      group.hidden = wanted !== "" && !group.querySelector("[data-paths]:not([hidden])");
    }
    document.getElementById("nothing").hidden = !document.getElementById("paths").hidden;
  });
}
