// The page's own behaviour: tabs, searches in tables, the theme and printing.

// What fits on both A4 and Letter, inside the margins of the style sheet.
const PAPER_HEIGHT = 940;
const root = document.documentElement;
const paper = document.getElementById("paper");

for (const chosen of document.querySelectorAll(".tabs button")) {
  chosen.addEventListener("click", () => {
    // Every section turns to this model, and the tab stays where the reader clicked it.
    const top = chosen.getBoundingClientRect().top;
    for (const tabs of document.querySelectorAll(".tabs")) {
      const buttons = [...tabs.children];
      if (!buttons.some((button) => button.value === chosen.value)) continue;
      tabs.parentElement.querySelectorAll(".panel").forEach((panel, position) => {
        const shown = buttons[position].value === chosen.value;
        buttons[position].setAttribute("aria-pressed", shown);
        panel.classList.toggle("folded", !shown);
      });
    }
    scrollBy(0, chosen.getBoundingClientRect().top - top);
    drawAll(charts.filter((chart) => chart.closest(".panel")));
  });
}

for (const frame of document.querySelectorAll(".scroll.long")) {
  const rows = [...frame.querySelector("tbody").rows];
  const placeholder = `Search or scroll ${rows.length.toLocaleString("en")} rows`;
  const box = element("input", { type: "search", placeholder, ariaLabel: placeholder });
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
  frame.before(box);
}

const darkness = matchMedia("(prefers-color-scheme: dark)");
function setTheme(dark) {
  root.classList.toggle("dark", dark);
  drawAll();
}
darkness.addEventListener("change", () => setTheme(darkness.matches));
document.getElementById("theme").addEventListener("click", () => setTheme(!root.matches(".dark")));

// A page that has a summary prints that alone, unless the reader asks for the whole.
const hasSummary = document.querySelector(".block.summary") !== null;
const printAll = document.getElementById("print-all");
root.classList.toggle("brief", hasSummary);
printAll.hidden = !hasSummary;
printAll.addEventListener("click", () => {
  root.classList.remove("brief");
  print();
});

let wasDark = null;
addEventListener("beforeprint", () => {
  wasDark ??= root.matches(".dark");
  root.classList.remove("dark");
  // The paper's styles apply to the screen for a moment, so that the layout can be measured.
  paper.media = "all";
  drawForPaper();
  for (const table of document.querySelectorAll("table")) {
    const room = table.parentElement.clientWidth;
    if (table.offsetWidth > room + 1) table.style.zoom = room / table.offsetWidth;
  }
  const main = document.querySelector("main");
  if (root.matches(".brief") && main.offsetHeight > PAPER_HEIGHT) {
    main.style.zoom = PAPER_HEIGHT / main.offsetHeight;
  }
  paper.media = "print";
});
addEventListener("afterprint", () => {
  for (const fitted of document.querySelectorAll("main, table")) fitted.style.zoom = "";
  root.classList.toggle("brief", hasSummary);
  setTheme(wasDark ?? root.matches(".dark"));
  wasDark = null;
});

let drawnAt = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnAt && !matchMedia("print").matches) {
    drawnAt = innerWidth;
    drawAll();
  }
});
drawAll();
