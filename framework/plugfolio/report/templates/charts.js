// Draws the charts, and keeps what the reader chose: the zoom, and the lines hidden or picked out.

// As in the style sheet. A chart must be drawn for paper before the browser lays the paper out.
const PRINT_WIDTH = { whole: 690, half: 327 };
const PICTURE = { width: 1100, margin: 110 };
const DAY = 86_400_000;
// On a touch screen a drag must scroll the page, so the buttons above a chart zoom it.
const touch = matchMedia("(pointer: coarse)").matches;

const charts = [...document.querySelectorAll(".chart")];
const hidden = new Set();
// The first and last moment shown, by chart. The linked charts share one entry.
const zooms = new Map();
// The name that is picked out, and the text that is searched for, by chart.
const picked = new Map();
const sought = new Map();
let waiting = [];

const blockOf = (chart) => chart.closest(".block");
const zoomKey = (chart) => (chart.matches(".linked") ? "linked" : chart);
const time = (date) => Date.parse(date.length > 10 ? `${date.replace(" ", "T")}Z` : date);
const stamp = (moment) => new Date(moment).toISOString().slice(0, -1);
const isDated = (layout) => layout.xaxis?.type === "date";
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// A colour as the theme shades it.
function themed(colour) {
  const style = getComputedStyle(document.documentElement);
  return style.getPropertyValue(`--${colour.slice(1)}`).trim() || colour;
}

function figureOf(chart) {
  const text = chart.parentElement.nextElementSibling.textContent;
  return JSON.parse(text.replace(/"(#[0-9a-f]{6})"/g, (_, colour) => `"${themed(colour)}"`));
}

function template() {
  const axis = {
    automargin: true,
    gridcolor: themed("#e9ecf0"),
    zerolinecolor: themed("#aab1bc"),
    ticklabelstandoff: 5,
    title: { standoff: 8, font: { size: 12 } },
  };
  const font = getComputedStyle(document.body).fontFamily;
  const clear = "rgba(0,0,0,0)";
  return {
    layout: {
      font: { family: font, size: 12, color: themed("#566070") },
      colorway: document.body.dataset.colours.split(" ").map(themed),
      paper_bgcolor: clear,
      plot_bgcolor: clear,
      margin: { l: 8, r: 12, t: 12, b: 8 },
      title: { automargin: true, x: 0, font: { size: 13 } },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      hoverlabel: { namelength: -1 },
      modebar: { bgcolor: themed("#ffffff"), color: "#8a929e", activecolor: themed("#1c2430") },
      xaxis: axis,
      yaxis: axis,
    },
  };
}

// The first and last moment in a figure. Empty if its dates are not plain text.
function extent(data) {
  const ends = data.flatMap((trace) => [trace.x?.[0], trace.x?.at?.(-1)]);
  const moments = ends.filter((date) => typeof date === "string").map(time).filter(Number.isFinite);
  return moments.length ? [Math.min(...moments), Math.max(...moments)] : [];
}

// Shows these dates alone, and fits each y axis to what can be seen between them.
function applyZoom({ data, layout }, [first, last]) {
  layout.xaxis.range = [stamp(first), stamp(last)];
  const seen = {};
  for (const trace of data.filter((trace) => trace.visible !== false && trace.x?.map)) {
    const values = (seen[(trace.yaxis ?? "y").replace("y", "yaxis")] ??= []);
    if (trace.type === "bar") values.push(0);
    const moments = trace.x.map((date) => time(`${date}`));
    // A line also shows on its way to the next point outside.
    const reach = trace.mode?.includes("lines") ? 1 : 0;
    moments.forEach((moment, at) => {
      if ((moments[at + reach] ?? moment) >= first && (moments[at - reach] ?? moment) <= last) {
        values.push(trace.y?.[at], trace.low?.[at], trace.high?.[at]);
      }
    });
  }
  for (const [name, values] of Object.entries(seen)) {
    const axis = (layout[name] ??= {});
    const scale = axis.type === "log" ? Math.log10 : Number;
    const known = values.filter(Number.isFinite).map(scale).filter(Number.isFinite);
    if (!known.length) continue;
    const [low, high] = [Math.min, Math.max].map((end) => known.reduce((a, b) => end(a, b)));
    const margin = (high - low || Math.abs(high) || 1) * 0.06;
    axis.range = [low - margin, high + margin];
  }
}

// The points whose text holds the words, each with its trace. A whole first word beats a part.
function matches(data, words) {
  const wanted = asText(words.trim().toLowerCase());
  const points = data.flatMap((trace) =>
    Array.isArray(trace.text) ? trace.text.map((text, at) => ({ trace, at, text })) : [],
  );
  const exact = points.filter(({ text }) => text.toLowerCase().split(/[ .]/)[0] === wanted);
  const found = exact.length ? exact : points.filter(({ text }) => text.toLowerCase().includes(wanted));
  return wanted ? found : [];
}

