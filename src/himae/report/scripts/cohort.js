// A cohort's page: sorting, how far the review has come, and everyone's verdicts in one file.
"use strict";

function showProgress() {
  let total = 0;
  for (const cell of document.querySelectorAll("td.judged")) {
    const names = data.people[cell.dataset.person].flatMap((key) => Object.keys(store.read(key)?.verdicts ?? {}));
    const count = new Set(names).size;
    cell.textContent = count || "";
    total += count;
  }
  byId("save").disabled = total === 0;
  byId("progress").textContent = `${total.toLocaleString("en")} so far`;
}

// Some browsers keep each page's verdicts apart. Files saved from the people's pages can be joined instead.
async function joinFiles(files) {
  const header = manifestText([]);
  const bodies = new Set();
  for (const file of files) {
    const text = await file.text();
    if (!text.startsWith(header)) {
      byId("progress").textContent = `${file.name} was not saved from these pages, or was edited since.`;
      return;
    }
    bodies.add(text.slice(header.length));
  }
  download(header + [...bodies].join(""));
}

// Highest first, and at the next click lowest first. Empty figures stay last.
function sortBy(heading) {
  const descending = heading.ariaSort !== "descending";
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  const rank = (row) => {
    const { value } = row.cells[heading.cellIndex].dataset;
    return value === "" ? Number.MAX_VALUE : descending ? -value : +value;
  };
  const body = document.querySelector("tbody");
  body.append(...[...body.rows].sort((a, b) => rank(a) - rank(b)));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
byId("save").addEventListener("click", () => download(manifestText(data.people.flat())));
byId("join").addEventListener("click", () => byId("files").click());
byId("files").addEventListener("change", (event) => joinFiles([...event.target.files]));
addEventListener("pageshow", showProgress);
addEventListener("storage", showProgress);
