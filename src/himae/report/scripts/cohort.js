// A cohort's page: how far the review has come, and everyone's verdicts in one file.
"use strict";

function showProgress() {
  let total = 0;
  document.querySelectorAll("td.judged").forEach((cell, person) => {
    const names = data.people[person].flatMap((key) => Object.keys(store.read(key)?.verdicts ?? {}));
    const count = new Set(names).size;
    cell.textContent = count || "";
    total += count;
  });
  byId("save").disabled = total === 0;
  byId("progress").textContent = `${total.toLocaleString("en")} judged`;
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

byId("save").addEventListener("click", () => download(manifestText(data.people.flat())));
byId("join").addEventListener("click", () => byId("files").click());
byId("files").addEventListener("change", (event) => joinFiles([...event.target.files]));
addEventListener("pageshow", showProgress);
addEventListener("storage", showProgress);