// Names the points that were found, and fades the traces that hold none.
function applySearch({ data, layout }, words) {
  const found = matches(data, words).slice(0, 30);
  if (!found.length) return;
  for (const trace of data) if (!found.some((point) => point.trace === trace)) trace.opacity = 0.2;
  layout.annotations = found.map(({ trace, at, text }) => ({
    x: trace.x[at],
    y: trace.y[at],
    text,
    bgcolor: themed("#ffffff"),
    font: { color: themed("#1c2430") },
    arrowcolor: themed("#1c2430"),
  }));
}

// The figure as the reader has left it.
function current(chart) {
  const figure = figureOf(chart);
  const { data, layout } = figure;
  for (const trace of data) {
    if (hidden.has(trace.meta)) trace.visible = false;
    if (picked.has(chart) && trace.meta !== picked.get(chart)) trace.opacity = 0.15;
  }
  if (isDated(layout)) {
    for (const trace of data) {
      (layout[(trace.yaxis ?? "y").replace("y", "yaxis")] ??= {}).fixedrange = true;
    }
    if (zooms.has(zoomKey(chart))) applyZoom(figure, zooms.get(zoomKey(chart)));
  } else {
    // Plotly itself then keeps the zoom from one drawing to the next.
    layout.uirevision = 1;
  }
  applySearch(figure, sought.get(chart) ?? "");
  figure.layout = { template: template(), ...(touch && { dragmode: false }), ...layout };
  return figure;
}

// Draws a chart, or draws it again after anything changed.
function draw(chart, paperWidth) {
  const { data, layout } = current(chart);
  // A figure whose labels need room scrolls sideways on a narrow screen, and shrinks on paper.
  const least = layout.meta?.min_width ?? 0;
  chart.style.minWidth = `${least}px`;
  chart.style.zoom = paperWidth < least ? paperWidth / least : "";
  const width = Math.max(paperWidth ?? chart.clientWidth, least);
  const size = { width, height: chart.clientHeight };
  const save = { name: "png", title: "Download as PNG", icon: Plotly.Icons.camera };
  const reset = isDated(layout) ? "autoScale2d" : "resetScale2d";
  const config = {
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", reset, { ...save, click: download }]],
    displayModeBar: touch ? false : "hover",
    doubleClick: isDated(layout) ? "autosize" : "reset",
    showTips: false,
  };
  const isNew = !chart.on;
  Plotly.react(chart, data, { ...layout, ...size }, config);
  if (isNew && isDated(layout)) {
    chart.on("plotly_relayout", () => {
      const { autorange, range } = chart.layout.xaxis;
      setZoom(chart, autorange ? null : range.map((end) => time(`${end}`)));
    });
  }
}

// One chart a turn, the nearest first, so that the page answers while it fills.
function drawAll(some = charts) {
  const distance = (chart) => Math.abs(chart.getBoundingClientRect().top);
  const idle = waiting.length === 0;
  waiting = [...new Set([...some, ...waiting])].filter((chart) => chart.clientWidth);
  waiting.sort((a, b) => distance(a) - distance(b));
  document.body.classList.remove("drawn");
  if (idle) setTimeout(drawNext);
}

function drawNext() {
  const chart = waiting.shift();
  if (waiting.length) setTimeout(drawNext);
  if (chart?.clientWidth) draw(chart);
  if (!waiting.length) document.body.classList.add("drawn");
}

function drawForPaper() {
  waiting = [];
  for (const chart of charts.filter((chart) => chart.clientWidth)) {
    draw(chart, PRINT_WIDTH[blockOf(chart).matches(".half") ? "half" : "whole"]);
  }
}

function setZoom(chart, range, year = "") {
  if (range) zooms.set(zoomKey(chart), range);
  else zooms.delete(zoomKey(chart));
  const group = charts.filter((other) => zoomKey(other) === zoomKey(chart));
  for (const other of group) {
    const years = blockOf(other).querySelector(".zoom select");
    if (years) years.value = year || (range ? "some" : "all");
  }
  drawAll(group);
}

