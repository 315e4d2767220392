// Finds rows by key and paths by name, and shows long lists a screen at a time. It only hides and shows elements.

const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const digits = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${digits(number)} ${noun}${number === 1 ? "" : "s"}`;
const quoteForShell = (text) => (/^[\w.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** Shows the first few of the entries that match, and a button for more. */
class PagedList {
  constructor(entries, button, firstPage, nextPage) {
    Object.assign(this, { entries, button, firstPage });
    button.addEventListener("click", () => this.showUpTo(this.limit + nextPage));
  }

  keep(matches) {
    this.matching = this.entries.filter(matches);
    this.showUpTo(this.firstPage);
  }

  showUpTo(limit) {
    this.limit = limit;
    const shown = new Set(this.matching.slice(0, limit));
    for (const entry of this.entries) {
      entry.toggleAttribute("hidden", !shown.has(entry));
    }
    const rest = this.matching.length - shown.size;
    this.button.hidden = rest === 0;
    this.button.textContent = `Show more (${digits(rest)})`;
  }
}

/** Splits a key, which is a JSON list, into its values. Numbers stay text, so that none is rounded. */
function splitKey(key) {
  const values = key.match(/"(?:[^"\\]|\\.)*"|[^,[\]]+/g) ?? [];
  return values.map(unquote);
}

function unquote(value) {
  try {
    return value.startsWith('"') ? JSON.parse(value) : value;
  } catch {
    return value.slice(1); // it was cut short
  }
}

const knownValues = new WeakMap();

/** Returns the values by which a row can be found: those of its key or, without one, of its cells. */
function valuesOf(row) {
  if (!knownValues.has(row)) {
    const key = row.dataset.key ?? all("td", row).map((cell) => cell.textContent).join();
    knownValues.set(row, splitKey(key).map((value) => value.toLowerCase()));
  }
  return knownValues.get(row);
}

/** Reads a typed key: `17`, `eu, 17`, `["eu",17]` or, as the page prints it, `region = "eu", id = 17`. */
function readTerms(query) {
  const terms = query.replace(/^\[(.*)\]$/, "$1").split(",");
  return terms.map((term) => term.replace(/^[^=]* = /, "").trim().replace(/^"(.*)"$/, "$1"));
}

/** Chooses the test for a typed key: the rows that have exactly it or, if there are none, those that contain it. */
function chooseKeyTest(query, rows) {
  if (query === "") {
    return { matches: () => true, isExact: true };
  }
  const typed = query.toLowerCase();
  const terms = readTerms(typed);
  const has = (row) => valuesOf(row).includes(typed) || terms.every((term) => valuesOf(row).includes(term));
  const contains = (row) => terms.every((term) => valuesOf(row).some((value) => value.includes(term)));
  return rows.some(has) ? { matches: has, isExact: true } : { matches: contains, isExact: false };
}

/** Turns a path into its pattern, as in the list of paths: items[3]["a b"] becomes items[*].* */
function toPattern(path) {
  return path.replace(/(?<=.)\["(?:[^"\\]|\\.)*"\]|\[\d+\]/g, (step) => (step[1] === '"' ? ".*" : "[*]"));
}

/** Chooses the test for a typed path: the whole name of a listed path if it is one, else any part of a name. */
function choosePathTest(query, paths) {
  const typed = query.toLowerCase();
  const wanted = toPattern(typed);
  const pathsOf = (entry) => entry.dataset.path.toLowerCase().split("\n");
  const isListed = paths.some((entry) => entry.dataset.path.toLowerCase() === wanted);
  const isWithin = (path) => [".", "["].some((mark) => (toPattern(path) + mark).startsWith(wanted + mark));
  const contains = (path) => toPattern(path).includes(wanted) || path.includes(typed);
  return (entry) => query === "" || pathsOf(entry).some(isListed ? isWithin : contains);
}

class Search {
  constructor(box) {
    this.box = box;
    this.key = document.getElementById("key");
    this.filter = document.getElementById("filter");
    this.pathSection = document.getElementById("paths");
    this.paths = this.pathSection && new PagedList(all(".path"), all(".more", this.pathSection).at(-1), 25, 100);
    this.examples = all(".examples").map((part) => {
      return new PagedList(all("tbody tr", part), part.querySelector(".more"), 5, 50);
    });
    this.rowLists = all(".row-list").map((part) => {
      return new PagedList(all(".pairs tbody, .only tbody tr", part), part.querySelector(".more"), 50, 500);
    });
    box.hidden = false;
    box.addEventListener("input", () => this.update());
    for (const button of all(".to-rows")) {
      button.hidden = false;
      button.addEventListener("click", () => this.openPath(button.closest(".path").dataset.path));
    }
    this.update();
  }

  openPath(path) {
    this.filter.value = path;
    this.update();
    document.querySelector("#changed:not([hidden])")?.scrollIntoView();
  }

  update() {
    const [key, path] = [this.key.value.trim(), this.filter.value.trim()];
    const keyTest = chooseKeyTest(key, [...this.rowLists, ...this.examples].flatMap((list) => list.entries));
    const hasPath = choosePathTest(path, this.paths?.entries ?? []);
    for (const line of all(".pairs [data-path]")) {
      line.toggleAttribute("hidden", !hasPath(line));
    }
    for (const list of this.rowLists) {
      list.keep((row) => keyTest.matches(row) && (path === "" || row.querySelector("[data-path]:not([hidden])")));
      list.button.closest("section").hidden = list.matching.length === 0 && key + path !== "";
    }
    for (const list of this.examples) {
      list.keep(keyTest.matches);
    }
    if (this.paths) {
      this.paths.keep((entry) => hasPath(entry) && (key === "" || entry.querySelector("[data-key]:not([hidden])")));
      this.pathSection.hidden = this.paths.matching.length === 0;
      if (key + path !== "" && this.paths.matching.length <= 3) {
        this.paths.matching.forEach((entry) => (entry.open = true));
      }
    }
    for (const section of all("#rules, #schema")) {
      section.hidden = key + path !== "";
    }
    this.box.parentElement.classList.toggle("is-searching", key + path !== "");
    const answer = key === "" ? this.describePath(path) : this.describeKey(key, path, keyTest.isExact);
    document.getElementById("answer").textContent = answer;
  }

  countRows(property) {
    const rows = this.rowLists.flatMap((list) => list[property]);
    return rows.reduce((sum, row) => sum + Number(row.dataset.repeats ?? 1), 0);
  }

  describePath(path) {
    if (path === "") {
      return "";
    }
    const paths = this.paths.matching.length;
    const rows = this.countRows("matching");
    const unlisted = Number(this.pathSection.dataset.unlisted);
    const beyond = unlisted ? ` The page has no room for ${counted(unlisted, "rarer path")} of the saved result.` : "";
    if (paths + rows === 0) {
      return `No path ${unlisted ? "on this page " : ""}matches the filter.${beyond}`;
    }
    return `Found ${counted(paths, "path")}, and ${counted(rows, "row")} on this page.${beyond}`;
  }

  describeKey(key, path, isExact) {
    const found = this.countRows("matching");
    const onPage = this.countRows("entries");
    const differing = Number(this.box.dataset.differing);
    const keyCount = Number(this.box.dataset.keys);
    const noun = keyCount ? "key" : "value";
    const what = `this ${noun}${path === "" ? "" : " and path"}`;
    const extent = `The page holds ${digits(onPage)} of the ${counted(differing, "differing row")}`;
    if (isExact && found) {
      return `Found ${counted(found, "row")} with ${what}.${onPage < differing ? ` ${extent}.` : ""}`;
    }
    const similar = found ? ` Shown instead: ${counted(found, "row")} with a similar ${noun}.` : "";
    if (!keyCount || document.querySelector("[data-key*='<masked>'], [data-key$='…']")) {
      return `No row on this page shows ${what}, but masked or cut values cannot be found.${similar} ${extent}.`;
    }
    if (onPage === differing) {
      return `No differing row has ${what}: the page holds them all.${similar}`;
    }
    const options = (keyCount === 1 ? [key] : readTerms(key)).map((value) => `--key ${quoteForShell(value)}`);
    const cure = `Run: megadiff explain DIR ${options.join(" ")}`;
    if (isExact && path === "") {
      return `Only an example under a path has this key, and its row may have more changes. ${cure}`;
    }
    return `No row on this page has ${what}. ${extent}, so it may lie beyond them.${similar} ${cure}`;
  }
}

const searchBox = document.getElementById("search");
if (searchBox) {
  new Search(searchBox);
}
