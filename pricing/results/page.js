// Draws each figure from the JSON within it, and saves it at the size of a slide.
const SLIDE = { width: 1280, height: 720 };
const drawingOf = (figure) => JSON.parse(figure.querySelector("script").textContent);

async function draw(figure) {
  const plot = figure.querySelector(".plot"), { data, layout } = drawingOf(figure), width = plot.clientWidth;
  if (!width || plot.layout?.width === width || matchMedia("print").matches) return;
  await Plotly.newPlot(plot, data, { ...layout, width }, { displayModeBar: false, typesetMath: false });
  // With a view box, a printer can scale the drawing to its paper.
  for (const svg of plot.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${width} ${layout.height}`);
}

function save(figure, format) {
  const { data, layout } = drawingOf(figure), title = figure.querySelector("h4");
  const subtitle = { text: figure.querySelector("figcaption").innerHTML, font: { size: 15 } };
  for (const trace of data) if (trace.textfont) trace.textfont.size = 15;
  Object.assign(layout, {
    title: { text: title.innerHTML, subtitle, font: { size: 26, color: "#1d2733" }, x: 0.03, y: 0.94 },
    font: { ...layout.font, size: 17 },
    margin: { l: 60, r: 100, t: 120, b: 60 },
    showlegend: true,
  });
  const filename = title.textContent.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
  const height = Math.max(SLIDE.height, 1.3 * layout.height + 180);
  return Plotly.downloadImage({ data, layout }, { ...SLIDE, height, format, filename, scale: format === "png" ? 2 : 1 });
}

for (const figure of document.querySelectorAll("figure")) {
  new ResizeObserver(() => draw(figure)).observe(figure);
  for (const button of figure.querySelectorAll("button")) {
    button.onclick = () => save(figure, button.textContent.toLowerCase());
  }
}

// In a notebook, the frame grows to hold the page.
new ResizeObserver(() => {
  if (frameElement) frameElement.style.height = `${document.documentElement.offsetHeight + 2}px`;
}).observe(document.body);