// A picture that explains itself away from the page.
function picture(chart) {
  const { data, layout } = current(chart);
  const block = blockOf(chart);
  const model = chart.closest(".panel")?.querySelector(".panel-title").textContent ?? "";
  const label = chart.getAttribute("aria-label");
  const title = label.includes(model) ? label : `${model}: ${label}`;
  const note = asText(block.querySelector(".note")?.textContent ?? "");
  const named = new Set([...block.querySelectorAll(".legend button")].map((button) => button.value));
  if (named.size) for (const trace of data) trace.showlegend = named.delete(trace.meta);
  Object.assign(layout, {
    title: {
      text: asText(title),
      subtitle: { text: note.replace(/(.{1,150})(?:\s|$)/g, "$1<br>"), font: { size: 12 } },
      font: { size: 18, color: themed("#1c2430") },
      x: 0.02,
      y: 1,
      yanchor: "top",
      pad: { t: 22 },
      automargin: false,
    },
    showlegend: block.querySelector(".legend button") ? true : layout.showlegend,
    legend: { orientation: "v", x: 1.01, y: 1, yanchor: "top" },
    paper_bgcolor: themed("#ffffff"),
    margin: { ...layout.margin, t: PICTURE.margin - 20 },
    width: Math.max(PICTURE.width, layout.meta?.min_width ?? 0),
    height: Math.max(chart.clientHeight, 400) + PICTURE.margin,
  });
  return { title, data, layout };
}

function download(chart) {
  const { title, data, layout } = picture(chart);
  const { width, height } = layout;
  const filename = title.replace(/[^\p{L}\p{N}]+/gu, "-");
  Plotly.downloadImage({ data, layout }, { format: "png", scale: 2, width, height, filename });
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Buttons that zoom without a mouse.
function addZoom(chart, [start, end]) {
  const years = element("select", { ariaLabel: "Dates shown" }, new Option("All dates", "all"));
  years.append(Object.assign(new Option("Some dates", "some"), { hidden: true }));
  for (let year = +stamp(start).slice(0, 4); Date.UTC(year) <= end; year++) {
    years.append(new Option(year));
  }
  years.addEventListener("change", () => {
    const year = +years.value;
    const range = [Math.max(Date.UTC(year), start), Math.min(Date.UTC(year + 1), end)];
    setZoom(chart, year && range[1] > range[0] ? range : null, years.value);
  });
  const move = (text, title, stretch, shift) => {
    const onclick = () => {
      const [first, last] = zooms.get(zoomKey(chart)) ?? [start, end];
      const length = Math.max((last - first) * stretch, Math.min(5 * DAY, (end - start) / 1000));
      const from = (first + last - length) / 2 + shift * length;
      const kept = Math.max(start, Math.min(from, end - length));
      setZoom(chart, length < end - start ? [kept, kept + length] : null);
    };
    return element("button", { type: "button", title, ariaLabel: title, onclick }, text);
  };
  const buttons = [
    move("‹", "Earlier", 1, -0.5),
    move("−", "Zoom out", 2, 0),
    move("+", "Zoom in", 0.5, 0),
    move("›", "Later", 1, 0.5),
  ];
  blockOf(chart).querySelector(".above").append(element("div", { className: "zoom" }, years, ...buttons));
}

// A box that finds a point by its text, and lists the others of its trace.
function addSearch(chart, placeholder) {
  const box = element("input", { type: "search", placeholder, ariaLabel: placeholder });
  const answer = element("p", { className: "note answer", role: "status" });
  box.addEventListener("input", () => {
    sought.set(chart, box.value);
    const [point] = matches(figureOf(chart).data, box.value);
    const others = point?.trace.text.filter((text) => text !== point.text).join(", ");
    const words = point ? `${point.text} is in ${point.trace.name}, with ${others || "no other"}.` : "";
    answer.textContent = box.value.trim() && !point ? "Nothing has that name." : fromMarkup(words);
    drawAll([chart]);
  });
  blockOf(chart).querySelector(".above").append(box, answer);
}

function fromMarkup(text) {
  return text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

// Pointing at a name picks its line out, for readers who cannot tell the colours apart.
function addLegend(chart, button) {
  const pick = (on) => {
    if (on) picked.set(chart, button.value);
    else picked.delete(chart);
    drawAll([chart]);
  };
  if (!touch) {
    for (const event of ["mouseenter", "focus"]) button.addEventListener(event, () => pick(true));
    for (const event of ["mouseleave", "blur"]) button.addEventListener(event, () => pick(false));
  }
  button.addEventListener("click", () => {
    // A finger cannot point, so its first tap picks the line out and its second hides it.
    if (touch && picked.get(chart) !== button.value && !hidden.has(button.value)) return pick(true);
    picked.delete(chart);
    if (!hidden.delete(button.value)) hidden.add(button.value);
    for (const other of document.querySelectorAll(".legend button")) {
      other.setAttribute("aria-pressed", !hidden.has(other.value));
    }
    drawAll();
  });
}

for (const chart of charts) {
  const { data, layout } = figureOf(chart);
  if (isDated(layout) && extent(data).length) addZoom(chart, extent(data));
  if (layout.meta?.search) addSearch(chart, layout.meta.search);
  for (const button of blockOf(chart).querySelectorAll(".legend button")) addLegend(chart, button);
}
