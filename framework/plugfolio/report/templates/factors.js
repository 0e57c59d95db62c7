// Sorts the ranking, and puts the chosen factor's figures into the one set of charts.

const factors = JSON.parse(document.getElementById("factors").textContent);
const [ranking, opened] = document.querySelectorAll("section");
const [chooser, factorMenu, horizonMenu] = ["chooser", "factor", "horizon"].map((id) =>
  document.getElementById(id),
);
const rows = [...ranking.querySelector("tbody").rows];
const ownCharts = [...opened.querySelectorAll(".chart")];
opened.querySelector("h2").after(chooser);

function show() {
  const factor = factors[factorMenu.selectedIndex];
  chooser.querySelector("pre").textContent = factor.formula;
  chooser.querySelector(".note").textContent = factor.nearest && `Most like ${factor.nearest}.`;
  rows.forEach((row, at) => row.setAttribute("aria-selected", at === factorMenu.selectedIndex));
  [...opened.querySelector("tbody").rows].forEach((row, at) => {
    row.setAttribute("aria-selected", at === horizonMenu.selectedIndex);
    factor.rows[at].forEach((text, column) => (row.cells[column].textContent = text));
  });
  ownCharts.forEach((chart, at) => {
    const source = chart.parentElement.nextElementSibling;
    const figure = JSON.parse(source.textContent);
    figure.data.forEach((trace, line) => {
      trace[trace.orientation === "h" ? "x" : "y"] = factor.series[horizonMenu.value][at][line];
    });
    source.textContent = JSON.stringify(figure);
  });
  drawAll(ownCharts);
}

function open(position) {
  factorMenu.selectedIndex = position;
  horizonMenu.value = factors[position].horizon;
  show();
}

rows.forEach((row, position) => {
  row.tabIndex = 0;
  row.addEventListener("keydown", ({ key }) => key === "Enter" && row.click());
  row.addEventListener("click", () => {
    open(position);
    opened.scrollIntoView();
  });
});

// A column whose sign only says which way to trade is sorted by size.
const BY_SIZE = ["Rank IC", "IC", "ICIR", "t", "Spread"];
for (const heading of ranking.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const isNumber = heading.matches(".number");
    const down = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const size = BY_SIZE.includes(heading.textContent) ? Math.abs : Number;
    const value = (row) => size(parseFloat(text(row).replace(/^<.*/, "0").replaceAll(",", "")));
    const isBlank = (row) => (isNumber ? Number.isNaN(value(row)) : !text(row));
    const order = (a, b) =>
      isNumber ? value(a) - value(b) : text(a).localeCompare(text(b), "en", { numeric: true });
    const sorted = rows.filter((row) => !isBlank(row)).sort((a, b) => (down ? -1 : 1) * order(a, b));
    ranking.querySelector("tbody").append(...sorted, ...rows.filter(isBlank));
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", down ? "descending" : "ascending");
  });
}

factorMenu.addEventListener("change", () => open(factorMenu.selectedIndex));
horizonMenu.addEventListener("change", show);
open(0);
